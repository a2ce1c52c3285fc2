"""Dragonnet (Shi, Blei and Veitch 2019): a propensity head, and targeted regularisation."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.aipw import MIN_TARGETING_PROPENSITY
from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout, WeightSpec
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.settings import Strength

# ε is divided by a propensity, so it is scaled down. Set by hand; stored networks depend on it.
_EPSILON_SCALE = 0.05


@dataclass(frozen=True)
class Dragonnet(Method):
    """Minimises (L(Q) + β L(Q*)) / (1 + β) + propensity_weight × the log loss of e, where

        Q_a = h_a(Φ(x)),   Q*_a = Q_a + ε_a / e_a(x)

    e is a head on Φ, and β is `targeting`. At the best ε, Q* solves the AIPW estimating
    equation of a continuous target's average effect. This gives no guarantee for the CATE.
    """

    # The reference adds its three terms equally; `loss` halves the two for the outcome.
    PRESETS: ClassVar[Presets] = make_presets(
        "propensity_weight", "targeting", propensity_weight=0.5, targeting=1.0
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {
        "propensity_weight": (0.03, 3.0),
        "targeting": (0.03, 3.0),
    }

    propensity_weight: Strength = 0.3
    targeting: Strength = 0.3

    def layout(self, shape: DataShape) -> Layout:
        return (
            super().layout(shape)
            | layers.make_dense_layout("propensity", [self.representation_size, shape.arm_count])
            | {"nudge": WeightSpec((1, shape.arm_count, shape.target_count))}
        )

    @classmethod
    def apply_three_heads(cls, ops: Ops, weights: Weights, features: Tensor) -> tuple[Tensor, ...]:
        """Return the untargeted outputs, the arm logits, and the outputs plus ε / propensity."""
        representation = cls.compute_representation(ops, weights, features)
        untargeted = layers.apply_heads(ops, weights, "heads", representation)
        logits = layers.apply_dense(ops, weights, "propensity", representation)
        propensities = ops.clip(ops.softmax(logits), MIN_TARGETING_PROPENSITY, 1.0)[..., None]
        return untargeted, logits, untargeted + _EPSILON_SCALE * weights["nudge"] / propensities

    @classmethod
    def outputs(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return cls.apply_three_heads(ops, weights, features)[-1]

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        untargeted, logits, targeted = self.apply_three_heads(batch.ops, weights, batch.features)
        outcome_loss = batch.compute_factual_loss(
            untargeted
        ) + self.targeting * batch.compute_factual_loss(targeted)
        return outcome_loss / (
            1 + self.targeting
        ) + self.propensity_weight * batch.compute_propensity_loss(logits)
