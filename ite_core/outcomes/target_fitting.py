"""Construction of a study's targets from its declared outcomes and its table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import join_names
from ite_core.outcomes.censored import AccruedCost, TimeToEvent
from ite_core.outcomes.family import Bounded, Family, Risk, Skewed
from ite_core.outcomes.measures import (
    EventMeasure,
    IndicatorMeasure,
    Measure,
    NumericMeasure,
    read_numbers,
    to_label_tuple,
)
from ite_core.outcomes.outcome import Outcome
from ite_core.outcomes.spec import LIFE_YEARS, RISK
from ite_core.outcomes.target import COST, Target, Targets
from ite_core.outcomes.time_to_event import fit_time_to_event
from ite_core.tables.cells import normalise_label
from ite_core.tables.headers import find_columns

# By the usual rule of thumb, not tuned: beyond a skewness of 1, a distribution is highly skewed.
_SKEWNESS_THRESHOLD = 1.0
_AFFIRMATIVE_LABELS = ("yes", "y", "1")
_GENERIC_STATUS_NAMES = ("status", "event", "cause", "outcome")


def fit_targets(
    table: pd.DataFrame,
    outcomes: Mapping[str, Outcome],
    *,
    cost: str | None,
    cost_outcome_name: str | None,
    labels: Mapping[str, str],
    units: Mapping[str, str],
    currency: str,
    entry: str | None = None,
) -> Targets:
    """Fit the measure and the family of each outcome, and of the cost.

    Parameters
    ----------
    table : DataFrame
        The rows that have an arm, with missing-value codes blanked.
    outcomes : mapping of str to Outcome
        The outcomes by their names in results, the main one first.
    cost : str or None
        The column of costs.
    cost_outcome_name : str or None
        The key in `outcomes` whose follow-up censors the cost.
    labels, units : mapping of str to str
        The display name and the unit of each column that has one.
    currency : str
        The unit of the cost.
    entry : str, optional
        The column of entry times, for every censored outcome.

    Returns
    -------
    Targets
        The outcomes in order, then the cost.

    Raises
    ------
    InputError
        If a column cannot be read as its options declare.
    """
    targets = [
        _fit_health_target(table, name, outcome, index, labels, units, entry)
        for index, (name, outcome) in enumerate(outcomes.items())
    ]
    if cost:
        follow_ups = {target.name: target.time_to_event for target in targets}
        follow_up = follow_ups[cost_outcome_name] if cost_outcome_name else None
        measure: Measure = AccruedCost(cost, follow_up) if follow_up else NumericMeasure(cost)
        family = _infer_family(measure.read_values(table), lower_bound=0.0)
        label = labels.get(cost, cost)
        targets.append(Target(COST, label, currency, "cost", -1, family, measure, len(targets)))
    return Targets(tuple(targets))


def _fit_health_target(
    table: pd.DataFrame,
    name: str,
    outcome: Outcome,
    index: int,
    labels: Mapping[str, str],
    units: Mapping[str, str],
    entry: str | None,
) -> Target:
    measure, family = _infer_measure(table, outcome, units, entry)
    label = format_event_label(outcome, labels)
    unit = units.get(outcome.column, "") if isinstance(measure, NumericMeasure) else ""
    if isinstance(measure, TimeToEvent):
        label, unit = _format_censored_label(label, measure)
    sign = 1 if outcome.better == "higher" else -1
    return Target(name, label, unit, "health", sign, family, measure, index, outcome.weight)


def format_event_label(outcome: Outcome, labels: Mapping[str, str]) -> str:
    """Return the display name of `outcome`, with its event unless that is affirmative."""
    label, events = labels.get(outcome.column, outcome.column), to_label_tuple(outcome.event)
    if all(normalise_label(event) in _AFFIRMATIVE_LABELS for event in events):
        return label
    event_text = join_names([*map(str, events)], "or")
    is_self_explanatory = (
        outcome.time
        and normalise_label(label) in _GENERIC_STATUS_NAMES
        and all(len(normalise_label(event)) > 2 for event in events)
    )
    # A generic name adds nothing to "relapse". Otherwise both parts are needed, as in "Alive: No".
    return event_text if is_self_explanatory else f"{label}: {event_text}"


def _format_censored_label(event: str, measure: TimeToEvent) -> tuple[str, str]:
    """Return the label and the unit of a censored outcome."""
    horizon = measure.format_time(measure.horizon)
    if measure.kind == RISK:
        return f"{event} by {horizon}", ""
    if measure.kind == LIFE_YEARS:
        discounted = f", discounted at {measure.discount * 100:g}%" if measure.discount else ""
        return f"Years free of {event} up to {horizon}{discounted}", "life years"
    return f"Time free of {event} up to {horizon}", measure.unit


def _infer_measure(
    table: pd.DataFrame, outcome: Outcome, units: Mapping[str, str], entry: str | None
) -> tuple[Measure, Family]:
    if outcome.time:
        measure = fit_time_to_event(table, outcome, units, entry)
        return measure, Risk() if measure.kind == RISK else Bounded(0.0, float(measure.payoffs[-1]))
    if outcome.event is not None:
        return EventMeasure(outcome.column, outcome.event), Risk()
    (column,) = find_columns(table, [outcome.column])
    values = read_numbers(column, ", or name the label that counts as the event")
    if np.isin(values[~np.isnan(values)], (0, 1)).all():
        return IndicatorMeasure(outcome.column), Risk()
    return NumericMeasure(outcome.column), _infer_family(values, lower_bound=-np.inf)


def _infer_family(values: Floats, lower_bound: float) -> Family:
    """Return the family of `values`. `lower_bound` applies unless a value is negative."""
    if (values < 0).any():
        return Family()
    return Skewed() if pd.Series(values).skew() > _SKEWNESS_THRESHOLD else Family(lower_bound)
