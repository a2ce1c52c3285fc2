"""The X-learner (Künzel et al. 2019): impute each patient's effect, then learn it in each arm."""

from dataclasses import dataclass

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape
from ite_core.estimators.neural.propensity import (
    make_propensity_stage,
    predict_propensity,
    recentre_effects,
)
from ite_core.estimators.neural.t_learner import TLearner
from ite_core.estimators.neural.trainable import Stage


@dataclass(frozen=True)
class XLearner(TLearner):
    """With a T-learner's μ, and each arm a compared with the first:

        τ_0 fits μ_a(X) − Y on the first arm,   τ_a fits Y − μ_0(X) on arm a
        τ = g τ_0 + (1 − g) τ_a,   g = e_a / (e_a + e_0)

    It helps if one arm is much larger and the effect is simpler than the response surfaces.
    """

    def stages(self, shape: DataShape) -> list[Stage]:
        output_size = (shape.arm_count - 1) * shape.target_count
        layout = self.make_tower_layout("effect", shape.feature_count, output_size, (2,))
        return [
            *super().stages(shape),
            make_propensity_stage(shape, self.head_units),
            Stage("Effects", layout, self.compute_effect_loss, self.compute_effect_errors),
        ]

    @classmethod
    def predict_effects(cls, ops: Ops, weights: Weights, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each other arm's effect, as fitted on the first arm's rows and on that arm's."""
        effect_pairs = ops.split_arm_axis(layers.apply_towers(ops, weights, "effect", features))
        return effect_pairs[..., 0, :, :], effect_pairs[..., 1, :, :]

    def compute_effect_residuals(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        """Return imputed minus fitted effects. A first-arm row has one for each other arm."""
        ops, observed = batch.ops, batch.values[..., None, :]
        means = super().predict(ops, weights, batch.features)
        control_effects, treated_effects = self.predict_effects(ops, weights, batch.features)
        is_control = batch.arm[..., :1, None]
        residuals = is_control * (means[..., 1:, :] - observed - control_effects)
        return residuals + batch.arm[..., 1:, None] * (
            observed - means[..., :1, :] - treated_effects
        )

    def compute_effect_errors(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        return batch.compute_mean_squares(self.compute_effect_residuals(weights, batch))

    def compute_effect_loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        residuals = self.compute_effect_residuals(weights, batch)
        return batch.sum_arm_losses(
            lambda row_weights: batch.compute_gaussian_loss(
                batch.compute_mean_squares(residuals, row_weights)
            )
        )

    @classmethod
    def predict(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        """Weight the two effect models by propensity, favouring the one fitted on the rarer arm."""
        control_effects, treated_effects = cls.predict_effects(ops, weights, features)
        propensities = predict_propensity(ops, weights, features)
        control_weight = (propensities[..., 1:] / (propensities[..., 1:] + propensities[..., :1]))[
            ..., None
        ]
        combined_effects = control_weight * control_effects + (1 - control_weight) * treated_effects
        effects = ops.concatenate(0 * combined_effects[..., :1, :], combined_effects, axis=-2)
        means = super().predict(ops, weights, features)
        return ops.clip_probabilities(recentre_effects(ops, means, effects, propensities))
