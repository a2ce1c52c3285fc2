"""TARNet (Shalit, Johansson and Sontag 2017): one representation, and a head for each arm."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural.backend import Tensor, Weights
from ite_core.estimators.neural.batch import EPSILON, TrainingBatch
from ite_core.estimators.neural.method import Method
from ite_core.estimators.neural.presets import Presets, make_presets


@dataclass(frozen=True)
class TARNet(Method):
    """Minimises L only, with μ_a(x) = h_a(Φ(x)) and no additional loss term.

    Sharing Φ lets a small arm borrow strength from a large one. No term corrects selection bias.
    """

    PRESETS: ClassVar[Presets] = make_presets(equal_arms=True)

    equal_arms: bool = False

    def compute_row_weights(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        """Return each row's weight: with `equal_arms`, 1 / (arm count × its arm's proportion)."""
        if not self.equal_arms:
            return 1.0
        return batch.ops.sum(
            batch.arm / (batch.arm_proportions * batch.arm.shape[-1] + EPSILON), -1
        )[..., None]

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        outputs = self.outputs(batch.ops, weights, batch.features)
        return batch.compute_factual_loss(outputs, self.compute_row_weights(weights, batch))
