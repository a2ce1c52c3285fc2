"""The declaration of one outcome, and the validation of its options."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.censored import UNITS_PER_YEAR
from ite_core.outcomes.spec import (
    LIFE_YEARS,
    MEASURES,
    RISK,
    Labels,
    OutcomeSpec,
    document_outcome_options,
)
from ite_core.storage.records import record


@dataclass(frozen=True)
class _LeadingFields:
    """The first positional arguments of `Outcome`. A dataclass starts with its last base."""

    column: str
    better: str
    event: Labels | None = None  # an option of `OutcomeSpec`, positioned before `weight`
    weight: float = 1.0


@document_outcome_options
@record("outcome")
class Outcome(OutcomeSpec, _LeadingFields):
    """A benefit or harm in addition to the main outcome. Results name it after `column`.

    It also takes the options of `OutcomeSpec`. `Study` validates the fields when it receives the
    outcome in `others`.

    Parameters
    ----------
    column : str
        The column of the outcome. With `time`, it is the column of event statuses.
    better : {"higher", "lower"}
        The direction in which the outcome is better.
    weight : float, default 1.0
        The value of one unit of this outcome, in units of the main outcome.
    """


def check_outcome_options(outcome: Outcome) -> None:
    """Raise InputError if the options of `outcome` are invalid. No data is read."""
    if outcome.better not in ("higher", "lower"):
        raise InputError(f"better must be 'higher' or 'lower', not {outcome.better!r}.")
    if outcome.measure not in MEASURES:
        raise InputError(
            f"measure must be one of {format_values(MEASURES)}, not {outcome.measure!r}."
        )
    if outcome.fatal not in (True, False, None):
        raise InputError(f"fatal must be True or False, not {outcome.fatal!r}.")
    if outcome.time is not None:
        _check_time_options(outcome)
    elif (
        outcome.horizon is not None
        or outcome.measure != RISK
        or outcome.competing
        or outcome.discount
    ):
        raise InputError(
            f"A horizon, measure, competing event or discount for {outcome.column!r} needs time=, "
            "the column of times to the event or to censoring."
        )
    if outcome.fatal:
        _check_fatal_direction(outcome)


def _check_time_options(outcome: Outcome) -> None:
    name, horizon = outcome.column, outcome.horizon
    if outcome.time == name:
        raise InputError(
            f"{name!r} is both the outcome and its time. The outcome is the column that says "
            "whether the event happened."
        )
    if isinstance(horizon, bool) or not isinstance(horizon, Real) or not 0 < horizon < np.inf:
        raise InputError(
            f"Give a horizon for {name!r}: a number above 0 in the unit of {outcome.time!r}, by "
            f"which events are counted. It cannot be {horizon!r}."
        )
    if outcome.time_unit not in UNITS_PER_YEAR and (
        outcome.time_unit or outcome.measure == LIFE_YEARS
    ):
        raise InputError(
            f"Give time_unit, the unit of {outcome.time!r}, as one of "
            f"{format_values(UNITS_PER_YEAR)}."
        )
    if not isinstance(outcome.discount, Real) or not 0 <= outcome.discount < 1:
        raise InputError(f"discount is a yearly rate such as 0.035, not {outcome.discount!r}.")
    if outcome.discount and outcome.measure != LIFE_YEARS:
        raise InputError(f"Only life years are discounted. Give measure={LIFE_YEARS!r}.")


def _check_fatal_direction(outcome: Outcome) -> None:
    """Raise InputError if `better` would count a death as a gain."""
    expected, quantity = (
        ("lower", "the risk of death") if outcome.measure == RISK else ("higher", "the time alive")
    )
    if outcome.better != expected:
        raise InputError(
            f"{outcome.column!r} has fatal=True and measure={outcome.measure!r}, which is "
            f"{quantity}, so better={outcome.better!r} would count a death as a gain. Give "
            f"better={expected!r} or, if the event is not death, fatal=False."
        )
