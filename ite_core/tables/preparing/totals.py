"""QALYs and total cost up to the horizon, from each patient's visits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.tables.preparing.timelines import MIN_SCHEDULE_PATIENTS, Timelines
from ite_core.tables.preparing.visit_imputation import add_balanced_residuals, impute_visits

_MIN_COLLECTED_PROPORTION = (
    0.1  # of a scheduled visit's rows, to show that costs were collected at it
)
# Significant digits. Regressions and powers differ in their last bits between BLAS builds and
# processors, which would change `Study.digest` between machines.
_TOTAL_DIGITS, _IMPUTED_DIGITS = 10, 5


@dataclass(frozen=True)
class Totals:
    values: Floats  # by patient, NaN where follow-up cannot be completed to the horizon
    is_imputed: Flags


@dataclass(frozen=True)
class FollowUp:
    """The inputs that QALYs and costs share. Arrays have an entry for each patient."""

    visits: Timelines
    death: Floats  # NaN for the living
    discount: float
    groups: Flags
    draws: Floats  # from `draw_normals`

    @cached_property
    def is_dead_by_horizon(self) -> Flags:
        return self.death <= self.visits.horizon

    @cached_property
    def slot_years(self) -> Floats:
        """(n_patients, n_slots): the time of the patient's row, or else the grid's."""
        years = self.visits.to_matrix(self.visits.years)
        return np.where(np.isnan(years) | (not self.visits.has_schedule), self.visits.grid, years)

    def find_due_slots(self, last_years: Floats) -> Flags:
        """Return the slots that need a value, given each patient's last observed time."""
        visits, years = self.visits, self.slot_years
        # A patient with no follow-up value is left to the study's model, which has the covariates.
        is_due = ~(years >= self.death[:, None]) & (last_years > 0)[:, None]
        if not visits.has_schedule:
            is_recent_death = self.is_dead_by_horizon & (
                self.death - last_years <= 2 * visits.grid[1]
            )
            is_final = is_recent_death | (last_years >= visits.horizon - visits.window)
            is_due &= ~is_final[:, None] | (years <= last_years[:, None])
        return is_due


@dataclass(frozen=True)
class _Points:
    """Values sorted by patient and then time."""

    patient: Integers
    years: Floats
    values: Floats

    @cached_property
    def is_first(self) -> Flags:
        return np.diff(self.patient, prepend=-1) != 0

    @cached_property
    def previous_years(self) -> Floats:
        return np.where(self.is_first, 0, np.roll(self.years, 1))

    def interpolate(self, patient: Integers, years: Floats) -> Floats:
        """Interpolate linearly within each patient's points, returning NaN outside them."""
        if not len(self.years):
            return np.full(len(years), np.nan)
        span = max(self.years.max(), years.max(initial=0)) + 1
        positions, queries = self.patient * span + self.years, patient * span + years
        padded_patients = np.append(self.patient, -1)
        is_inside = (padded_patients[np.searchsorted(positions, queries)] == patient) & (
            padded_patients[np.searchsorted(positions, queries, side="right") - 1] == patient
        )
        return np.where(is_inside, np.interp(queries, positions, self.values), np.nan)


def compute_qalys(follow_up: FollowUp, utility: Floats) -> Totals:
    """Return the area under each patient's discounted utility, by the trapezium rule.

    The line between two visits is straight, and is cut at the horizon. It falls to zero at a death
    before the horizon. `utility` has an entry for each visit.
    """
    visits, death = follow_up.visits, follow_up.death
    is_alive = ~(visits.years >= death[visits.patient]) | (visits.years == 0)
    utility = np.where(is_alive, utility, np.nan)
    last_years = visits.get_last_years(~np.isnan(utility))
    observed, is_due = visits.to_matrix(utility), follow_up.find_due_slots(last_years)
    is_gap = is_due & np.isnan(observed)
    if not visits.has_schedule:
        is_gap &= follow_up.slot_years > last_years[:, None]

    def compute_weights(points: _Points) -> Floats:
        start, patient = points.previous_years, points.patient
        length = (np.minimum(points.years, visits.horizon) - start).clip(0)
        end_weight = np.where(points.is_first, 1, length / (points.years - start).clip(1e-12) / 2)
        weights = length * end_weight + np.roll(length * (1 - end_weight), -1)
        tail = np.where(
            follow_up.is_dead_by_horizon[patient],
            (death[patient] - points.years) / 2,
            visits.horizon - points.years,
        )
        weights += np.roll(points.is_first, -1) * tail.clip(0)
        return weights / (1 + follow_up.discount) ** points.years

    totals, last_point_years = _sum_points(
        follow_up, utility, observed, is_due, 1.0 * is_gap, compute_weights, follow_up.draws[:, 0]
    )
    is_complete = (last_point_years >= visits.horizon - visits.window) | (
        follow_up.is_dead_by_horizon & (last_point_years >= 0)
    )
    is_complete &= ~_is_lost_before_death(follow_up, last_years)
    is_blank = is_alive & np.isnan(utility) & (visits.years < last_years[visits.patient])
    return _finalise_totals(follow_up, totals, is_complete, is_blank & (visits.years > 0))


def compute_total_cost(follow_up: FollowUp, cost: Floats) -> Totals:
    """Return the sum of each patient's discounted costs after baseline.

    A visit's cost is that of the time since the previous one. So it counts pro rata if that time
    spans the horizon, and in full if it is recorded after a death before the horizon.
    """
    visits, death = follow_up.visits, follow_up.death
    is_observed = ~np.isnan(cost)
    last_years = visits.get_last_years(is_observed)
    is_collected = _find_collected_slots(visits, is_observed)
    is_due = follow_up.find_due_slots(last_years) & is_collected
    if visits.has_schedule:
        observed, covered = _tabulate_scheduled_costs(visits, cost, is_collected)
    else:
        cost = _interpolate_blank_costs(visits, cost, death)
        observed, covered = _tabulate_unscheduled_costs(visits, cost, last_years)
    proportions = np.where(is_due & np.isnan(observed), 1 - covered, 0)
    proportions[:, 0] = 0

    def compute_weights(points: _Points) -> Floats:
        start, horizon, window = points.previous_years, visits.horizon, visits.window
        end = np.where(death[points.patient] > start, death[points.patient], np.inf)
        end = np.minimum(end, points.years)
        weights = ((horizon - start) / (end - start).clip(1e-12)).clip(0, 1)
        starts_before, ends_after = start < horizon - window, end > horizon + window
        weights = np.where(starts_before == ends_after, weights, starts_before)
        weights = np.where(follow_up.is_dead_by_horizon[points.patient], 1, weights) * (
            points.years > 0
        )
        return weights / (1 + follow_up.discount) ** np.minimum(points.years, horizon + window)

    observed[:, ~is_collected] = np.nan
    totals, last_point_years = _sum_points(
        follow_up, cost, observed, is_due, proportions, compute_weights, follow_up.draws[:, 1]
    )
    end = min(visits.horizon, float(visits.grid[is_collected].max(initial=0)))
    is_complete = (
        (last_point_years > 0) & (last_point_years >= end - visits.window)
    ) | follow_up.is_dead_by_horizon
    is_complete &= ~_is_lost_before_death(follow_up, last_years)
    return _finalise_totals(follow_up, totals, is_complete, ~is_observed & ~np.isnan(cost))


def _sum_points(
    follow_up: FollowUp,
    values: Floats,
    observed: Floats,
    is_due: Flags,
    proportions: Floats,
    compute_weights: Callable[[_Points], Floats],
    draws: Floats,
) -> tuple[Totals, Floats]:
    """Return the weighted sums of observed and imputed points, and each patient's last time.

    `values` has an entry for each visit. `observed`, `is_due` and `proportions` have shape
    (n_patients, n_slots). `proportions` is how much of each imputed value enters the total.
    """
    visits, is_observed = follow_up.visits, ~np.isnan(values)
    observed_points = _Points(
        visits.patient[is_observed], visits.years[is_observed], values[is_observed]
    )
    slots = np.flatnonzero(is_due.any(axis=0) | ~np.isnan(observed).all(axis=0))
    imputation = impute_visits(observed[:, slots], is_due[:, slots], follow_up.groups)
    patient, column = np.nonzero(proportions[:, slots])
    years, means = follow_up.slot_years[patient, slots[column]], imputation.values[patient, column]
    means = np.where(np.isnan(means), observed_points.interpolate(patient, years), means)
    is_imputed = ~np.isnan(means)
    patient, column = patient[is_imputed], column[is_imputed]
    years, means = years[is_imputed], means[is_imputed]
    all_patients = np.append(observed_points.patient, patient)
    all_years = np.append(observed_points.years, years)
    order = np.lexsort((all_years, all_patients))
    points = _Points(
        all_patients[order], all_years[order], np.append(observed_points.values, means)[order]
    )
    weights = np.empty(len(order))
    weights[order] = compute_weights(points)
    observed_weights, imputed_weights = np.split(weights, [len(observed_points.years)])
    slot_weights = np.zeros(imputation.values.shape)
    slot_weights[patient, column] = imputed_weights * proportions[patient, slots[column]]

    patient_count, weight_sums = visits.patient_count, slot_weights.sum(axis=1)
    observed_totals = np.bincount(
        observed_points.patient, observed_weights * observed_points.values, patient_count
    )
    totals: Floats = observed_totals + np.bincount(
        patient, slot_weights[patient, column] * means, patient_count
    )
    if weight_sums.any():
        limits = observed_totals + np.outer([np.nanmin(observed), np.nanmax(observed)], weight_sums)
        variances = imputation.propagate_variance(slot_weights)
        totals = add_balanced_residuals(totals, variances, limits, follow_up.groups, draws)
    last_point_years = np.full(patient_count, -1.0)
    np.maximum.at(last_point_years, points.patient, points.years)
    return Totals(totals, weight_sums > 0), last_point_years


def _finalise_totals(
    follow_up: FollowUp, totals: Totals, is_complete: Flags, is_interpolated: Flags
) -> Totals:
    """Blank incomplete totals and round the rest. `is_interpolated` has an entry for each visit."""
    values, is_imputed = np.where(is_complete, totals.values, np.nan), totals.is_imputed.copy()
    values[:] = [float(f"{value:.{_TOTAL_DIGITS}g}") for value in values]
    values[is_imputed] = [float(f"{value:.{_IMPUTED_DIGITS}g}") for value in values[is_imputed]]
    is_imputed[follow_up.visits.patient[is_interpolated]] = True
    return Totals(values, is_imputed & is_complete)


def _is_lost_before_death(follow_up: FollowUp, last_years: Floats) -> Flags:
    """Flag patients with no follow-up value, who died only after missing two scheduled visits."""
    grid = follow_up.visits.grid
    if not follow_up.visits.has_schedule or len(grid) < 3:
        return np.zeros(len(last_years), dtype=bool)
    return (last_years == 0) & (follow_up.death > grid[2])


def _find_collected_slots(visits: Timelines, is_observed: Flags) -> Flags:
    if not visits.has_schedule:
        return np.ones(len(visits.grid), dtype=bool)
    observed_flags = visits.to_matrix(1.0 * is_observed)
    row_counts, observed_counts = (
        (~np.isnan(observed_flags)).sum(axis=0),
        np.nansum(observed_flags, axis=0),
    )
    return observed_counts >= np.minimum(
        MIN_SCHEDULE_PATIENTS, _MIN_COLLECTED_PROPORTION * row_counts
    )


def _tabulate_scheduled_costs(
    visits: Timelines, cost: Floats, is_collected: Flags
) -> tuple[Floats, Floats]:
    """Return each slot's cost with its extra visits', and the proportion of it that those cover."""
    observed, slots = visits.to_matrix(cost), np.flatnonzero(is_collected)
    covered, ends = np.zeros(observed.shape), visits.grid[slots]
    is_extra = (visits.slot < 0) & ~np.isnan(cost) & (visits.years <= ends.max(initial=0))
    index, years = np.searchsorted(ends, visits.years[is_extra]), visits.years[is_extra]
    cells, starts = (visits.patient[is_extra], slots[index]), np.append(0, ends)[index]
    np.add.at(observed, cells, cost[is_extra])
    np.maximum.at(covered, cells, (years - starts) / (ends[index] - starts))
    return observed, covered


def _tabulate_unscheduled_costs(
    visits: Timelines, cost: Floats, last_years: Floats
) -> tuple[Floats, Floats]:
    """Return the cost in each interval of the grid, and the proportion of it that was observed."""
    is_observed, grid, patient_count = (
        ~np.isnan(cost) & (visits.years > 0),
        visits.grid,
        visits.patient_count,
    )
    patient = np.append(np.arange(patient_count), visits.patient[is_observed])
    order = np.argsort(patient, kind="stable")
    years, costs = (
        np.append(np.zeros(patient_count), x[is_observed])[order] for x in (visits.years, cost)
    )
    cumulative = pd.Series(costs).groupby(patient[order]).cumsum().to_numpy()
    ends = np.where(last_years >= visits.horizon - visits.window, last_years, np.inf)
    at_grid = _Points(patient[order], years, cumulative).interpolate(
        np.repeat(np.arange(patient_count), len(grid)), np.minimum(grid, ends[:, None]).ravel()
    )
    observed = np.diff(at_grid.reshape(patient_count, -1), prepend=0)
    return observed, ((last_years[:, None] - grid) / grid[1] + 1).clip(0, 1)


def _interpolate_blank_costs(visits: Timelines, cost: Floats, death: Floats) -> Floats:
    """Interpolate blank costs, unless most are blank, which means that they were not collected."""
    is_observed = ~np.isnan(cost)
    is_due = (visits.years > 0) & ~(visits.years >= death[visits.patient])
    if (is_due & ~is_observed).sum() > (is_due & is_observed).sum():
        return cost
    observed_points = _Points(
        visits.patient[is_observed], visits.years[is_observed], cost[is_observed]
    )
    return np.where(
        is_due & ~is_observed, observed_points.interpolate(visits.patient, visits.years), cost
    )
