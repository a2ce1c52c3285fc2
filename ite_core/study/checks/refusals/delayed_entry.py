"""Refuse follow-up that began after time 0, which hides the events before each patient's entry."""

from typing import Any, cast

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.truncation import (
    correlate_ranks,
    is_censored_by,
    is_proportional,
    is_truncated,
)
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.checks.refusals.interval_step import find_late_entry_column
from ite_core.study.checks.refusals.time_columns import TimeColumn, TimeColumns, parse_times
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import tokenise_name
from ite_core.tables.preparing.dates import Between, TimeUnit
from ite_core.tables.preparing.step import DAYS_PER_UNIT

_ENTRY_TOKENS = frozenset({"entry", "enter", "entered", "truncation", "tstart"})
_MIN_EXPECTED_VIOLATIONS, _MIN_EXPECTED_VIOLATIONS_IF_NAMED = 8, 3


def refuse_delayed_entry(columns: TimeColumns, measure: TimeToEvent) -> None:
    # With a declared entry, any other time before exit, such as its date, describes that entry.
    if not columns.cohort.has_delayed_entry and (column := find_entry_time(columns, measure)):
        raise DesignError(
            column.name,
            f"{column.description} looks like a delayed entry on the clock of {measure.time!r}, "
            "which it does not exceed. Patients whose event came before their entry are missing "
            "from the table, so every risk would be too low. If the arm was decided at entry, "
            "count the time from entry and add the entry time to the covariates. Otherwise "
            f"declare the entry time, in the unit of {measure.time!r}.",
            "every patient was followed from time 0",
            _build_remedy(columns, column, measure),
        )


def _build_remedy(columns: TimeColumns, column: TimeColumn, measure: TimeToEvent) -> dict[str, Any]:
    """Return the arguments of `Study` that declare `column` as the entry time."""
    remedy: dict[str, Any] = {"entry": column.name}
    if column.origin:
        if measure.unit not in DAYS_PER_UNIT:  # dates cannot be put on a clock of unknown unit
            return {"entry": None}
        remedy["entry"] = name = f"time_to_{column.name}"
        remedy["steps"] = (Between(column.origin, column.name, name, cast(TimeUnit, measure.unit)),)
    covariates, key = columns.cohort.setup.covariates, normalise_label(column.name)
    if key in map(normalise_label, covariates):
        remedy["covariates"] = tuple(name for name in covariates if normalise_label(name) != key)
    return remedy


def find_entry_time(columns: TimeColumns, measure: TimeToEvent) -> TimeColumn | None:
    """Return the column that holds the time at which each patient's follow-up began, if any."""
    if name := find_late_entry_column(columns.cohort, measure):
        return TimeColumn(name, parse_times(columns.table[name])[0])
    time = measure.read_follow_up(columns.table).time
    result_keys = set(map(normalise_label, columns.cohort.setup.result_columns))
    for column in columns.iterate_candidates(measure):
        if normalise_label(column.name) in result_keys or column.is_named_as_duration:
            continue
        is_named = bool(tokenise_name(column.name) & _ENTRY_TOKENS)
        # Without a name, a column with many blanks is the time of an event that only some had.
        entry = np.nan_to_num(column.values) if is_named else column.values
        rows = ~np.isnan(entry + time)
        if rows.sum() <= 0.9 * (~np.isnan(time)).sum():
            continue
        entry, end, arm = entry[rows], time[rows], columns.arm[rows]
        threshold = _MIN_EXPECTED_VIOLATIONS_IF_NAMED if is_named else _MIN_EXPECTED_VIOLATIONS
        if not is_truncated(entry, end, threshold):
            continue
        # A column that only some arms have describes treatment: see `find_treatment_time`.
        in_every_arm = len(np.unique(arm[entry > 0])) == len(np.unique(arm))
        if is_named or (in_every_arm and not _tracks_follow_up(entry, end)):
            return column
    return None


def _tracks_follow_up(values: Floats, end: Floats) -> bool:
    """Return whether `values` is a by-product of follow-up, such as a count or time of visits.

    Another censored time also is. On an age scale, entry and exit are correlated too, but no exit
    is near 0.
    """
    if is_censored_by(values, end):
        return True
    earliest, median = np.quantile(end, [0.02, 0.5])
    if earliest > 0.4 * median:
        return False
    return correlate_ranks(values, end) > 0.95 or is_proportional(values, end)
