"""Refuse an arm that patients could join only by surviving until their treatment began."""

from typing import Any, cast

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.truncation import (
    compute_waiting_evidence,
    is_censored_by,
    is_proportional,
    is_truncated,
)
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.checks.refusals.interval_step import has_late_treatment
from ite_core.study.checks.refusals.time_columns import TimeColumn, TimeColumns
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import tokenise_name
from ite_core.tables.preparing.dates import Between, TimeUnit
from ite_core.tables.preparing.intervals import TREATMENT_TIME
from ite_core.tables.preparing.step import DAYS_PER_UNIT

_WAIT_TOKENS = frozenset({"wait", "waiting", "delay"})
_MIN_EXPECTED_VIOLATIONS, _MIN_EXPECTED_VIOLATIONS_IF_NAMED = 4, 1


def refuse_immortal_time(columns: TimeColumns, measure: TimeToEvent) -> None:
    if column := find_treatment_time(columns, measure):
        raise DesignError(
            column.name,
            f"{column.description} looks like the time at which treatment began: an untreated arm "
            f"lacks it, and it does not exceed {measure.time!r}. Patients had to survive until "
            "then to count as treated, and this immortal time makes any treatment look "
            "beneficial. A landmark analysis compares the patients still at risk at a fixed time, "
            "by their arm then. It needs a study that was not randomised, a treatment time in the "
            f"unit of {measure.time!r}, and a landmark chosen on clinical grounds.",
            "every patient's arm was decided at time 0",
            _build_remedy(columns, column, measure),
        )


def _build_remedy(columns: TimeColumns, column: TimeColumn, measure: TimeToEvent) -> dict[str, Any]:
    """Return the arguments of a landmark analysis, with a landmark that reads no outcome.

    It is the upper quartile of the waits, or half the horizon if that is earlier.
    """
    setup, waits = columns.cohort.setup, column.values[(columns.arm > 0) & (column.values > 0)]
    # A trial is analysed as allocated, and dates cannot be put on a clock of unknown unit.
    if setup.randomised or (column.origin and measure.unit not in DAYS_PER_UNIT):
        return {}
    quartile = np.quantile(waits, 0.75) if len(waits) else np.inf
    landmark = float(f"{min(quartile, measure.horizon / 2):.2g}")
    remedy: dict[str, Any] = {
        "treatment_time": column.name,
        "landmark": int(landmark) if landmark.is_integer() else landmark,
    }
    if column.origin:
        unit = cast(TimeUnit, measure.unit)
        remedy["treatment_time"] = name = f"time_to_{column.name}"
        remedy["steps"] = (Between(column.origin, column.name, name, unit),)
    if normalise_label(column.name) in map(normalise_label, setup.covariates):
        remedy["covariates"] = tuple(
            name
            for name in setup.covariates
            if normalise_label(name) != normalise_label(column.name)
        )
    return remedy


def find_treatment_time(columns: TimeColumns, measure: TimeToEvent) -> TimeColumn | None:
    """Return the column that holds each treated patient's wait for treatment, if there is one."""
    if has_late_treatment(columns.cohort):
        return TimeColumn(TREATMENT_TIME, columns.table[TREATMENT_TIME].to_numpy(float))
    follow_up = measure.read_follow_up(columns.table)
    is_known = ~np.isnan(follow_up.time)
    follow_up, arm = follow_up.take(is_known), columns.arm[is_known]
    arm_masks = [arm == index for index in np.unique(arm)]
    is_trial = columns.cohort.setup.randomised
    for column in columns.iterate_candidates(measure):
        if (
            normalise_label(column.name) == normalise_label(measure.time)
            or column.is_named_as_duration
        ):
            continue
        wait = column.values[is_known]
        is_treated = np.zeros(len(arm), dtype=bool)
        for mask in arm_masks:
            is_treated[mask] = not _is_absent(wait[mask], follow_up.time[mask])
        has_wait: Flags = is_treated & ~np.isnan(wait)
        if is_treated.all() or has_wait.sum() <= is_treated.sum() / 2:
            continue
        is_named = tokenise_name(column.name) & _WAIT_TOKENS
        threshold = _MIN_EXPECTED_VIOLATIONS_IF_NAMED if is_named else _MIN_EXPECTED_VIOLATIONS
        start, end = wait[has_wait], follow_up.time[has_wait]
        if not is_truncated(start, end, threshold) or is_censored_by(start, end):
            continue
        # An early exit with no wait shows that the arm did not depend on reaching treatment.
        evidence = compute_waiting_evidence(np.fmin(wait, follow_up.time), follow_up, is_treated)
        if evidence > _choose_min_evidence(start, end, bool(is_named), is_trial):
            return column
    return None


def _choose_min_evidence(start: Floats, end: Floats, is_named: bool, is_trial: bool) -> float:
    """Return the log likelihood ratio above which `start` counts as a waiting time.

    The threshold rises with the plausibility of an alternative explanation.
    """
    if is_trial:
        return 6  # randomisation fixes the arm at time 0
    if not is_named and (start == 0).mean() > 0.15:
        return 2  # the time of a side effect, with 0 for none
    if not is_named and is_proportional(start, end):
        return 0  # days on a drug, as a fraction of follow-up
    return -2


def _is_absent(wait: Floats, time: Floats) -> bool:
    """Return whether `wait` codes no treatment: blank, a constant, or a time never reached."""
    reached = wait[wait < time]
    counts = np.unique(reached, return_counts=True)[1]
    return bool(len(reached) - counts.max(initial=0) <= 0.03 * len(wait))
