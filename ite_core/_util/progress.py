"""Progress callbacks for long-running operations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class ProgressUpdate:
    """`fraction` runs from 0 to 1. `losses` holds each named loss curve so far."""

    stage: str
    fraction: float
    losses: dict[str, list[float]] = field(default_factory=dict)


Progress = Callable[[ProgressUpdate], None]


def ignore_progress(step: ProgressUpdate) -> None:
    """Discard `step`."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that rescales `fraction` from [0, 1] to [`start`, `end`]."""
    return lambda step: progress(replace(step, fraction=start + (end - start) * step.fraction))
