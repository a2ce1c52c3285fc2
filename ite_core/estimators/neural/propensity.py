"""A small propensity network, for methods that need propensities at prediction time."""

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape
from ite_core.estimators.neural.trainable import Stage


def make_propensity_stage(shape: DataShape, unit_count: int) -> Stage:
    sizes = (1, unit_count, unit_count + layers.LINEAR_UNITS, 0, 0)
    layout = layers.make_tower_layout("propensity", sizes, shape.feature_count, shape.arm_count)
    return Stage("Propensity", layout, _compute_loss, _compute_errors, step_fraction=0.3)


def predict_propensity(ops: Ops, weights: Weights, features: Tensor) -> Tensor:
    return ops.softmax(layers.apply_tower(ops, weights, "propensity", features))


def recentre_effects(ops: Ops, means: Tensor, effects: Tensor, propensities: Tensor) -> Tensor:
    """Return means with the contrasts of `effects` and the propensity-weighted mean of `means`."""
    return effects + ops.sum((means - effects) * propensities[..., None], -2)[..., None, :]


def _compute_loss(weights: Weights, batch: TrainingBatch) -> Tensor:
    return batch.compute_propensity_loss(
        layers.apply_tower(batch.ops, weights, "propensity", batch.features)
    )


def _compute_errors(weights: Weights, batch: TrainingBatch) -> Tensor:
    return _compute_loss(weights, batch)[:, None]
