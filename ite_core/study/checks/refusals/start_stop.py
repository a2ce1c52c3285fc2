"""Refuse start-stop (counting process) rows, each of which would be counted as a patient."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core.outcomes.measures import EventMeasure, to_label_tuple
from ite_core.outcomes.survival.truncation import correlate_ranks
from ite_core.outcomes.target import Target
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.checks.refusals.time_columns import TimeColumns, parse_times
from ite_core.tables.cells import normalise_label
from ite_core.tables.preparing.intervals import Intervals

_MAX_SAMPLE_ROWS = 1500
_MAX_IDENTIFIERS = 4
_MIN_NULL_VIOLATIONS = 4
_MIN_ABUTTING_ROWS = 8
_MIN_ABUTTING_PROPORTION = 0.7  # a patient may have gaps between intervals


def refuse_start_stop(columns: TimeColumns, target: Target) -> None:
    if interval_columns := find_interval_columns(columns, target):
        start, stop = interval_columns
        raise DesignError(
            start,
            f"The rows look like intervals of follow-up: {start!r} continues from {stop!r} in "
            "another row of the same patient. Each interval would count as a patient followed from "
            "time 0, even within a cluster. The Intervals step gives one row for each patient, "
            "with the covariates of the first interval, and the time and status of the first event "
            "or else of the last interval.",
            "each row is a separate course of treatment with its own time 0",
            _build_remedy(columns, target, start, stop),
        )


def _build_remedy(columns: TimeColumns, target: Target, start: str, stop: str) -> dict[str, Any]:
    """Return the arguments that add the step. It needs an identifier, and limits as numbers."""
    cohort, measure = columns.cohort, target.time_to_event
    setup, identifier = cohort.setup, _find_identifier(columns, start, stop)
    if identifier is None or any(is_date for name, _, is_date in columns.parsed if name == stop):
        return {}
    step = Intervals(identifier, start, stop, target.measure.column)
    if measure:
        step = replace(step, event=measure.events, competing=measure.competing)
    elif isinstance(target.measure, EventMeasure):
        step = replace(step, event=to_label_tuple(target.measure.label))
    arm_counts = pd.Series(cohort.arm).groupby(cohort.get_column(identifier).to_numpy()).nunique()
    # A trial is analysed by its first arm, whoever crossed over.
    if arm_counts.max() > 1 and not setup.randomised:
        step = replace(step, treatment=setup.treatment, untreated=cohort.arms[0])
    remedy: dict[str, Any] = {"steps": (step,)}
    if (
        measure
        and target == cohort.targets.main
        and normalise_label(measure.time) != normalise_label(stop)
    ):
        remedy["time"] = stop
    return remedy


def _find_identifier(columns: TimeColumns, start: str, stop: str) -> str | None:
    """Return the column within whose values the intervals abut."""
    for name, rows, groups in _iterate_groupings(columns, [start, stop]):
        starts, stops = (
            parse_times(columns.cohort.get_column(limit).iloc[rows])[0] for limit in (start, stop)
        )
        if name and _is_abutting(starts, stops, groups):
            return name
    return None


def find_interval_columns(columns: TimeColumns, target: Target) -> tuple[str, str] | None:
    """Return the start and stop columns, if `target` is an event recorded in abutting intervals."""
    cohort = columns.cohort
    if target.has_numeric_column:
        return None
    pairs = _find_ordered_pairs(columns, target)
    if not pairs:
        return None
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    for _, rows, groups in _iterate_groupings(columns, names):
        values = {name: parse_times(cohort.get_column(name).iloc[rows])[0] for name in names}
        for start, stop in pairs:
            if _is_abutting(values[start], values[stop], groups):
                return start, stop
    return None


def _find_ordered_pairs(columns: TimeColumns, target: Target) -> list[tuple[str, str]]:
    """Return the column pairs with start < stop within each row, but not across rows."""
    rows = slice(None, None, len(columns.rows) // _MAX_SAMPLE_ROWS + 1)
    parsed = {
        name: values[rows]
        for name, values, _ in columns.parsed
        if np.isfinite(values).mean() > 0.9 and np.nanstd(values) > 0
    }
    if len(parsed) < 2:
        return []
    measure = target.time_to_event
    time = measure.read_follow_up(columns.table).time[rows] if measure else None
    names, matrix = list(parsed), np.array(list(parsed.values()))
    shuffled = matrix[:, np.random.default_rng(0).permutation(matrix.shape[1])]
    pairs = []
    for name, start in parsed.items():
        if columns.cohort.setup.is_vouched(name):
            continue
        null_violation_counts = np.count_nonzero(start >= shuffled, axis=1)
        is_ordered = np.count_nonzero(start > matrix, axis=1) <= 0.02 * null_violation_counts
        is_ordered &= np.count_nonzero(start == matrix, axis=1) <= 0.3 * null_violation_counts
        pairs += [
            (name, names[index])
            for index in np.flatnonzero(
                is_ordered & (null_violation_counts >= _MIN_NULL_VIOLATIONS)
            )
            if _describes_follow_up(start, matrix[index], time)
        ]
    return pairs


def _describes_follow_up(start: Floats, stop: Floats, time: Floats | None) -> bool:
    """Return whether the outcome's `time` is the stop or the length of the intervals.

    A binary outcome has no `time`, and is a repeated measure if the intervals have a fixed length.
    """
    lengths = stop - start
    if time is None:
        is_known = ~np.isnan(lengths)
        return min(len(np.unique(part[is_known].round(6))) for part in (lengths, stop)) > 10
    rows = ~np.isnan(lengths + time)
    return bool(
        rows.any()
        and any(
            correlate_ranks(part[rows].round(6), time[rows].round(6)) > 0.99
            for part in (stop, lengths)
        )
    )


def _iterate_groupings(
    columns: TimeColumns, interval_names: list[str]
) -> Iterator[tuple[str | None, Integers, Integers | None]]:
    """Yield a column's name, and row indices with their patient codes.

    The first grouping is the file order, with no codes. The others are complete groups of the
    cluster column and of each column that could identify patients.
    """
    cohort = columns.cohort
    yield None, np.arange(min(len(cohort), _MAX_SAMPLE_ROWS)), None
    cardinalities = {
        str(name): cells.nunique()
        for name, cells in columns.table.items()
        if str(name) not in interval_names
        and not (pd.api.types.is_float_dtype(cells) and (cells % 1 > 0).any())
        and not (len(cells) == len(cohort) and cells.is_unique)
    }
    names = sorted(cardinalities, key=lambda name: -cardinalities[name])[:_MAX_IDENTIFIERS]
    for name in dict.fromkeys(filter(None, [cohort.setup.cluster, *names])):
        codes = pd.factorize(cohort.get_column(name))[0]
        sizes = np.bincount(codes[codes >= 0])
        rows = np.flatnonzero(
            (codes >= 0) & (codes < np.searchsorted(sizes.cumsum(), _MAX_SAMPLE_ROWS))
        )
        yield name, rows, codes[rows]


def _is_abutting(start: Floats, stop: Floats, groups: Integers | None) -> bool:
    """Return whether intervals start at the previous stop far more often than at random."""
    if len(start) <= _MIN_ABUTTING_ROWS:
        return False
    if groups is None:
        is_continuation = start[1:] > np.nanmin(start)
    else:
        order = np.lexsort((start, groups))
        start, stop, is_continuation = start[order], stop[order], np.diff(groups[order]) == 0
    previous, following = stop[:-1][is_continuation], start[1:][is_continuation]
    # Intervals of whole days may include both ends, so that the next one starts a day later.
    for offset in (0, 1):
        match_count = np.isclose(following, previous + offset, rtol=1e-7, atol=0).sum()
        if match_count >= max(_MIN_ABUTTING_ROWS, _MIN_ABUTTING_PROPORTION * len(following)):
            return bool(
                match_count > 1.5 * np.mean(following[:, None] == stop + offset, axis=1).sum()
            )
    return False
