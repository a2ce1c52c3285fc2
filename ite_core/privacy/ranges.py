"""Approximate ranges of columns, estimated from aggregates so that no extreme value is stored.

`estimate_range` gives the ranges that users see, so it keeps a scale's exact floor and rounds to
decimal steps. `compute_outer_bounds` gives the limits at which learners clip their inputs, so the
nine most extreme values of a tail have no influence on it.
"""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.privacy.aggregates import MIN_CELL_SIZE, floor_to_power_of_two

# In an exponential tail, the last of ten values is expected 1.9 mean excesses beyond their mean.
# A slightly larger multiple keeps most new patients in range: see benchmarks/refusals.py.
_MEAN_EXCESS_MULTIPLE = 2.5
_ROUNDING_STEP_COUNT = 50


def estimate_range(values: Floats) -> tuple[float, float]:
    """Return the approximate lower and upper bounds of `values`, ignoring NaN.

    Each is m + 2.5 (m - q), rounded outwards, where m is the mean of the ten most extreme values
    and q is the tenth. A bound that ten patients share, such as a scale's floor, is thus exact.
    The lower bound of a positive column is computed on the log scale, and stays positive.
    """
    sorted_values = np.sort(values[~np.isnan(values)])
    lowest, highest = sorted_values[:MIN_CELL_SIZE], sorted_values[-MIN_CELL_SIZE:][::-1]
    high = _extrapolate_bound(highest)
    if lowest[0] > 0:
        low = float(np.exp(_extrapolate_bound(np.log(lowest))))
    else:
        low = _extrapolate_bound(lowest) if lowest[0] < 0 else 0.0
    min_step = float((sorted_values == sorted_values.round()).all())
    step = choose_rounding_step((high - low) / _ROUNDING_STEP_COUNT)
    low_step = min(step, choose_rounding_step(low / 5)) if low > 0 else step
    return (
        round_down(low, max(low_step, min_step)) if np.ptp(lowest) else float(lowest[0]),
        -round_down(-high, max(step, min_step)) + 0.0 if np.ptp(highest) else float(highest[0]),
    )


def _extrapolate_bound(tail: Floats) -> float:
    """Return the bound beyond `tail`, whose first and most extreme value is winsorised."""
    mean = np.mean([np.median([tail[0], tail[1], 2 * tail[1] - tail[-1]]), *tail[1:]])
    return float(mean + _MEAN_EXCESS_MULTIPLE * (mean - tail[-1]))


def compute_outer_bounds(columns: Floats, margin: float = 0.0) -> Floats:
    """Return each column's approximate range, shape (2, columns), ignoring 9 values per tail.

    Each tail is extended from its 10th value by twice the distance from its 40th, which is near
    the extreme of a normal or an exponential sample. They are widened by `margin`, and rounded.
    """
    if len(columns) < 2 * MIN_CELL_SIZE:
        return np.tile(columns.mean(axis=0), (2, 1))
    trimmed = np.sort(columns, axis=0)[MIN_CELL_SIZE - 1 : 1 - MIN_CELL_SIZE]
    low, high = _extrapolate_tail(trimmed) - margin, _extrapolate_tail(trimmed[::-1]) + margin
    step = floor_to_power_of_two(np.maximum((high - low) / 16, 1e-6))
    return np.stack([np.floor(low / step), np.ceil(high / step)]) * step


def _extrapolate_tail(trimmed: Floats) -> Floats:
    """Return the extrapolated extreme of `trimmed`, which is sorted inwards from the 10th value.

    If the 40th value ties with the 10th, as in counts, the next distinct value replaces it.
    """
    fortieth = min(3 * MIN_CELL_SIZE, len(trimmed) // 2 - 1)
    inner = np.maximum((trimmed != trimmed[0]).argmax(axis=0), fortieth)
    return 3 * trimmed[0] - 2 * trimmed[inner, np.arange(len(inner))]


def choose_rounding_step(size: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `size`."""
    size = max(size, 1e-300)
    decade = 10.0 ** np.floor(np.log10(size))
    return float(decade * (5 if size >= 5 * decade else 2 if size >= 2 * decade else 1))


def round_down(value: float, step: float) -> float:
    return float(f"{np.floor(value / step) * step:.12g}")
