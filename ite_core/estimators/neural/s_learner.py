"""The S-learner (Künzel et al. 2019): a single network, with the arm as one more input."""

from dataclasses import dataclass

import numpy as np

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout, WeightSpec
from ite_core.estimators.neural.method import Method


@dataclass(frozen=True)
class SLearner(Method):
    """Fits μ(x, a) = E[Y | X = x, A = a], and takes τ(x) = μ(x, a) − μ(x, 0).

    Penalties shrink the effect towards zero, so it does best where the effect is small or simple.
    """

    def layout(self, shape: DataShape) -> Layout:
        layout = self.make_tower_layout("outcome", shape.feature_count, shape.target_count)
        return layout | {
            f"{layer}.arm": WeightSpec((shape.arm_count, layout[layer].shape[-1]), std=0.5)
            for layer in ("outcome.body.0", "outcome.head.0")
        }

    @classmethod
    def compute_arm_outputs(
        cls, ops: Ops, weights: Weights, features: Tensor, arm: Tensor
    ) -> Tensor:
        """Return outputs, (..., patients, 1, targets). `arm` is ungated, so it is never dropped."""
        shifted_biases = {
            f"{layer}.bias": weights[f"{layer}.bias"] + arm @ weights[f"{layer}.arm"]
            for layer in ("outcome.body.0", "outcome.head.0")
        }
        return layers.apply_tower(ops, weights | shifted_biases, "outcome", features)[..., None, :]

    @classmethod
    def compute_representation(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return layers.apply_body(ops, weights, "outcome.body", features)

    @classmethod
    def outputs(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        arm_indicators = np.eye(ops.offset.shape[-2], dtype=np.float32)[:, None]
        return ops.concatenate(
            *(cls.compute_arm_outputs(ops, weights, features, arm) for arm in arm_indicators),
            axis=-2,
        )

    def compute_errors(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        return batch.compute_errors(
            self.compute_arm_outputs(batch.ops, weights, batch.features, batch.arm)
        )
