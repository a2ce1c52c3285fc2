"""Visit totals under `rules_version` 1, frozen so that a stored study keeps its values.

Totals run to each patient's own last row, and a missed visit gets its conditional mean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers

_MIN_SCHEDULE_PATIENTS = 10
_VISIT_WINDOW = 0.3
_MAX_OUT_OF_WINDOW = 0.2
_MIN_DONORS = 30
_MAX_DONORS = 20_000
_GROUP_PENALTY = 2.0
_MAX_GROUP_LABELS = 8
_MAX_UNFOLLOWED_PROPORTION = 0.1
_MIN_ROWS_TO_INFER_UNCOLLECTED = 10


def compute_columns(
    patients: pd.DataFrame,
    patient: Integers,
    years: Floats,
    measures: dict[str, Floats],
    death: Floats,
    discount: float,
) -> dict[str, Floats]:
    """Return the totals and the baseline values, by column name."""
    has_value = ~np.isnan(list(measures.values())).all(axis=0)
    order = np.argsort(~has_value, kind="stable")
    is_duplicate = np.empty(len(order), dtype=bool)
    is_duplicate[order] = pd.DataFrame({"id": patient[order], "time": years[order]}).duplicated()
    visits = build_timelines(
        patient, np.where(is_duplicate | (years < 0), np.nan, years), len(patients)
    )
    groups, columns = build_group_indicators(patients), {}
    for name, values in measures.items():
        compute_total, total_name = (
            (compute_qalys, "qalys") if name == "utility" else (compute_total_cost, "total_cost")
        )
        columns[total_name], _ = compute_total(
            visits, visits.take_values(values), death, discount, groups
        )
        columns[f"baseline_{name}"] = visits.take_values(values)[visits.starts]
    return columns


@dataclass(frozen=True)
class TimelinesVersion1:
    """Sorted by patient and then time. Every patient has a visit at time 0."""

    patient: Integers
    years: Floats
    row: Integers  # in the table, or -1 for a visit that has none

    @cached_property
    def starts(self) -> Integers:
        """The index of each patient's first visit."""
        return np.flatnonzero(np.diff(self.patient, prepend=-1))

    @cached_property
    def rank(self) -> Integers:
        """The zero-based rank of each visit within its patient."""
        return np.arange(len(self.patient)) - self.starts[self.patient]

    def take_values(self, values: Floats) -> Floats:
        """Return the table column `values` in visit order, with NaN for added visits."""
        return np.append(values, np.nan)[self.row]

    def sum_by_patient(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` for each patient."""
        return np.add.reduceat(values, self.starts)


def build_timelines(patient: Integers, years: Floats, patient_count: int) -> TimelinesVersion1:
    """Sort the visits, skipping rows without a time and adding scheduled visits without a row."""
    row = np.flatnonzero(~np.isnan(years))
    without_baseline = np.setdiff1d(np.arange(patient_count), patient[years == 0])
    visits = _add_visits(
        TimelinesVersion1(patient[row], years[row], row),
        without_baseline,
        np.zeros(len(without_baseline)),
    )
    if (schedule := _find_schedule(visits)) is None:
        return visits
    attended = np.zeros((patient_count, len(schedule)), dtype=bool)
    attended[visits.patient, _find_nearest(schedule, visits.years)] = True
    attended[np.bincount(visits.patient) >= len(schedule)] = True
    absent, slot = np.nonzero(~attended)
    return _add_visits(visits, absent, schedule[slot]) if len(absent) else visits


def _add_visits(visits: TimelinesVersion1, patient: Integers, years: Floats) -> TimelinesVersion1:
    row = np.append(visits.row, np.full(len(patient), -1))
    patient, years = np.append(visits.patient, patient), np.append(visits.years, years)
    order = np.lexsort((years, patient))
    return TimelinesVersion1(patient[order], years[order], row[order])


def _find_schedule(visits: TimelinesVersion1) -> Floats | None:
    """Return the median time of each visit, or None unless nearly all visits are near one."""
    counts = np.bincount(visits.patient)
    common_counts = np.flatnonzero(
        np.bincount(counts) >= max(_MIN_SCHEDULE_PATIENTS, len(counts) / 10)
    )
    for length in common_counts[common_counts > 1][::-1]:
        complete = visits.years[counts[visits.patient] == length]
        schedule = np.median(complete.reshape(-1, length), axis=0)
        slot = _find_nearest(schedule, visits.years)
        gaps = np.diff(schedule)[slot - 1]
        is_out_of_window = (np.abs(visits.years - schedule[slot]) > _VISIT_WINDOW * gaps)[
            visits.years > 0
        ]
        if is_out_of_window.mean() <= _MAX_OUT_OF_WINDOW:
            return schedule
    return None


def _find_nearest(schedule: Floats, years: Floats) -> Integers:
    return np.searchsorted((schedule[:-1] + schedule[1:]) / 2, years)


def compute_qalys(
    visits: TimelinesVersion1, utility: Floats, death: Floats, discount: float, groups: Flags
) -> tuple[Floats, Flags]:
    """Return the area under each patient's utility (trapezium rule), and the imputed visits.

        sum over visits of (t_k - t_{k-1}) (v_k + v_{k-1}) / 2,  where v = u / (1 + r)^t

    The line between two visits is taken to be straight. It falls to zero at a death within the
    study's time, and stays there. With no second point there is no area, and the result is NaN.
    """
    is_dead = death <= visits.years.max()
    is_alive = ~(visits.years >= death[visits.patient]) | (visits.rank == 0)
    values = impute_visits(visits, utility, is_alive, groups)
    discounted = values / (1 + discount) ** visits.years
    slices = np.diff(visits.years, prepend=0) * (discounted + np.roll(discounted, 1)) / 2
    area = visits.sum_by_patient(np.where(is_alive & (visits.rank > 0), slices, 0))
    last = visits.starts + visits.sum_by_patient(is_alive) - 1
    area += np.where(is_dead, (death - visits.years[last]) * discounted[last] / 2, 0)
    return np.where(is_dead | (last > visits.starts), area, np.nan), np.isnan(utility) & ~np.isnan(
        values
    )


def compute_total_cost(
    visits: TimelinesVersion1, cost: Floats, death: Floats, discount: float, groups: Flags
) -> tuple[Floats, Flags]:
    """Return the sum of c / (1 + r)^t over the visits after baseline, and the imputed visits.

    A visit's cost is that of the time since the one before, so one that is recorded after a death
    counts. A blank there is zero, as it is at a visit where no one's cost was collected.
    """
    is_observed, is_follow_up = ~np.isnan(cost), visits.rank > 0
    due_counts, observed_counts = (
        np.bincount(visits.rank),
        np.bincount(visits.rank, is_observed),
    )
    is_collected = (observed_counts > 0) | (due_counts < _MIN_ROWS_TO_INFER_UNCOLLECTED)
    is_due = is_collected[visits.rank] & ~(visits.years >= death[visits.patient])
    values = np.where(is_observed, cost, impute_visits(visits, cost, is_due, groups))
    discounted = np.where(
        is_follow_up & (is_due | is_observed), values / (1 + discount) ** visits.years, 0
    )
    is_followed = (visits.sum_by_patient(is_follow_up & is_collected[visits.rank]) > 0) | (
        death <= visits.years.max()
    )
    return np.where(
        is_followed, visits.sum_by_patient(discounted), np.nan
    ), is_follow_up & ~is_observed & ~np.isnan(values)


def impute_visits(
    visits: TimelinesVersion1, values: Floats, is_due: Flags, groups: Flags
) -> Floats:
    """Impute conditional means by sequential regression, visit by visit (Buck 1960):

        y = g + b'(1, before, after, mean of the earlier values, groups)

    g is the line between the patient's values before and after, or the one of them that there is.
    b is fitted to y - g among that visit's attendees, and is zero if they are few. `groups` has
    indicators by patient, including the arm, so no arm is imputed from another's trajectory.
    Means are unbiased if these terms explain who missed the visit. An imputed value is treated as
    observed, so intervals are too narrow where many are.

    Patients with no follow-up value have only their groups as predictors. If they are many they
    stay blank, and the study's missingness model accounts for them and for their uncertainty.
    """
    is_observed = is_due & ~np.isnan(values)
    values = np.where(is_observed, values, np.nan)
    is_follow_up = is_due & (visits.rank > 0)
    is_unfollowed = (visits.sum_by_patient(is_observed & is_follow_up) == 0) & (
        visits.sum_by_patient(is_follow_up) > 0
    )
    if is_unfollowed.mean() > _MAX_UNFOLLOWED_PROPORTION:
        is_due = is_due & ~is_unfollowed[visits.patient]
    is_missed = is_due & ~is_observed
    if not is_missed.any() or not is_observed.any():
        return values
    next_indices, extremes = (
        _find_next_observed(visits, is_observed),
        (np.nanmin(values), np.nanmax(values)),
    )
    # Running values by patient: the last visit that has a value, and the values' sum and count.
    latest, sums, counts = np.full(len(visits.starts), -1), *np.zeros((2, len(visits.starts)))
    order = np.argsort(visits.rank, kind="stable")
    for rows in np.split(order, np.bincount(visits.rank).cumsum()[:-1]):
        row_patients = visits.patient[rows]
        before, after = latest[row_patients], next_indices[rows]
        for neighbour_indices in map(np.column_stack, ([before, after], [before], [after])):
            is_usable = (neighbour_indices >= 0).all(axis=1)
            if len(
                recipients := np.flatnonzero(is_usable & is_missed[rows] & np.isnan(values[rows]))
            ):
                donors = np.flatnonzero(is_usable & is_observed[rows])
                sample = np.append(recipients, donors[:: len(donors) // _MAX_DONORS + 1])
                sample_patients = row_patients[sample]
                history = np.column_stack(
                    [
                        sums[sample_patients] / counts[sample_patients].clip(1),
                        1.0 * groups[sample_patients],
                    ]
                )
                predictions = _predict_visits(
                    visits, values, rows[sample], neighbour_indices[sample], history
                )
                values[rows[recipients]] = predictions[: len(recipients)].clip(*extremes)
        completed_rows = rows[~np.isnan(values[rows])]
        latest[visits.patient[completed_rows]] = completed_rows
        sums[visits.patient[completed_rows]] += values[completed_rows]
        counts[visits.patient[completed_rows]] += 1
    return values


def _find_next_observed(visits: TimelinesVersion1, is_observed: Flags) -> Integers:
    """Return the index of the patient's next observed visit, or -1, for each visit."""
    candidates = np.append(np.flatnonzero(is_observed), -1)
    next_indices = candidates[is_observed.cumsum()]
    return np.where(visits.patient[next_indices] == visits.patient, next_indices, -1)


def _predict_visits(
    visits: TimelinesVersion1,
    values: Floats,
    rows: Integers,
    neighbour_indices: Integers,
    history: Floats,
) -> Floats:
    """Predict each of `rows` from the same patient's one or two visits in `neighbour_indices`."""
    neighbours, is_donor = values[neighbour_indices], ~np.isnan(values[rows])
    weights = 1 / np.abs(visits.years[neighbour_indices] - visits.years[rows, None])
    interpolated = (weights * neighbours).sum(axis=1) / weights.sum(axis=1)
    if is_donor.sum() < _MIN_DONORS:
        return interpolated
    terms = np.column_stack([np.ones(len(rows)), neighbours, history])
    penalty = (
        np.sqrt(_GROUP_PENALTY) * np.eye(terms.shape[1])[2 + neighbour_indices.shape[1] :]
    )  # of the groups
    residuals = np.append((values[rows] - interpolated)[is_donor], np.zeros(len(penalty)))
    return (
        interpolated + terms @ np.linalg.lstsq(np.vstack([terms[is_donor], penalty]), residuals)[0]
    )


def build_group_indicators(patients: pd.DataFrame) -> Flags:
    """Return indicators for the columns with few labels. The arm is one, but is not known here."""
    codes = (pd.factorize(column)[0] for _, column in patients.items())
    categorical = (code for code in codes if 0 < code.max() < _MAX_GROUP_LABELS)
    indicators = [code == label for code in categorical for label in range(code.max() + 1)]
    return np.array(indicators, dtype=bool).reshape(-1, len(patients)).T
