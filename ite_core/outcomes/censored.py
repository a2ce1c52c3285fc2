"""Measures subject to censoring: a time to an event, and a cost that accrues until death."""

from dataclasses import field

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.outcomes.measures import read_numbers
from ite_core.outcomes.spec import RISK, TIME
from ite_core.outcomes.survival.follow_up import (
    CENSORED,
    COMPETING,
    EVENT,
    FollowUp,
    make_time_grid,
)
from ite_core.storage.records import record
from ite_core.tables.cells import Label, encode_labels
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.step import DAYS_PER_UNIT

UNITS_PER_YEAR = {unit: DAYS_PER_UNIT["years"] / days for unit, days in DAYS_PER_UNIT.items()}


@record("time-to-event")
class TimeToEvent:
    """The risk of an event by the horizon, or the restricted mean time free of it.

    After a competing event it can no longer happen, so the risk is its cumulative incidence, and
    the time is the horizon less the time lost to that cause (Andersen 2013).
    """

    column: str  # the status column, which gives each patient's cause of exit
    time: str
    horizon: float
    kind: str  # one of MEASURES
    events: tuple[Label, ...]
    competing: tuple[Label, ...]
    # Not compared, because a model omits its study's rare labels and has the same measure.
    censored: tuple[Label, ...] = field(compare=False)
    unit: str = ""  # of the time
    discount: float = 0.0  # annual rate, for life years
    entry: str | None = None  # the column of entry times, on the clock of `time`

    def read_follow_up(self, table: pd.DataFrame) -> FollowUp:
        status, column = find_columns(table, [self.column, self.time])
        time = read_numbers(column)
        if (time < 0).any():
            raise InputError(
                f"{self.time!r} is negative in {(time < 0).sum():,} rows. Give the time from the "
                "start of treatment, or blank the unknowns."
            )
        groups = {EVENT: self.events, COMPETING: self.competing, CENSORED: self.censored}
        labels = [label for group in groups.values() for label in group]
        label_indices, invalid = encode_labels(status, labels)
        if invalid.any():
            raise InputError(
                f"{self.column!r} has {format_values(status[invalid].unique(), 4)}, where the "
                f"study had {format_values(labels)}. Recode those cells, or blank the unknowns."
            )
        causes = np.array([cause for cause, group in groups.items() for _ in group])
        is_known = ~np.isnan(label_indices + time)
        cause = np.where(is_known, causes[np.nan_to_num(label_indices).astype(int)], CENSORED)
        time = np.where(is_known, time, np.nan)
        entry = self._read_entry(table, time)
        if entry is not None:
            # An event at the time of entry was never at risk of being observed.
            cause[(entry > 0) & (entry == time)] = CENSORED
        return FollowUp(time, cause, entry)

    def _read_entry(self, table: pd.DataFrame, time: Floats) -> Floats | None:
        """Return the validated entry times, or None if they are undeclared or all 0."""
        if self.entry is None:
            return None
        entry = read_numbers(*find_columns(table, [self.entry]))
        for is_invalid, problem in (
            (np.isnan(entry), "is blank"),
            (entry < 0, "is negative"),
            (entry > time, f"is later than {self.time!r}"),
        ):
            if is_invalid.any():
                raise InputError(
                    f"The entry time {self.entry!r} {problem} in "
                    f"{format_count(is_invalid.sum(), 'row')}. Give the time at which observation "
                    f"began, in the unit and from the time 0 of {self.time!r}, with 0 for a "
                    "patient who was observed from the start. Correct or remove those rows."
                )
        return entry if entry.any() else None

    def read_values(self, table: pd.DataFrame) -> Floats:
        follow_up = self.read_follow_up(table)
        values = self.compute_payoff(np.where(follow_up.cause == EVENT, follow_up.time, np.inf))
        return np.where(follow_up.is_complete(self.horizon), values, np.nan)

    def compute_payoff(self, times: Floats) -> Floats:
        """Return the target's value for an event at each of `times`; infinity means no event."""
        if self.kind == RISK:
            return (times <= self.horizon).astype(float)
        restricted_times = times.clip(max=self.horizon)
        if self.kind == TIME:
            return restricted_times
        years, rate = restricted_times / UNITS_PER_YEAR[self.unit], np.log1p(self.discount)
        return -np.expm1(-rate * years) / rate if rate else years

    @property
    def payoffs(self) -> Floats:
        """The target's value for an event at each grid step's midpoint, then for no event."""
        edges = make_time_grid(self.horizon)
        return self.compute_payoff(np.r_[0, (edges[1:] + edges[:-1]) / 2, np.inf])

    @property
    def display_unit(self) -> tuple[str, float]:
        """The unit in which the horizon is displayed, and its length in the time column's unit."""
        years = self.horizon / UNITS_PER_YEAR.get(self.unit, np.inf)
        if years > 1.5 and abs(years - round(years)) < 0.01:
            return "years", self.horizon / round(years)
        return self.unit, 1.0

    def format_time(self, time: float) -> str:
        """Return `time` as display text, such as "5 years" for 1,826 days."""
        unit, length = self.display_unit
        amount = f"{float(f'{time / length:.4g}'):,g}"
        if not unit:
            return f"{self.time} = {amount}"
        return f"{amount} {unit.removesuffix('s') if amount == '1' else unit}"


@record("accrued")
class AccruedCost:
    """A cost that accrues until death or the horizon, and is missing for censored patients."""

    column: str
    until: TimeToEvent

    def read_values(self, table: pd.DataFrame) -> Floats:
        is_complete = self.until.read_follow_up(table).is_complete(self.until.horizon)
        return np.where(is_complete, read_numbers(*find_columns(table, [self.column])), np.nan)
