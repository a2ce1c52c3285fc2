"""The R-learner (Nie and Wager 2021): regress the outcome's residual on the arm's residual."""

from dataclasses import dataclass

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape
from ite_core.estimators.neural.method import Method
from ite_core.estimators.neural.propensity import (
    make_propensity_stage,
    predict_propensity,
    recentre_effects,
)
from ite_core.estimators.neural.trainable import Stage
from ite_core.estimators.settings import Strength


@dataclass(frozen=True)
class RLearner(Method):
    """Minimises the R-loss, the mean of (Y − m(X) − Σ_a (1{A = a} − e_a(X)) τ_a(X))².

    Errors in m(x) = E[Y | X = x] and in e affect τ only at second order, given overlap. Here m is a
    first network's propensity-weighted mean: a direct fit would treat the effects as noise.
    """

    # Both stages shrink the effects, so each has weaker penalties.
    sparsity: Strength = 0.15
    decay: Strength = 0.07

    def stages(self, shape: DataShape) -> list[Stage]:
        layout = self.make_tower_layout(
            "effect", shape.feature_count, shape.arm_count * shape.target_count
        )
        return [
            *super().stages(shape),
            make_propensity_stage(shape, self.head_units),
            Stage("Effects", layout, self.compute_effect_loss, self.compute_effect_errors),
        ]

    @classmethod
    def predict_robinson(
        cls, ops: Ops, weights: Weights, features: Tensor, propensities: Tensor
    ) -> Tensor:
        """Return Robinson's decomposition: with two arms, m(x) + (t − e(x)) τ(x)."""
        effects = ops.split_arm_axis(layers.apply_tower(ops, weights, "effect", features))
        return recentre_effects(ops, super().predict(ops, weights, features), effects, propensities)

    def compute_effect_errors(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        means = self.predict_robinson(batch.ops, weights, batch.features, batch.propensity)
        return batch.compute_mean_squares(
            (batch.select_factual(means) - batch.values)[..., None, :]
        )

    def compute_effect_loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        return batch.compute_gaussian_loss(self.compute_effect_errors(weights, batch))

    @classmethod
    def predict(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return ops.clip_probabilities(
            cls.predict_robinson(ops, weights, features, predict_propensity(ops, weights, features))
        )
