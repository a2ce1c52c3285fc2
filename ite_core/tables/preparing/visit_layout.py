"""Parsing and validation of the visits in a long or wide table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.tables.cells import (
    check_unambiguous,
    is_blank,
    normalise_label,
)
from ite_core.tables.headers import find_columns, has_column
from ite_core.tables.preparing.bands import parse_numeric_cells
from ite_core.tables.preparing.dates import TimeUnit
from ite_core.tables.preparing.patient_columns import get_patient_columns
from ite_core.tables.preparing.step import (
    StepOutput,
    as_tuple,
    factorise_identifiers,
    get_days_per_unit,
    with_columns,
)
from ite_core.tables.preparing.timelines import (
    align_baselines,
)

# Maps columns and each row's patient index to one value per patient; None marks a varying column.
type ColumnReducer = Callable[[pd.DataFrame, Integers], Mapping[Any, pd.Series | None]]


@dataclass(frozen=True)
class VisitLayout:
    """The columns in which a table holds its visits. The fields are as for `from_visits`."""

    id: str
    time: str | tuple[float | str, ...]
    measures: dict[str, tuple[str | None, ...]]  # the columns of "utility" and of "cost"
    death: str | None
    unit: TimeUnit

    @property
    def visit_columns(self) -> list[str]:
        entries = sum(self.measures.values(), as_tuple(self.time))
        return [entry for entry in entries if isinstance(entry, str)]

    def stack_visits(self, table: pd.DataFrame) -> VisitRows:
        patient, keys = factorise_identifiers(*find_columns(table, [self.id]))
        if (is_missing := patient < 0).any():
            raise InputError(
                f"{self.id!r} is blank in {format_count(is_missing.sum(), 'row')}. Fill it in."
            )
        return VisitRows(
            keys,
            np.tile(patient, len(as_tuple(self.time))),
            self.to_years(_concatenate_entries(table, as_tuple(self.time))),
            {name: _concatenate_entries(table, entries) for name, entries in self.measures.items()},
        )

    def collapse_to_patients(
        self, table: pd.DataFrame, rows: VisitRows, reserved_names: Sequence[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        """Return a row for each patient with the constant columns, and the other columns' names."""
        years = align_baselines(rows.patient, rows.years, rows.has_value)[: len(table)]
        return self.select_constant_columns(
            table,
            rows,
            reserved_names,
            lambda columns, patient: get_patient_columns(columns, patient, ~(years > 0)),
        )

    def select_constant_columns(
        self,
        table: pd.DataFrame,
        rows: VisitRows,
        reserved_names: Sequence[str],
        reduce_columns: ColumnReducer,
    ) -> tuple[pd.DataFrame, list[str]]:
        """As `collapse_to_patients`, with `reduce_columns` deciding which columns are constant."""
        (ids,), patient = find_columns(table, [self.id]), rows.patient[: len(table)]
        other_columns = table.drop(
            columns=[column.name for column in find_columns(table, self.visit_columns)]
        )
        _, first_rows = np.unique(patient, return_index=True)
        patient_columns = dict(reduce_columns(other_columns, patient))
        patient_columns[ids.name] = ids.iloc[first_rows]
        constant = {
            name: patient_columns[name]
            for name in other_columns
            if patient_columns.get(name) is not None
        }
        if duplicate_names := [
            name for name in constant if normalise_label(name) in reserved_names
        ]:
            raise InputError(f"The table already has {format_values(duplicate_names)}. Rename it.")
        varying = [str(name) for name in other_columns if name not in constant]
        return with_columns(table.iloc[first_rows, :0], constant), varying

    def validate_years(self, rows: VisitRows, patients: pd.DataFrame) -> Floats:
        """Return each row's time, with baselines at 0 and NaN for a row that is no visit."""

        def raise_if_any(is_invalid: Flags, problem: str) -> None:
            if is_invalid.any():
                ids = find_columns(patients, [self.id])[0].iloc[np.unique(rows.patient[is_invalid])]
                verb = "has" if len(ids) == 1 else "have"
                raise InputError(
                    f"{format_count(len(ids), 'patient')} ({format_values(ids, 3)}) {verb} "
                    f"{problem}"
                )

        has_value = rows.has_value
        years = align_baselines(rows.patient, rows.years, has_value)
        raise_if_any(has_value & np.isnan(years), "a visit with values but no time. Give it one.")
        raise_if_any(
            has_value & (years < 0),
            "a visit before baseline, which is time 0. Correct its time, or keep only later rows.",
        )
        if not (years == 0).any():
            raise InputError(
                f"No visit is at time 0. Give times in {self.unit} since baseline; if they are "
                "visits' numbers or names, merge those labels into a new column of times first."
            )
        is_duplicate = _find_duplicates(rows.patient, years, has_value)
        raise_if_any(
            is_duplicate & has_value, "two visits at one time. Keep one row for each visit."
        )
        return np.where(is_duplicate | (years < 0), np.nan, years)

    def extract_baselines(self, table: pd.DataFrame) -> StepOutput:
        """Add each measure's baseline column, and exclude the rows of later visits."""
        baseline_entries = {
            f"baseline_{name}": entries[0] for name, entries in self.measures.items()
        }
        baselines = {
            name: find_columns(table, [entry])[0]
            for name, entry in baseline_entries.items()
            if entry and has_column(table, entry)
        }
        if not isinstance(self.time, str) or not has_column(table, self.time) or not len(table):
            return StepOutput(with_columns(table, baselines))
        patient = np.full(len(table), -1)
        if has_column(table, self.id):
            patient, _ = factorise_identifiers(*find_columns(table, [self.id]))
        patient = np.where(patient < 0, patient.max() + np.cumsum(patient < 0), patient)
        is_blank_by_measure = [is_blank(column).to_numpy() for column in baselines.values()]
        has_value = ~np.all(is_blank_by_measure or [np.zeros(len(table), dtype=bool)], axis=0)
        years = self.to_years(parse_numeric_cells(*find_columns(table, [self.time]))[0])
        years = align_baselines(patient, years, has_value)
        is_baseline = (years == 0) & (has_value | ~_find_duplicates(patient, years, has_value))
        other_columns = table.loc[
            :,
            [
                normalise_label(name) not in map(normalise_label, self.visit_columns)
                for name in table
            ],
        ]
        constant = get_patient_columns(other_columns, patient, ~(years > 0))
        filled = {name: column.iloc[patient] for name, column in constant.items()}
        return StepOutput(with_columns(table, filled | baselines), is_excluded=~is_baseline)

    def read_death(self, patients: pd.DataFrame) -> Floats:
        if self.death is None:
            return np.full(len(patients), np.nan)
        if not has_column(patients, self.death):
            raise InputError(f"{self.death!r} differs between a patient's visits. Give one time.")
        times = _concatenate_entries(patients, [self.death])
        if (times < 0).any():
            raise InputError(f"{self.death!r} has a death before baseline. Correct it.")
        if np.isin(times, (0, 1)).all():
            raise InputError(f"{self.death!r} must hold the time of death, blank for the living.")
        return self.to_years(times)

    def to_years[T: (float, Floats)](self, times: T) -> T:
        return times / (get_days_per_unit("years") / get_days_per_unit(self.unit))


@dataclass(frozen=True)
class VisitRows:
    """The table in long format. Arrays have an entry for each visit."""

    identifiers: pd.Index  # of each patient, normalised
    patient: Integers
    years: Floats
    measures: dict[str, Floats]

    @property
    def has_value(self) -> Flags:
        return ~np.isnan(list(self.measures.values())).all(axis=0)


def _concatenate_entries(table: pd.DataFrame, entries: Sequence[str | float | None]) -> Floats:
    """Concatenate each entry's values: a column's cells, a repeated number, or NaN for None."""
    return np.concatenate(
        [
            _parse_amounts(*find_columns(table, [entry]))
            if isinstance(entry, str)
            else np.full(len(table), entry, dtype=float)
            for entry in entries
        ]
    )


def _parse_amounts(column: pd.Series) -> Floats:
    check_unambiguous(column)
    values, invalid_cells = parse_numeric_cells(column)
    invalid_cells.raise_if_any()
    return values


def _find_duplicates(patient: Integers, years: Floats, has_value: Flags) -> Flags:
    """Mark all but one row for each patient and time, preferring a row that has a value."""
    order, is_duplicate = np.argsort(~has_value, kind="stable"), np.empty(len(years), dtype=bool)
    is_duplicate[order] = pd.DataFrame({"id": patient[order], "time": years[order]}).duplicated()
    return is_duplicate
