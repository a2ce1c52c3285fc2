"""Counterfactual regression with learnt balancing weights (Assaad et al. 2021)."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural.backend import Tensor, Weights
from ite_core.estimators.neural.batch import EPSILON, TrainingBatch
from ite_core.estimators.neural.cfr_wass import CFRWass
from ite_core.estimators.neural.layers import DataShape
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.neural.propensity import make_propensity_stage, predict_propensity
from ite_core.estimators.neural.trainable import Stage
from ite_core.estimators.settings import Strength


@dataclass(frozen=True)
class CFRWeight(CFRWass):
    """CFR-Wass with each row weighted, in both L and the distance, by its overlap weight:

        w = (1 / e_A(X)) / Σ_a 1 / e_a(X)

    It is most accurate in the region of overlap, and needs an accurate propensity model.
    """

    PRESETS: ClassVar[Presets] = make_presets("balance", balance=1.0, compared_rows=100)
    SCAFFOLD = ("propensity",)

    # Weighting lowers the effective sample size, so the penalties are stronger.
    sparsity: Strength = 0.6
    decay: Strength = 0.18

    def stages(self, shape: DataShape) -> list[Stage]:
        return [make_propensity_stage(shape, self.head_units), *super().stages(shape)]

    def compute_row_weights(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        """Return bounded overlap weights: with two arms, the propensity of the other arm."""
        ops = batch.ops
        inverse_propensity = 1 / (predict_propensity(ops, weights, batch.features) + EPSILON)
        overlap_weights = ops.sum(inverse_propensity * batch.arm, -1) / ops.sum(
            inverse_propensity, -1
        )
        return overlap_weights[..., None] * super().compute_row_weights(weights, batch)
