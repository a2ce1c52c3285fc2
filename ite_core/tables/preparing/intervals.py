"""The step that turns start-stop (counting process) rows into one row for each patient."""

from typing import Any

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import Label, is_blank, normalise_label, parse_numbers
from ite_core.tables.headers import find_columns, has_column
from ite_core.tables.preparing.step import (
    Step,
    StepOutput,
    factorise_identifiers,
    find_label_indices,
    with_columns,
)

EVENT_COUNT, EXPOSURE, TREATMENT_TIME = "event_count", "exposure_duration", "treatment_time"
# The key in `DataFrame.attrs` of the columns whose later values the step discarded.
FIRST_INTERVAL_COLUMNS = "first_interval_columns"
_RELATIVE_TOLERANCE = 1e-7  # for times that were rounded in an export


@record("intervals")
class Intervals(Step):
    """Turn each patient's intervals of follow-up into one row.

    `start` becomes the entry time. `stop` and `status` are those of the first event, or else of
    the last interval. Every other column is taken from the first interval. The step adds
    `event_count` and `exposure_duration`, which cover all intervals.

    Parameters
    ----------
    id
        The column of patient identifiers.
    start, stop
        The columns of each interval's limits, as numbers on one clock. Intervals must abut.
    status
        The column that says how each interval ended.
    event
        The labels of `status` that count as the event.
    competing
        The labels of `status` that end follow-up for the event, and are not counted.
    treatment
        The column of a treatment that can begin during follow-up. It becomes the first treatment
        before `stop`, and the new column `treatment_time` holds the time at which that began.
    untreated
        The label of `treatment` in the intervals before treatment.
    """

    kind = "intervals"

    id: str
    start: str
    stop: str
    status: str
    event: tuple[Label, ...] = (1,)
    competing: tuple[Label, ...] = ()
    treatment: str | None = None
    untreated: Label = 0

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.id, self.start, self.stop, self.status, *filter(None, [self.treatment]))

    @property
    def output_columns(self) -> tuple[str, ...]:
        treatment_columns = (self.treatment, TREATMENT_TIME) if self.treatment else ()
        return (self.start, self.stop, self.status, EVENT_COUNT, EXPOSURE, *treatment_columns)

    def describe(self) -> str:
        treatment_text = f", with the time at which {self.treatment!r} began" * bool(self.treatment)
        return (
            f"Turn the intervals of each {self.id!r}, from {self.start!r} to {self.stop!r}, into "
            f"one row up to the first event in {self.status!r}{treatment_text}"
        )

    def apply(self, table: pd.DataFrame) -> StepOutput:
        patient, start, stop = self._read_intervals(table)
        order = np.lexsort((stop, start, patient))
        table, patient, start, stop = table.iloc[order], patient[order], start[order], stop[order]
        self._check_abutting(table, patient, start, stop)
        start_column, stop_column, status = find_columns(table, self.input_columns[1:4])
        is_event = _match_labels(status, self.event)
        ends_follow_up = is_event | (find_label_indices(status, self.competing) >= 0)
        first_rows = np.flatnonzero(np.diff(patient, prepend=-1))
        last_rows = np.r_[first_rows[1:], len(table)] - 1
        exit_rows = _find_first_rows(ends_follow_up, first_rows, last_rows)
        columns: dict[Any, Any] = {
            start_column.name: start[first_rows],
            stop_column.name: stop[exit_rows],
            status.name: status.iloc[exit_rows],
            EVENT_COUNT: np.bincount(patient, is_event).astype(int),
            EXPOSURE: stop[last_rows] - start[first_rows],
        }
        if self.treatment:
            (treatment,) = find_columns(table, [self.treatment])
            is_treated = ~_match_labels(treatment, (self.untreated,))
            onset_rows = _find_first_rows(is_treated, first_rows, exit_rows)
            columns[treatment.name] = treatment.iloc[onset_rows]
            columns[TREATMENT_TIME] = np.where(is_treated[onset_rows], start[onset_rows], np.nan)
        varying_names = [
            str(name)
            for name, column in table.items()
            if name not in columns and _differs_from_first(column, first_rows[patient])
        ]
        patients = with_columns(table.iloc[first_rows], columns)
        patients.attrs = table.attrs | {FIRST_INTERVAL_COLUMNS: varying_names}
        remark = f"The first interval's value is used for {format_values(varying_names, 8)}."
        return StepOutput(patients, remark=remark if varying_names else "")

    def apply_to_patients(self, table: pd.DataFrame) -> StepOutput:
        """Exclude each patient's later intervals. A table with no intervals is unchanged."""
        if not (has_column(table, self.id) and has_column(table, self.start)):
            return StepOutput(table)
        identifiers, start_column = find_columns(table, [self.id, self.start])
        patient, start = factorise_identifiers(identifiers)[0], _read_times(start_column)
        entry = pd.Series(start).groupby(patient).transform("min").to_numpy()
        return StepOutput(table, is_excluded=(patient >= 0) & (start > entry))

    def _read_intervals(self, table: pd.DataFrame) -> tuple[Integers, Floats, Floats]:
        """Return each row's patient index, start and stop."""
        if len(set(map(normalise_label, self.input_columns))) < len(self.input_columns):
            raise InputError("The identifier, start, stop, status and treatment must all differ.")
        columns = find_columns(table, self.input_columns)
        patient = factorise_identifiers(columns[0])[0]
        start, stop = map(_read_times, columns[1:3])
        blank_masks = [patient < 0, np.isnan(start), np.isnan(stop), *map(is_blank, columns[3:])]
        for column, is_missing in zip(columns, blank_masks, strict=True):
            if is_missing.any():
                raise InputError(
                    f"{column.name!r} is blank in {format_count(is_missing.sum(), 'row')}. Give "
                    "every interval a value, or leave out all the rows of those patients."
                )
        return patient, start, stop

    def _check_abutting(
        self, table: pd.DataFrame, patient: Integers, start: Floats, stop: Floats
    ) -> None:
        """Raise InputError for a reversed interval, an overlap or a gap. The rows are sorted."""
        previous_stop = np.where(np.diff(patient, prepend=-1), start, np.roll(stop, 1))
        is_separate = ~np.isclose(start, previous_stop, rtol=_RELATIVE_TOLERANCE, atol=0)
        violations = {
            "an interval that stops before it starts": stop < start,
            "overlapping intervals, which count the same time twice": is_separate
            & (start < previous_stop),
            "a gap between intervals, in which an event would be missed": is_separate,
        }
        for description, rows in violations.items():
            if rows.any():
                identifiers = find_columns(table, [self.id])[0][rows].unique()
                raise InputError(
                    f"Follow-up has {description}, for {format_count(len(identifiers), 'patient')} "
                    f"({self.id!r} {format_values(identifiers, 3)}). Make each {self.start!r} "
                    f"equal to the previous {self.stop!r}, and no later than its own, or end "
                    "their follow-up before that interval."
                )


def _read_times(column: pd.Series) -> Floats:
    numbers, is_invalid = parse_numbers(column)
    if is_invalid.any():
        raise InputError(
            f"{column.name!r} must hold numbers, but has "
            f"{format_values(column[is_invalid].unique(), 3)}. For dates, first count the time "
            "from each patient's time 0, with the step for the time between two dates."
        )
    return numbers.to_numpy()


def _match_labels(column: pd.Series, labels: tuple[Label, ...]) -> Flags:
    """Return a mask of the rows that have one of `labels`. Raise InputError if there is none."""
    is_match = find_label_indices(column, labels) >= 0
    if not is_match.any():
        raise InputError(
            f"No row has {format_values(labels)} in {column.name!r}, which holds "
            f"{format_values(column.unique(), 6)}. Choose from those."
        )
    return is_match


def _find_first_rows(mask: Flags, first_rows: Integers, last_rows: Integers) -> Integers:
    """Return each patient's first row in `mask`, or their entry of `last_rows` if it is earlier."""
    rows = np.where(mask, np.arange(len(mask)), len(mask))
    return np.minimum(np.minimum.reduceat(rows, first_rows), last_rows)


def _differs_from_first(column: pd.Series, first_rows: Integers) -> bool:
    """Return whether any value of `column` differs from that in its row of `first_rows`."""
    codes = pd.factorize(column)[0]
    return bool(((codes >= 0) & (codes != codes[first_rows])).any())
