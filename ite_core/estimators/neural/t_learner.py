"""The T-learner (Künzel et al. 2019): a separate network for each arm."""

from dataclasses import dataclass

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.neural.method import Method


@dataclass(frozen=True)
class TLearner(Method):
    """Fits μ_a(x) = E[Y | X = x] on each arm's patients alone, and takes τ = μ_a − μ_0.

    The arms' errors do not cancel, so every arm must be large enough for a separate model.
    """

    def layout(self, shape: DataShape) -> Layout:
        return self.make_tower_layout(
            "outcome", shape.feature_count, shape.target_count, (shape.arm_count,)
        )

    @classmethod
    def compute_representation(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        """Return the arms' representations, concatenated."""
        return ops.concatenate(*layers.apply_body(ops, weights, "outcome.body", features))

    @classmethod
    def outputs(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return layers.apply_towers(ops, weights, "outcome", features)

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        outputs = self.outputs(batch.ops, weights, batch.features)
        return batch.sum_arm_losses(
            lambda row_weights: batch.compute_factual_loss(outputs, row_weights)
        )
