"""CEVAE (Louizos et al. 2017): a latent confounder generates features, arm and outcomes."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights, import_tensorflow
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.latent import get_latent_mean, sample_latent
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.settings import Strength, UnitCount


@dataclass(frozen=True)
class CEVAE(Method):
    """A variational autoencoder of p(z) p(x | z) p(a | z) p(y | z, a). It maximises

        E_q[log p(y | z, a)] + evidence × (E_q[log p(x, a | z)] − KL(q(z | x, a, y) ‖ p(z)))

    plus the likelihoods of q(a | x) and q(y | x, a). At `evidence` 1 that is the paper's bound. It
    removes hidden confounding only if the covariates are proxies from which z can be recovered.
    """

    SCAFFOLD = ("decoder", "guess.values", "encoder.values")
    FIXED_VARIANCE = 1.0
    PRESETS: ClassVar[Presets] = make_presets(
        "evidence", evidence=1.0, prediction_weight=0.0, latent_units=20
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {
        "latent_units": [4, 8, 16],
        "evidence": (0.001, 1.0),
        "prediction_weight": (0.1, 10.0),
    }

    # Three loss terms fit the outcomes, so the penalties are raised to keep their relative weight.
    sparsity: Strength = 0.7
    decay: Strength = 0.3
    latent_units: UnitCount = 8
    evidence: Strength = 0.02
    prediction_weight: Strength = 1.0

    def get_noise_size(self, shape: DataShape) -> int:
        return self.latent_units

    def layout(self, shape: DataShape) -> Layout:
        latent_size = self.latent_units
        return (
            self.make_body_layout("body", shape.feature_count)
            | layers.make_dense_layout("guess.arm", [self.representation_size, shape.arm_count])
            | self.make_heads_layout("guess.values", self.representation_size, shape)
            | layers.make_dense_layout(
                "encoder", [self.representation_size, 2 * latent_size], last_gain=0.5
            )
            | {"encoder.arm": layers.make_matrix_spec(shape.arm_count, 2 * latent_size, gain=0.1)}
            | {
                "encoder.values": layers.make_matrix_spec(
                    shape.target_count, 2 * latent_size, gain=0.1
                )
            }
            | self.make_heads_layout("heads", latent_size, shape)
            | self.make_dense_layout("decoder.arm", latent_size, shape.arm_count)
            | self.make_dense_layout("decoder.features", latent_size, shape.feature_count)
        )

    @classmethod
    def encode_latent(cls, ops: Ops, weights: Weights, hidden: Tensor, arm: Tensor) -> Tensor:
        """Return q(z | x, t, y) at the mean of y. It is linear in t and y, so its mean is exact."""
        return layers.apply_dense(ops, weights, "encoder", hidden) + arm @ weights["encoder.arm"]

    @classmethod
    def compute_representation(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        """Return the latent mean for a new patient, whose arm and outcomes are unobserved."""
        hidden = layers.apply_body(ops, weights, "body", features)
        propensities = ops.softmax(layers.apply_dense(ops, weights, "guess.arm", hidden))
        return get_latent_mean(cls.encode_latent(ops, weights, hidden, propensities))

    def infer_posterior(self, weights: Weights, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """Return q(z | x, t, y) for observed rows, and the loss of q(t | x) and q(y | x, t)."""
        tf, ops = import_tensorflow(), batch.ops
        hidden = layers.apply_body(ops, weights, "body", batch.features)
        logits = layers.apply_dense(ops, weights, "guess.arm", hidden)
        auxiliary_outputs = layers.apply_heads(ops, weights, "guess.values", hidden)
        residual = tf.stop_gradient(
            batch.values - batch.select_factual(ops.to_means(auxiliary_outputs))
        )
        encoded = self.encode_latent(ops, weights, hidden, batch.arm)
        encoded += tf.where(batch.weights > 0, residual, 0.0) @ weights["encoder.values"]
        return encoded, batch.compute_factual_loss(
            auxiliary_outputs
        ) + self.evidence * batch.compute_propensity_loss(logits)

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        ops = batch.ops
        encoded, auxiliary_loss = self.infer_posterior(weights, batch)
        latent, kl_divergence = sample_latent(encoded, batch.noise)
        evidence_loss = (
            kl_divergence
            + batch.compute_reconstruction_loss(
                layers.apply_dense(ops, weights, "decoder.features", latent)
            )
            + batch.compute_propensity_loss(layers.apply_dense(ops, weights, "decoder.arm", latent))
        )
        outcome_loss = batch.compute_factual_loss(layers.apply_heads(ops, weights, "heads", latent))
        prediction_loss = super().loss(weights, batch)
        return (
            auxiliary_loss
            + outcome_loss
            + self.evidence * evidence_loss
            + self.prediction_weight * prediction_loss
        )
