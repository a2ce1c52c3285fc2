"""The options of an outcome, from which `Outcome`, `Setup`, `Study` and `ite fit` take theirs.

This module imports only the standard library, since `ite --help` reads it.
"""

import inspect
from argparse import BooleanOptionalAction
from dataclasses import dataclass, field, fields
from typing import Any

RISK, TIME, LIFE_YEARS = MEASURES = ("risk", "time", "life_years")

_Label = str | int | float | bool  # `tables.cells.Label`, whose module imports pandas
Labels = _Label | tuple[_Label, ...]


@dataclass(frozen=True)
class OutcomeSpec:
    """The options that say how an outcome is read from its column.

    Parameters
    ----------
    event : label or list of labels, optional
        The labels that count as the event. An outcome of 0 and 1 is binary without it. With
        `time`, it is required unless the outcome's name states the event, as "died" does.
    time : str, optional
        The column of times to the event or to censoring.
    horizon : float, optional
        The time up to which events are counted, in the unit of `time`. Required with `time`.
    measure : {"risk", "time", "life_years"}, default "risk"
        The estimand of a censored outcome: the risk by `horizon`, the restricted mean event-free
        time, or that time in years.
    competing : label or list of labels, optional
        The statuses after which the event cannot happen.
    time_unit : str, optional
        The unit of `time`, such as "days" or "years". Required for "life_years".
    discount : float, default 0.0
        The annual discount rate of "life_years", in [0, 1).
    fatal : bool, optional
        Whether the event, and every competing event, is death. Required with `time` and a cost.
    """

    # `Outcome` takes these by position, so a new option goes last. A field's metadata holds the
    # `argparse` arguments of its flag in `ite fit`.
    event: Labels | None = field(
        default=None,
        metadata={
            "action": "append",
            "metavar": "VALUE",
            "help": "the label to count; repeat for more",
        },
    )
    time: str | None = field(
        default=None,
        metadata={"metavar": "COLUMN", "help": "the time to the event or to censoring"},
    )
    horizon: float | None = field(
        default=None,
        metadata={
            "type": float,
            "metavar": "TIME",
            "help": "by when events count, in the time's unit",
        },
    )
    measure: str = field(
        default=RISK, metadata={"choices": MEASURES, "help": "by the horizon; default: risk"}
    )
    competing: Labels | None = field(
        default=None, metadata={"metavar": "A,B", "help": "labels that rule the event out"}
    )
    time_unit: str | None = field(
        default=None, metadata={"choices": ("days", "weeks", "months", "years")}
    )
    discount: float = field(
        default=0.0,
        metadata={"type": float, "metavar": "RATE", "help": "of life years, such as 0.035"},
    )
    fatal: bool | None = field(
        default=None,
        metadata={
            "action": BooleanOptionalAction,
            "help": "whether the event is death, beside a cost",
        },
    )

    def __post_init__(self) -> None:
        for name, value in self.get_options().items():
            object.__setattr__(self, name, to_builtin(value))

    def get_options(self) -> dict[str, Any]:
        """Return the fields of `OutcomeSpec` by name, without those of a subclass."""
        return {option.name: getattr(self, option.name) for option in fields(OutcomeSpec)}


def document_outcome_options[T](cls: type[T]) -> type[T]:
    """Append the parameters of `OutcomeSpec` to the docstring of `cls`, which accepts them."""
    entries = inspect.cleandoc(OutcomeSpec.__doc__ or "").partition("----------\n")[2]
    docstring = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = f"{docstring}\n\nOther Parameters\n----------------\n{entries}"
    return cls


def to_builtin(value: Any) -> Any:
    """Convert collections to tuples and NumPy scalars to Python values, which a record stores."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(to_builtin, value)) if isinstance(value, list | tuple | set | range) else value
