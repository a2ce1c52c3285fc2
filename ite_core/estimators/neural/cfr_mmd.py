"""Counterfactual regression (Shalit, Johansson and Sontag 2017), balanced by the MMD."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.distances import compute_mmd
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.neural.tarnet import TARNet
from ite_core.estimators.settings import Strength, UnitCount


@dataclass(frozen=True)
class CFRMMD(TARNet):
    """Minimises L + balance × MMD²(Φ(X) in an arm, Φ(X) in the rest).

    The distance bounds how far counterfactual error can exceed factual error, if Φ is invertible.
    Too much balance discards confounders, and so biases the effect.
    """

    PRESETS: ClassVar[Presets] = make_presets(
        "balance", balance=1.0, compared_rows=100, equal_arms=True
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {"balance": (0.01, 3.0)}

    balance: Strength = 0.1
    compared_rows: UnitCount = 32  # of each shuffled batch; the distance is quadratic in this count

    def compute_distance(self, representation: Tensor, membership: Tensor) -> Tensor:
        return compute_mmd(representation, membership)

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        representation = self.compute_representation(batch.ops, weights, batch.features)
        outputs = layers.apply_heads(batch.ops, weights, "heads", representation)
        row_weights = self.compute_row_weights(weights, batch)
        compared_slice = slice(self.compared_rows)
        distance = self.compute_distance(
            representation[:, compared_slice], (batch.arm * row_weights)[:, compared_slice]
        )
        return batch.compute_factual_loss(outputs, row_weights) + self.balance * distance
