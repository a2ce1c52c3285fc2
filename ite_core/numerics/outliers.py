"""Detection of outliers: values too extreme for their column's own tail, or for a range."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers

# The minimum ratio of an outlier's distance to that of every other value. These are judgements: a
# rare complication can multiply a length of stay, and a cost far more. benchmarks/designs.py counts
# how often real tails are refused.
_MIN_GAP_RATIO, _MIN_GAP_RATIO_IF_SKEWED, _MIN_GAP_RATIO_FOR_COST = 8, 20, 1000
_MAX_OUTLIER_PROPORTION = 0.02  # of the patients; up to three outliers are always allowed
_TAIL_SIZE = 50  # the number of values from which the tail index is estimated
_MIN_LOG_ODDS = 10.0  # a Pareto tail leaves such a gap with a probability of about exp(-10)


def find_outliers(values: Floats, arm: Integers, is_cost: bool) -> Flags:
    """Return a mask of outliers, by distance from the arm's median, or from 0 if `is_cost`."""
    if is_cost:
        return _find_beyond_gap(np.abs(values), _MIN_GAP_RATIO_FOR_COST)
    arms, arm_index = np.unique(arm, return_inverse=True)
    medians = np.array([np.median(values[arm == arm_code]) for arm_code in arms])
    distances = np.abs(values - medians[arm_index])
    is_outlier = _find_beyond_gap(distances, _MIN_GAP_RATIO)
    if values.min() >= 0 and pd.Series(values[~is_outlier]).skew() > 1:
        return _find_beyond_gap(distances, _MIN_GAP_RATIO_IF_SKEWED)
    return is_outlier


def find_beyond_range(values: Floats, low: float, high: float, width_multiple: float) -> Flags:
    """Return a mask of `values` more than `width_multiple` * (high - low) outside [low, high]."""
    margin = width_multiple * (high - low)
    return (values < low - margin) | (values > high + margin)


def _find_beyond_gap(distances: Floats, min_ratio: float) -> Flags:
    """Return a mask of the `distances` beyond a gap that is too wide for the tail below it.

    In a Pareto tail of index 1 / xi, j * log(d_j / d_j+1) is exponential with mean xi, where d_j is
    the j-th largest (Rényi 1953). Hill's (1975) estimate of xi comes from the values below the gap,
    so a heavier tail permits a wider gap.
    """
    logs = -np.sort(-np.log(distances[distances > 0]))
    max_count = min(max(3, int(_MAX_OUTLIER_PROPORTION * len(distances))), len(logs) // 5)
    gaps = -np.diff(logs[: max_count + 1])
    for count in np.flatnonzero(gaps > np.log(min_ratio))[::-1] + 1:
        tail = logs[count:][: min(_TAIL_SIZE, len(logs) // 4) + 2]
        if count * gaps[count - 1] > _MIN_LOG_ODDS * (tail[:-1] - tail[-1]).mean():
            return np.asarray(distances > np.exp(logs[count]) * np.sqrt(min_ratio))
    return np.zeros(len(distances), dtype=bool)
