"""Heuristics that detect censored times from a column's values, regardless of its name.

No rule can be certain: a hospital stay ended by death has the distribution of a censored time.
The thresholds lie between the follow-up times and the other columns of public studies:
benchmarks/survival.py reports how they sort simulated ones.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats

_MIN_DISTINCT_VALUES = 12  # fewer would be a count or a scale
_MIN_GROUP_SIZE = 10
_MIN_CORRELATION_Z = 3.0  # standard errors


def is_plausible_time(values: Floats) -> bool:
    """Return whether `values` is nearly complete and starts near 0, with no point mass at 0."""
    known_values = values[~np.isnan(values)]
    if len(known_values) < 0.9 * len(values) or len(np.unique(known_values)) < _MIN_DISTINCT_VALUES:
        return False
    early, median = np.quantile(known_values, [0.005, 0.5])
    starts_at_zero = (
        known_values.min() >= 0 and early <= 0.2 * median and (known_values == 0).mean() < 0.05
    )
    return bool(starts_at_zero and known_values.max() > 1)  # else it is a probability or a utility


@dataclass(frozen=True)
class TimeEventCandidate:
    """A candidate pair of follow-up times and event indicators."""

    is_known: Flags  # rows where both the time and the status are present
    times: Floats
    has_event: Flags

    @property
    def has_varying_times(self) -> bool:
        return bool(
            min(np.ptp(self.times[self.has_event]), np.ptp(self.times[~self.has_event])) > 0
        )

    @property
    def has_fixed_follow_up(self) -> bool:
        """Whether all censored times equal the maximum, and are a third or more of those there."""
        is_at_end = self.times == self.times.max()
        return bool(
            is_at_end[~self.has_event].all()
            and 3 * (~self.has_event).sum() >= max(is_at_end.sum(), 30)
        )

    def is_censored(self, features: Floats | None) -> bool:
        """Return whether the pair looks like censored follow-up.

        The test for random censoring is weak, and runs only if `features` is given. Pass them when
        other evidence points to this indicator: its name, or the absence of any other.
        """
        last_events = np.quantile(self.times[self.has_event], 0.975)
        if (self.times[~self.has_event] < last_events).mean() < 0.05:
            return False  # almost no censoring while events were still occurring
        return self._has_administrative_censoring() or (
            features is not None and self._has_random_censoring(features[self.is_known])
        )

    def _has_administrative_censoring(self) -> bool:
        """Test for administrative censoring: early times are events, and late times are not.

        Censored times cluster at a visit or near a limit, whereas a measurement has a tail.
        """
        times, has_event = self.times, self.has_event
        early_cut_off, late_cut_off = np.quantile(times, [min(has_event.mean() / 2, 0.25), 0.9])
        early_event_rate, late_event_rate = (
            has_event[times <= early_cut_off].mean(),
            has_event[times >= late_cut_off].mean(),
        )
        low, middle, high = np.quantile(times[~has_event], [0.05, 0.5, 0.95])
        return bool(
            min(has_event.sum(), (~has_event).sum()) >= _MIN_GROUP_SIZE
            and late_event_rate
            <= np.interp(early_event_rate, [0.45, 0.6, 0.9, 0.95], [0.1, 0.35, 0.35, 0.55])
            * early_event_rate
            and early_event_rate >= 0.15
            and times[has_event].std() >= 0.4 * times[has_event].mean()
            and high - middle <= max(1.5 * (middle - low), middle / 2)
            and _compute_correlation_z(times, has_event) >= _MIN_CORRELATION_Z
        )

    def _has_random_censoring(self, features: Floats) -> bool:
        """Test for random censoring. The minimum of two waiting times has its mode near 0 and a
        short tail, and its indicator correlates with it or with the features that predict it."""
        times, has_event = self.times, self.has_event
        low, median, upper, high, top = np.quantile(times, [0.05, 0.5, 0.75, 0.9, 0.99])
        if low > 0.16 * median or median > 0.5 * high or top > 4.5 * upper:
            return False
        if median < 20 and not (times % 1).any():
            return False  # indistinguishable from a length of stay in days
        design = np.column_stack([np.ones(len(times)), features])
        fitted = design @ np.linalg.lstsq(design, times)[0]
        is_correlated = (
            max(_compute_correlation_z(times, has_event), _compute_correlation_z(fitted, has_event))
            >= _MIN_CORRELATION_Z
        )
        return bool(is_correlated and 0.05 <= has_event.mean() <= 0.95)


def list_time_event_candidates(times: Floats, status: Floats) -> list[TimeEventCandidate]:
    """Return one candidate for each level of `status` that could denote censoring."""
    is_known = ~np.isnan(times + status)
    levels = np.unique(status[is_known])
    return [
        TimeEventCandidate(is_known, times[is_known], status[is_known] != level)
        for level in levels
        if len(levels) > 1
    ]


def is_missing_when_censored(times: Floats, outcome: Floats) -> bool:
    """Return whether binary `outcome` is `times` dichotomised at a horizon, and is missing only
    for times before that horizon."""
    is_missing = np.isnan(outcome) & ~np.isnan(times)
    times_by_outcome = [times[(outcome == value) & ~np.isnan(times)] for value in (0, 1)]
    if min(int(is_missing.sum()), *map(len, times_by_outcome)) < _MIN_GROUP_SIZE:
        return False
    events, survivors = sorted(times_by_outcome, key=np.mean)
    horizon = np.quantile(survivors, 0.02)
    is_censored_early = (times[is_missing] < horizon).mean() >= 0.95
    return bool(is_censored_early and (events <= horizon).mean() >= 0.98 and np.ptp(events) > 0)


def _compute_correlation_z(values: Floats, indicator: Flags) -> float:
    """Return the absolute correlation of `values` and `indicator`, in standard errors."""
    if np.ptp(values) == 0:
        return 0.0
    return float(abs(np.corrcoef(values, indicator)[0, 1]) * np.sqrt(len(indicator)))
