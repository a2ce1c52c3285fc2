"""Regions of the covariates in which censoring let almost no patient reach the horizon.

A registry's latest years are one. Every complete case there is an event, so no weighting recovers
the risk: positivity of censoring fails, and the data do not identify it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.errors import InputError
from ite_core.outcomes.survival.follow_up import FollowUp
from ite_core.outcomes.survival.product_limit import estimate_kaplan_meier
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.ranges import choose_rounding_step
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort
from ite_core.study.schema import Covariate

_MAX_ROWS = 30_000
_MAX_REGIONS = 50
_MAX_STRATIFIED_COVARIATES = 2  # those also searched within each arm and category
_MAX_RELATIVE_RATE = 0.1  # of reaching the horizon, in a region against the whole cohort
_MIN_SHORTFALL = 6.0  # about a log likelihood ratio; the log of the number of searches is added
_MIN_AT_RISK = 5


@record("region")
class Region:
    """The patients whose codes lie in [low, high] for each of the `covariates`."""

    covariates: Integers  # indices in the schema
    low: Floats
    high: Floats

    def contains(self, codes: Floats) -> Flags:
        selected = codes[:, self.covariates]
        return np.asarray(((selected >= self.low) & (selected <= self.high)).all(axis=1))


def mark_regions(regions: Sequence[Region], codes: Floats) -> Flags:
    """Return, for each row of `codes`, whether it lies in any of the `regions`."""
    is_inside = np.zeros(len(codes), dtype=bool)
    for region in regions:
        is_inside |= region.contains(codes)
    return is_inside


def find_unfollowed_regions(cohort: Cohort) -> tuple[Region, ...]:
    """Search greedily for regions in which any censored outcome's horizon was not reached.

    Raises `InputError` if an arm has too few patients outside them.
    """
    rows, regions = subsample_rows(np.arange(len(cohort)), _MAX_ROWS, seed=0), list[Region]()
    for measure in filter(None, (target.time_to_event for target in cohort.targets)):
        search = _RegionSearch(
            cohort, rows, measure.read_follow_up(cohort.table).take(rows), measure.horizon
        )
        while len(regions) < _MAX_REGIONS and (region := search.find_next(regions)):
            regions.append(region)
        arms = cohort.arm[~mark_regions(regions, cohort.codes)]
        if regions and np.bincount(arms, minlength=len(cohort.arms)).min() < MIN_CELL_SIZE:
            name = cohort.schema.names[regions[0].covariates[0]]
            raise InputError(
                f"Follow-up depends on {name!r}, and too few comparable patients on every arm were "
                f"followed until {measure.time!r} reaches {measure.horizon:g}. Choose an earlier "
                "horizon."
            )
    return tuple(regions)


class _RegionSearch:
    """Scores regions by their shortfall of patients who reached the horizon."""

    def __init__(self, cohort: Cohort, rows: Integers, follow_up: FollowUp, horizon: float) -> None:
        self._covariates, self._follow_up = cohort.schema.covariates, follow_up
        self._codes, self._arm, self._horizon = cohort.codes[rows], cohort.arm[rows], horizon
        self._reached = follow_up.time >= horizon
        self._censored = ~follow_up.is_complete(horizon) & (follow_up.time < horizon)

    def find_next(self, regions: Sequence[Region]) -> Region | None:
        """Return the clearest region among the patients outside `regions`."""
        is_remaining = ~mark_regions(regions, self._codes) & ~np.isnan(self._follow_up.time)
        reached_count, censored_count = (
            self._reached[is_remaining].sum(),
            self._censored[is_remaining].sum(),
        )
        if not reached_count or censored_count < MIN_CELL_SIZE:
            return None
        # Each patient's term in a shortfall: positive if censored, negative if followed in full.
        rate = reached_count / (reached_count + censored_count)
        scores = rate * (self._censored | self._reached) - self._reached / _MAX_RELATIVE_RATE
        candidates = sorted(
            self._iterate_candidates(is_remaining, scores), key=lambda candidate: -candidate[0]
        )
        threshold = _MIN_SHORTFALL + np.log(len(candidates) + 1)
        follow_up_rate = reached_count / self._count_event_free(is_remaining, self._horizon)
        for shortfall, region, stratum in candidates:
            if shortfall < threshold:
                break
            # Few also reach the horizon where nearly all have the event, and that risk is known.
            rows = stratum & region.contains(self._codes)
            if (self._censored & rows).sum() >= MIN_CELL_SIZE:
                last_time = min(np.sort(self._follow_up.time[rows])[-_MIN_AT_RISK], self._horizon)
                expected = follow_up_rate * self._count_event_free(rows, last_time)
                if expected >= max(threshold, self._reached[rows].sum() / _MAX_RELATIVE_RATE / 2):
                    return region
        return None

    def _count_event_free(self, rows: Flags, time: float) -> float:
        survival = estimate_kaplan_meier(
            self._follow_up.take(rows), np.array([time]), is_left_limit=True
        )
        return float(rows.sum() * survival[0])

    def _iterate_candidates(
        self, is_remaining: Flags, scores: Floats
    ) -> Iterator[tuple[float, Region, Flags]]:
        """Yield each candidate's shortfall, the region, and the rows in which it was measured."""
        categories = [
            (index, level, is_remaining & (self._codes[:, index] == level))
            for index, covariate in enumerate(self._covariates)
            for level in range(len(covariate.levels) or 2 * _is_flag(covariate))
        ]
        for index, level, rows in categories:
            yield scores[rows].sum(), _build_region((index, level, level)), rows
        numeric = [
            index for index, covariate in enumerate(self._covariates) if not covariate.levels
        ]
        for index in numeric:
            for shortfall, bounds in self._scan_tails(index, is_remaining, scores):
                yield shortfall, _build_region(bounds), is_remaining
        numeric.sort(key=lambda index: -self._measure_association(index, is_remaining))
        for index in numeric[:_MAX_STRATIFIED_COVARIATES]:
            for rows in (is_remaining & (self._arm == arm) for arm in np.unique(self._arm)):
                for shortfall, bounds in self._scan_tails(index, rows, scores):
                    yield shortfall, _build_region(bounds), rows
            for category, level, rows in categories:
                for shortfall, bounds in self._scan_tails(index, rows, scores):
                    yield shortfall, _build_region(bounds, (category, level, level)), rows

    def _measure_association(self, index: int, rows: Flags) -> float:
        values = self._codes[:, index]
        deviations = np.nan_to_num(values - self._covariates[index].centre)
        reached, censored = deviations[rows & self._reached], deviations[rows & self._censored]
        return float(abs(reached.mean() - censored.mean()) / self._covariates[index].scale)

    def _scan_tails(
        self, index: int, rows: Flags, scores: Floats
    ) -> Iterator[tuple[float, tuple[int, float, float]]]:
        """Yield the lower and the upper tail of a numeric covariate with the largest shortfall."""
        rows = rows & ~np.isnan(self._codes[:, index])
        values, inverse = np.unique(self._codes[rows, index], return_inverse=True)
        if len(values) < 2:
            return
        totals, step = np.bincount(inverse, scores[rows]), self._covariates[index].scale / 20
        # Bounds are rounded midpoints, so that none is a patient's value.
        step = min(
            choose_rounding_step(step), 0.5 if self._covariates[index].is_integer else np.inf
        )
        cuts = np.round((values[1:] + values[:-1]) / 2 / step) * step
        below = totals.cumsum()[:-1]
        above = totals.sum() - below
        yield below.max(), (index, -np.inf, cuts[below.argmax()])
        yield above.max(), (index, cuts[above.argmax()], np.inf)


def _is_flag(covariate: Covariate) -> bool:
    return covariate.is_integer and (covariate.low, covariate.high) == (0, 1)


def _build_region(*bounds: tuple[int, float, float]) -> Region:
    covariates, low, high = np.array(bounds, dtype=float).T
    return Region(covariates.astype(int), low.copy(), high.copy())
