"""Each patient's visits in order of time, placed on the study's schedule."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.tables.preparing.step import DAYS_PER_UNIT

# These thresholds are judgements, not fitted values.
# A schedule needs this many patients with every visit, who must also be a tenth of all.
MIN_SCHEDULE_PATIENTS = 10
_VISIT_WINDOW = 0.3  # of the gap before a scheduled visit
_MAX_OUT_OF_WINDOW = 0.2  # of all follow-up visits
_MIN_ATTENDANCE = 0.6  # at a scheduled visit, among the patients followed up to it
_HORIZON_WINDOW = 0.1  # of the horizon
_MIN_HORIZON_PROPORTION = 0.25  # of the patients, whose last visit is within that window
_MAX_HORIZON_ROUNDING = 0.02
_MAX_BASELINE_YEARS = 30 / DAYS_PER_UNIT["years"]
_BASELINE_WINDOW = 0.25  # of the usual time of the first follow-up visit
_MAX_GRID_INTERVALS = 12


@dataclass(frozen=True)
class Timelines:
    """Visits sorted by patient and then time. The first four arrays have an entry for each."""

    patient: Integers
    years: Floats
    row: Integers  # in the table
    slot: Integers  # the index in `grid` that the visit stands for, or -1 for an extra visit
    grid: Floats  # the schedule or, without one, evenly spaced times up to the horizon
    has_schedule: bool
    horizon: float
    patient_count: int

    @cached_property
    def window(self) -> float:
        """A visit within this many years of the horizon counts as one at the horizon."""
        index = np.searchsorted(self.grid, self.horizon * (1 - 1e-9)).clip(1, len(self.grid) - 1)
        gap = self.grid[index] - self.grid[index - 1]
        return min(_HORIZON_WINDOW * self.horizon, _VISIT_WINDOW * gap)

    def to_matrix(self, values: Floats) -> Floats:
        """Return the visits' `values` with shape (n_patients, n_slots), NaN without a visit."""
        matrix, has_slot = np.full((self.patient_count, len(self.grid)), np.nan), self.slot >= 0
        matrix[self.patient[has_slot], self.slot[has_slot]] = values[has_slot]
        return matrix

    def get_last_years(self, is_selected: Flags) -> Floats:
        """Return the time of each patient's last selected visit, or 0."""
        return _get_last_years(
            self.patient[is_selected], self.years[is_selected], self.patient_count
        )


def align_baselines(patient: Integers, years: Floats, has_value: Flags) -> Floats:
    """Return `years`, with 0 for each patient's nearest visit within the baseline window."""
    rows = np.flatnonzero(has_value & ~np.isnan(years))
    rows = rows[np.lexsort((np.abs(years[rows]), patient[rows]))]
    rank = pd.Series(rows).groupby(patient[rows]).cumcount().to_numpy()
    window, follow_up = _MAX_BASELINE_YEARS, years[rows[rank == 1]]
    if (follow_up > 0).any():
        window = min(window, _BASELINE_WINDOW * np.median(follow_up[follow_up > 0]))
    nearest, aligned = rows[rank == 0], years.copy()
    aligned[nearest[np.abs(years[nearest]) <= window]] = 0
    return aligned


def find_usual_last_visit(patient: Integers, years: Floats, death: Floats) -> float:
    """Return the latest time near which a quarter of the survivors have their last visit.

    Without such a time it is the median last visit. It is rounded to whole months, weeks or days
    where visit times vary around it, so that it does not move with one patient's time.
    """
    is_timed = ~np.isnan(years)
    last_years = _get_last_years(patient[is_timed], years[is_timed], len(death))
    is_survivor = (last_years > 0) & ~(death <= last_years.max())
    if not is_survivor.any():
        return float(np.fmax.reduce([last_years.max(), *death]))
    last_years = np.sort(last_years[is_survivor])

    def get_bounds(centre: Floats) -> tuple[Integers, Integers]:
        low, high = centre * (1 - _HORIZON_WINDOW), centre * (1 + _HORIZON_WINDOW)
        return np.searchsorted(last_years, low), np.searchsorted(last_years, high, side="right")

    start, stop = get_bounds(last_years)
    centres = last_years[stop - start >= max(2, _MIN_HORIZON_PROPORTION * len(last_years))]
    typical_time = centres[-1] if len(centres) else last_years[(len(last_years) - 1) // 2]
    for _ in range(5):  # mean shift with medians, from the edge of the cluster to its centre
        cluster = last_years[slice(*get_bounds(typical_time))]
        typical_time = cluster[(len(cluster) - 1) // 2]
    if (cluster == typical_time).mean() > 0.5:
        return float(typical_time)
    periods = (
        np.array([DAYS_PER_UNIT[unit] for unit in ("months", "weeks", "days")])
        / DAYS_PER_UNIT["years"]
    )
    rounded = np.append(np.round(typical_time / periods) * periods, typical_time)
    return float(rounded[np.abs(rounded / typical_time - 1) <= _MAX_HORIZON_ROUNDING][0])


def build_timelines(
    patient: Integers, years: Floats, patient_count: int, horizon: float
) -> Timelines:
    """Sort the rows that have a time, find their schedule, and assign each row to a slot."""
    row = np.flatnonzero(~np.isnan(years))
    row = row[np.lexsort((years[row], patient[row]))]
    patient, years = patient[row], years[row]
    is_follow_up = years > 0
    last_years = _get_last_years(patient, years, patient_count)
    schedule = _find_schedule(patient[is_follow_up], years[is_follow_up], last_years)
    grid: Floats
    if schedule is None or schedule[-1] < horizon * (1 - _HORIZON_WINDOW):
        is_included = is_follow_up & (years <= horizon * (1 + _HORIZON_WINDOW))
        counts = np.bincount(patient[is_included], minlength=patient_count)
        interval_count = int(np.clip(np.quantile(counts, 0.75), 1, _MAX_GRID_INTERVALS))
        grid, has_schedule = np.linspace(0, horizon, interval_count + 1), False
    else:
        grid, has_schedule = schedule, True
    slot = _assign_slots(patient, years, last_years, grid, has_schedule)
    return Timelines(patient, years, row, slot, grid, has_schedule, horizon, patient_count)


def _assign_slots(
    patient: Integers, years: Floats, last_years: Floats, grid: Floats, has_schedule: bool
) -> Integers:
    slot = _find_nearest(grid, years)
    windows = np.minimum(_VISIT_WINDOW * np.diff(grid, prepend=0), _HORIZON_WINDOW * grid)
    # An early last visit does not stand for a later one, which the patient missed.
    is_early_last = (years == last_years[patient]) & (years < (grid - windows)[slot])
    slot = np.where(is_early_last, -1 if has_schedule else slot - 1, slot)
    if has_schedule:
        # A patient with every visit has them in the schedule's order, whatever their times.
        rank = pd.Series(years > 0).groupby(patient).cumsum().to_numpy()
        has_every_visit = np.bincount(patient, years > 0, len(last_years)) == len(grid) - 1
        is_ordinal = (has_every_visit & (last_years >= grid[-1] - windows[-1]))[patient]
        slot = np.where(is_ordinal, rank, slot)
    slot[(slot == 0) & (years > 0)] = -1
    distance = np.where(is_early_last, 0, np.abs(years - grid[slot]))
    order = np.argsort(distance, kind="stable")
    slot[order[pd.Index((patient * (len(grid) + 1) + slot)[order]).duplicated()]] = -1
    return slot


def _find_schedule(patient: Integers, years: Floats, last_years: Floats) -> Floats | None:
    """Return 0 and the median visit times, or None unless nearly all visits are near them."""
    counts = np.bincount(patient, minlength=len(last_years))
    is_common = np.bincount(counts) >= max(MIN_SCHEDULE_PATIENTS, len(last_years) / 10)
    for count in np.flatnonzero(is_common[1:])[::-1] + 1:
        complete = years[counts[patient] == count].reshape(-1, count)
        schedule = np.append(0, np.median(complete, axis=0))
        slot = _find_nearest(schedule, years)
        windows = _VISIT_WINDOW * np.diff(schedule, prepend=0)
        is_in_window = np.abs(years - schedule[slot]) <= windows[slot]
        # Visits that only some patients have are extra ones, which the others did not miss.
        attended = np.bincount(slot[is_in_window], minlength=count + 1)
        followed = len(last_years) - np.searchsorted(np.sort(last_years), schedule - windows)
        is_attended = (attended >= _MIN_ATTENDANCE * followed)[1:]
        if is_attended.all() and (~is_in_window).mean() <= _MAX_OUT_OF_WINDOW:
            return schedule
    return None


def _find_nearest(grid: Floats, years: Floats) -> Integers:
    return np.searchsorted((grid[:-1] + grid[1:]) / 2, years)


def _get_last_years(patient: Integers, years: Floats, patient_count: int) -> Floats:
    last_years = np.zeros(patient_count)
    np.maximum.at(last_years, patient, years)
    return last_years
