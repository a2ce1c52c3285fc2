"""DKLITE (Zhang, Bellot and van der Schaar 2020): Bayesian regression on a deep kernel."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import (
    LOGITS_PER_UNIT,
    Ops,
    Tensor,
    Weights,
    import_tensorflow,
)
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout, WeightSpec
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.settings import Strength

_INITIAL_POSTERIOR_STD = (
    0.05  # set by hand; also the scale of the Cholesky factor's off-diagonal weights
)


@dataclass(frozen=True)
class DKLITE(Method):
    """Y(a) = w_a·Φ(X) + noise, with a normal prior on w_a. It minimises

        −ELBO + variance_weight × Var[w_a·Φ(X)] in the arms not received + reconstruction × decoder

    So it seeks overlap in Φ, not equal distributions, while the decoder keeps Φ invertible. Each
    posterior is variational, with a full covariance. Its optimum is the exact posterior, and unlike
    the closed form it can be learnt from batches, for binary targets too.
    """

    SCAFFOLD = ("decoder", "posterior")
    FIXED_VARIANCE = 1.0
    # The reference uses weights of one on sums; `loss` uses means and a factor of one half.
    PRESETS: ClassVar[Presets] = make_presets(
        "variance_weight", "reconstruction", variance_weight=4.0, reconstruction=2.0
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {
        "variance_weight": (0.01, 10.0),
        "reconstruction": (0.0001, 0.1),
    }

    variance_weight: Strength = 1.0
    reconstruction: Strength = 0.003

    def layout(self, shape: DataShape) -> Layout:
        head_count, width = shape.arm_count * shape.target_count, self.representation_size
        return (
            self.make_body_layout("body", shape.feature_count)
            | replace(self, head_layers=0).make_heads_layout("heads", width, shape)
            | self.make_dense_layout("decoder", width, shape.feature_count)
            | {
                "posterior.lower": WeightSpec((head_count, width, width)),
                "posterior.diagonal": WeightSpec(
                    (head_count, 1, width), mean=np.log(_INITIAL_POSTERIOR_STD)
                ),
            }
        )

    def build_cholesky(self, weights: Weights) -> Tensor:
        """Return the Cholesky factor of each head's posterior covariance."""
        lower_mask, diagonal = (
            np.tri(self.representation_size, k=-1),
            np.eye(self.representation_size),
        )
        stds = import_tensorflow().exp(weights["posterior.diagonal"])
        return weights["posterior.lower"] * (_INITIAL_POSTERIOR_STD * lower_mask) + stds * diagonal

    def compute_output_variance(self, ops: Ops, cholesky: Tensor, representation: Tensor) -> Tensor:
        """Return the outputs' posterior variance, of shape (members, rows, arms, targets)."""
        squares = ops.library.square(representation[:, None] @ cholesky)
        return ops.split_arm_axis(ops.swap_axes(ops.sum(squares, -1), -1, -2))

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        tf, ops = import_tensorflow(), batch.ops
        representation = self.compute_representation(ops, weights, batch.features)
        cholesky = self.build_cholesky(weights)
        mean = layers.apply_heads(ops, weights, "heads", representation)
        errors = _compute_expected_errors(
            batch, mean, self.compute_output_variance(ops, cholesky, representation)
        )
        # KL divergence from a standard normal prior; the trainer's decay supplies the mean term.
        kl_divergence = tf.reduce_sum(tf.square(cholesky) / 2, (-1, -2))
        kl_divergence -= (
            tf.reduce_sum(weights["posterior.diagonal"], (-1, -2)) + self.representation_size / 2
        )
        negative_elbo = (
            batch.compute_likelihood_loss(errors) + ops.sum(kl_divergence, -1) / batch.train_size
        )
        # Only the kernel may lower this term; otherwise the posterior variance would collapse.
        variance = self.compute_output_variance(ops, tf.stop_gradient(cholesky), representation)
        counterfactual_variance = tf.reduce_mean(variance * (1 - batch.arm[..., None]), (1, 2, 3))
        reconstruction = layers.apply_dense(ops, weights, "decoder", representation)
        return (
            negative_elbo
            + self.variance_weight * counterfactual_variance
            + self.reconstruction * batch.compute_reconstruction_loss(reconstruction)
        )


def _compute_expected_errors(batch: TrainingBatch, mean: Tensor, variance: Tensor) -> Tensor:
    """Return posterior expected errors: exact for squared error, second-order for log loss."""
    tf, ops = import_tensorflow(), batch.ops
    errors = batch.compute_errors(mean)

    def compute_log_loss() -> Tensor:
        risk = tf.stop_gradient(ops.to_means(mean))
        curvature = LOGITS_PER_UNIT**2 * risk * (1 - risk)
        return errors + batch.average_rows(batch.select_factual(curvature * variance)) / 2

    return ops.select_by_target_type(
        compute_log_loss, errors + batch.average_rows(batch.select_factual(variance))
    )
