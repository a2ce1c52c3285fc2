"""The trainer's interface to a method: its stages and its optimiser settings."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, Literal, Self, get_type_hints

import numpy as np
from annotated_types import Interval

from ite_core.estimators.neural.backend import Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.settings import LearningRate, StepCount, Strength

PenaltyCount = Annotated[int, Interval(ge=1, le=7)]


@dataclass(frozen=True)
class Stage:
    """Weights that are trained jointly on `loss`, with those of earlier stages frozen.

    `compute_errors` gives each target's validation error. `noise_size` is the number of random
    draws for each row, and `step_fraction` scales the method's `steps`.
    """

    name: str
    layout: Layout
    loss: Callable[[Weights, TrainingBatch], Tensor]
    compute_errors: Callable[[Weights, TrainingBatch], Tensor]
    noise_size: int = 0
    step_fraction: float = 1.0


@dataclass(frozen=True)
class Trainable:
    """Optimiser settings. docs/networks.md defines them, and lists the draws that tuned them."""

    NAME: ClassVar[str]
    # Name prefixes of training-only weights, which predictors omit.
    SCAFFOLD: ClassVar[tuple[str, ...]] = ()
    # The noise variance if `weigh_by_noise` is False. At 0.5 the loss is the mean squared error.
    FIXED_VARIANCE: ClassVar[float] = 0.5

    batch_size: Annotated[int, Interval(ge=8, le=1024)] = 64
    learning_rate: LearningRate = 0.015
    steps: StepCount = 1000
    sparsity: Strength = 0.35
    decay: Strength = 0.13
    penalties: PenaltyCount = 1
    dropout: Annotated[float, Interval(ge=0, le=0.9)] = 0.0
    activation: Literal["silu", "relu", "elu"] = "silu"
    weigh_by_noise: bool = True

    def stages(self, shape: DataShape) -> list[Stage]:
        raise NotImplementedError

    def get_continuous_settings(self) -> dict[str, np.float32]:
        """Return the float settings, which the compiled loop takes as arguments."""
        types = get_type_hints(type(self))
        names = [field.name for field in fields(self) if types[field.name] is float]
        return {name: np.float32(getattr(self, name)) for name in names}

    def to_structure(self) -> Self:
        """Return a canonical copy, equal for all settings that can share a compiled loop."""
        placeholders: dict[str, Any] = dict.fromkeys(self.get_continuous_settings(), 0.0)
        placeholders |= {"dropout": float(self.dropout > 0), "steps": 1}
        return replace(self, **placeholders)
