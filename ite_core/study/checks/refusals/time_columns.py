"""The columns of a cohort that could hold a time, read as numbers on a sample of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.outcomes.censored import TimeToEvent
from ite_core.study.blueprint import Cohort
from ite_core.tables.cells import normalise_label, parse_numbers
from ite_core.tables.kinds import tokenise_name
from ite_core.tables.preparing.dates import parse_dates
from ite_core.tables.preparing.step import DAYS_PER_UNIT

MAX_SAMPLE_ROWS = 5000
_MAX_ORIGINS = 4
_MAX_UNREADABLE_PROPORTION = 0.05
_SERIAL_DATE_RANGE = (5000, 60_000)  # day numbers of SAS, Stata, R and Excel
_DATE_PATTERN = r"\d[-/.]\d\d?[-/.]\d|[A-Za-z]{3}.*\d\d"
_DURATION_TOKENS = frozenset({"on", "duration", "stay", "los", "supply", "supplied", "covered"})
_ONSET_TOKENS = frozenset({"to", "until", "start", "started", "wait", "waiting", "entry"})


@dataclass(frozen=True)
class TimeColumn:
    """A column's sampled values. Dates are converted to the time since the date in `origin`."""

    name: str
    values: Floats
    origin: str | None = None

    @property
    def description(self) -> str:
        return repr(self.name) + (f" (counted from {self.origin!r})" if self.origin else "")

    @property
    def is_named_as_duration(self) -> bool:
        """Whether the name denotes a duration, such as days on a drug, rather than an onset."""
        tokens = tokenise_name(self.name)
        return bool(tokens & _DURATION_TOKENS) and not (tokens & _ONSET_TOKENS or self.origin)


class TimeColumns:
    """Lazily parsed candidates: every column but the arm, the results and the identifiers."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.rows = subsample_rows(np.arange(len(cohort)), MAX_SAMPLE_ROWS, seed=0)
        self.arm: Integers = cohort.arm[self.rows]

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.cohort.table.iloc[self.rows]

    @cached_property
    def parsed(self) -> list[tuple[str, Floats, bool]]:
        """Each column's name, its values, and whether they are dates."""
        setup = self.cohort.setup
        times = {
            normalise_label(outcome.time) for outcome in setup.outcomes.values() if outcome.time
        }
        # A declared entry may be the start of a start-stop row.
        times |= {normalise_label(setup.entry)} if setup.entry else set()
        excluded = {
            normalise_label(name)
            for name in [*setup.result_columns, setup.id, setup.cluster]
            if name
        } - times
        return [
            (str(name), *parse_times(cells))
            for name, cells in self.table.items()
            if normalise_label(name) not in excluded
        ]

    def iterate_candidates(self, measure: TimeToEvent | None = None) -> Iterator[TimeColumn]:
        """Yield the columns that are not in `vouched`, with dates in the unit of `measure`."""
        is_vouched = self.cohort.setup.is_vouched
        entry = self.cohort.setup.entry
        for name, values, is_date in self.parsed:
            if entry and normalise_label(name) == normalise_label(entry):
                continue
            if not is_date and not is_vouched(name) and np.isfinite(values).any():
                yield TimeColumn(name, values)
        dates = {
            name: values
            for name, values, is_date in self.parsed
            if is_date or _is_serial_date(values)
        }
        complete = [name for name, values in dates.items() if np.isfinite(values).mean() > 0.95]
        origins = sorted(complete, key=lambda name: np.nanmedian(dates[name]))[:_MAX_ORIGINS]
        intervals = [
            TimeColumn(name, days, origin)
            for origin in reversed(origins)
            for name, values in dates.items()
            if ((days := values - dates[origin]) < 0).sum() < 0.05 * (days > 0).sum()
        ]
        unit_lengths = self._infer_unit_lengths(measure, intervals) if measure else [1.0]
        for interval in intervals:
            if not is_vouched(interval.name):
                yield from (replace(interval, values=interval.values / n) for n in unit_lengths)

    def _infer_unit_lengths(self, measure: TimeToEvent, intervals: list[TimeColumn]) -> list[float]:
        """Return unit lengths in days: the declared one, else one that fits the time, else all."""
        if measure.unit in DAYS_PER_UNIT:
            return [DAYS_PER_UNIT[measure.unit]]
        time = measure.read_follow_up(self.table).time
        for length in DAYS_PER_UNIT.values():
            for interval in intervals:
                if np.isclose(interval.values, time * length, rtol=0.02, atol=1).mean() > 0.15:
                    return [length]
        return list(DAYS_PER_UNIT.values())


def parse_times(cells: pd.Series) -> tuple[Floats, bool]:
    """Return the cells as numbers or day numbers, and whether they are dates. Labels give NaN."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        return parse_dates(cells)[0], True
    if pd.api.types.is_numeric_dtype(cells):
        return parse_numbers(cells)[0].to_numpy(), False
    examples = cells.dropna().head(200)
    if examples.astype("str").str.contains(_DATE_PATTERN).mean() > 0.1:
        days = parse_dates(cells)[0]
        if np.isfinite(days).any():
            return days, True
    if parse_numbers(examples)[1].mean() <= _MAX_UNREADABLE_PROPORTION:
        return parse_numbers(cells)[0].to_numpy(), False
    return np.full(len(cells), np.nan), False


def _is_serial_date(values: Floats) -> bool:
    observed, (low, high) = values[np.isfinite(values)], _SERIAL_DATE_RANGE
    return bool(
        len(observed)
        and observed.min() >= low
        and observed.max() <= high
        and not (observed % 1).any()
    )
