"""Construction of a censored outcome, and checks that the follow-up supports it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.measures import read_numbers, to_label_tuple
from ite_core.outcomes.outcome import Outcome
from ite_core.outcomes.survival.follow_up import FollowUp
from ite_core.outcomes.survival.product_limit import count_at_risk, estimate_kaplan_meier
from ite_core.tables.cells import Label, encode_labels, get_canonical_labels, is_blank
from ite_core.tables.headers import find_columns

MIN_AT_RISK = 10
_MAX_STATUS_LABELS = 12
# In the proportion with no time, between patients with and without the event.
_MAX_MISSING_DIFFERENCE = 0.1


def fit_time_to_event(
    table: pd.DataFrame, outcome: Outcome, units: Mapping[str, str], entry: str | None = None
) -> TimeToEvent:
    """Return the measure of a censored `outcome`. `units` gives the unit of each column."""
    assert outcome.time and outcome.horizon
    status, time = find_columns(table, [outcome.column, outcome.time])
    labels = list(get_canonical_labels(status).values())
    if len(labels) > _MAX_STATUS_LABELS:
        raise InputError(
            f"{outcome.column!r} has {len(labels):,} different values. With time=, the outcome is "
            "the column that says whether each patient had the event or was censored."
        )
    if outcome.event is None and encode_labels(status, [0, 1])[1].any():
        raise InputError(
            f"{outcome.column!r} holds {format_values(labels)}. Name the event among them."
        )
    events = _match_labels(
        status, labels, to_label_tuple(1 if outcome.event is None else outcome.event)
    )
    competing = _match_labels(status, labels, to_label_tuple(outcome.competing))
    if overlap := [label for label in events if label in competing]:
        raise InputError(
            f"{format_values(overlap)} cannot be both the event and one that competes with it."
        )
    censored = tuple(label for label in labels if label not in events + competing)
    if len(censored) > 1 and outcome.competing is None:
        raise InputError(
            f"Besides the event, {outcome.column!r} holds {format_values(censored)}. Name as "
            "competing those that rule the event out, such as death from another cause, or add "
            "them to the event. If they all mean censored, give competing=[]."
        )
    check_blanks(status, time, events, censored)
    unit = outcome.time_unit or units.get(outcome.time, "")
    return TimeToEvent(
        outcome.column,
        outcome.time,
        float(outcome.horizon),
        outcome.measure,
        events,
        competing,
        censored,
        unit,
        float(outcome.discount),
        entry,
    )


def _match_labels(
    status: pd.Series, labels: list[Label], requested: tuple[Label, ...]
) -> tuple[Label, ...]:
    """Return the `requested` labels as the `status` column spells them."""
    indices = encode_labels(pd.Series(requested, dtype=object), labels)[0]
    if np.isnan(indices).any():
        raise InputError(
            f"No patient has {requested[np.isnan(indices).argmax()]!r} in {status.name!r}, which "
            f"holds {format_values(labels) or 'nothing'}. Choose from those."
        )
    return tuple(labels[index] for index in np.unique(indices).astype(int))


def check_blanks(
    status: pd.Series, time: pd.Series, events: tuple[Label, ...], censored: tuple[Label, ...]
) -> None:
    """Raise InputError if a blank status or time may mean "no event", leaving only the events."""
    lacks_status, lacks_time = is_blank(status).to_numpy(), np.isnan(read_numbers(time))
    if not censored and (lacks_status & ~lacks_time).mean() > _MAX_MISSING_DIFFERENCE:
        raise InputError(
            f"{status.name!r} is blank for {lacks_status.sum():,} patients and marks none as "
            "censored. If a blank means no event, write 0 there."
        )
    has_event = ~np.isnan(encode_labels(status, events)[0])
    proportions = pd.Series(lacks_time[~lacks_status]).groupby(has_event[~lacks_status]).mean()
    if np.ptp(proportions) > _MAX_MISSING_DIFFERENCE:
        raise InputError(
            f"{time.name!r} is blank for {proportions[True]:.0%} of patients with the event and "
            f"{proportions[False]:.0%} of the others. Give everyone a time: that of the event, or "
            "else of the last contact."
        )


def check_horizon(
    measure: TimeToEvent, follow_up: FollowUp, arm: Integers, arms: Sequence[Label]
) -> None:
    """Raise InputError if censoring leaves too few patients of an arm at risk at the horizon."""
    present_arms = np.unique(arm)
    by_arm = [follow_up.take(arm == index) for index in present_arms]
    times = np.unique(np.r_[follow_up.time[follow_up.time < measure.horizon], measure.horizon])
    is_reached = np.array([_is_reached(arm_follow_up, times) for arm_follow_up in by_arm])
    if is_reached[:, -1].all():
        return
    failing_index = int(is_reached[:, -1].argmin())
    max_horizon = times[is_reached.all(axis=0)].max(initial=0)
    remedy = f"The latest horizon that works is {_round_time_down(max_horizon):g}."
    raise InputError(
        f"Censoring leaves only {count_at_risk(by_arm[failing_index], times[-1:])[0]} patients on "
        f"{arms[present_arms[failing_index]]!r} followed until {measure.time!r} reaches "
        f"{measure.horizon:g}. "
        + (remedy if max_horizon else "No horizon has enough: add patients.")
    )


def _is_reached(follow_up: FollowUp, times: Floats) -> np.ndarray:
    """Return whether the follow-up supports a horizon at each of `times`.

    A small risk set is acceptable if events depleted it: either most event-free patients are still
    followed, or their number is negligible.
    """
    at_risk_count, patient_count = count_at_risk(follow_up, times), len(follow_up.time)
    event_free_count = patient_count * estimate_kaplan_meier(follow_up, times, is_left_limit=True)
    is_nearly_reached = count_at_risk(follow_up, 0.8 * times) > 0
    negligible_count = np.where(is_nearly_reached, 0.05 * patient_count, 0).clip(
        min(MIN_AT_RISK, patient_count / 10)
    )
    return (at_risk_count >= np.minimum(MIN_AT_RISK, event_free_count / 2)) | (
        event_free_count <= negligible_count
    )


def _round_time_down(time: float) -> float:
    if time % 1 == 0:
        return time
    step = 10 ** (np.floor(np.log10(time)) - 2)
    return float(time // step * step)
