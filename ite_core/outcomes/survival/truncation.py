"""Statistics that tell a time which truncates follow-up from other times that precede its end.

A patient is in a truncated sample only if `start <= end`. Three ordinary columns obey the same
inequality: a small quantity, a time that is censored with follow-up, and a fraction of follow-up.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.outcomes.survival.follow_up import FollowUp

_MAX_ERROR_PROPORTION = 0.05  # of the violations expected by chance; allows for data entry errors
_MIN_DISTINCT_STARTS = 4
_LOG_HAZARD_RATIOS = np.linspace(-4, 4, 81)


def is_truncated(start: Floats, end: Floats, min_expected_violations: float) -> bool:
    """Whether `end` bounds `start` tightly and beyond chance.

    `min_expected_violations` is the number of rows with `start > end` that shuffling must give.
    """
    is_late = start > 0
    if (start < 0).mean() > 0.02 or len(np.unique(start[is_late])) < _MIN_DISTINCT_STARTS:
        return False
    expected_violations = np.searchsorted(np.sort(end), start).sum() / len(end)
    violations = (start > end).sum()
    if expected_violations < min_expected_violations:
        return False
    if violations > _MAX_ERROR_PROPORTION * expected_violations:
        return False
    start, end = start[is_late], end[is_late]
    is_tight = (start > end / 2).sum() >= 0.2 * expected_violations
    is_tight &= (start > 0.8 * end).sum() >= 0.05 * expected_violations - 1
    return bool(is_tight)


def is_proportional(start: Floats, end: Floats) -> bool:
    """Whether `start` is better described as a random fraction of `end` than as a delay."""
    is_late = (start > 0) & (end > 0)
    start, end = start[is_late], end[is_late]
    ratio_correlation = abs(correlate_ranks(start / end, end))
    gap_correlation, standard_error = abs(correlate_ranks(end - start, start)), len(end) ** -0.5
    return ratio_correlation < min(max(3 * standard_error, 0.1), gap_correlation + standard_error)


def correlate_ranks(first: Floats, second: Floats) -> float:
    """Spearman's correlation, or 0 if either array is constant."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(np.corrcoef(pd.Series(first).rank(), pd.Series(second).rank())[0, 1])


def compute_waiting_evidence(start: Floats, follow_up: FollowUp, is_treated: Flags) -> float:
    """The log partial likelihood ratio of treatment from `start` against treatment from time 0.

    Under the first (Mantel and Byar 1974), treated patients count as untreated until `start`, so
    few of the earliest exits are theirs. Each cause of exit has its own hazard ratio.
    """
    time = follow_up.time
    at_risk = len(time) - np.searchsorted(np.sort(time), time)
    exited = np.searchsorted(np.sort(time[is_treated]), time)
    started = np.searchsorted(np.sort(np.minimum(start, time)[is_treated]), time, side="right")

    def maximise_likelihood(treated_at_risk: Integers) -> float:
        log_odds = np.log((treated_at_risk + 0.01) / (at_risk - treated_at_risk + 0.01))
        signed = np.where(is_treated, 1, -1) * (log_odds + _LOG_HAZARD_RATIOS[:, None])
        terms = np.log(expit(signed))
        causes = np.unique(follow_up.cause)
        return sum(terms[:, follow_up.cause == cause].sum(axis=1).max() for cause in causes)

    return maximise_likelihood(started - exited) - maximise_likelihood(is_treated.sum() - exited)


def is_censored_by(start: Floats, end: Floats) -> bool:
    """A time that is censored with follow-up has a point mass at `end`, up to rounding."""
    start, end = start[start > 0], end[start > 0]
    gaps = end - start
    resolution = max(np.diff(np.unique(values)).min(initial=np.inf) for values in (start, end))
    is_whole = not ((start % 1).any() and (end % 1).any())
    width = 1.001 * max(resolution, is_whole and np.median(gaps) > 10, 0.005 * gaps.max())
    tied, adjacent = (gaps < width / 2).sum(), ((gaps >= width / 2) & (gaps < 3.5 * width)).sum()
    near, next_nearest = (gaps <= width).sum(), ((gaps > width) & (gaps <= 4 * width)).sum()
    return any(
        count > max(2 * background + 3 * np.sqrt(background + 1), 0.02 * len(gaps))
        for count, background in ((tied, adjacent / 3), (near, next_nearest / 1.5))
    )
