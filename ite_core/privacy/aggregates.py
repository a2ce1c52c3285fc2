"""Column summaries that are safe to store in a model file: no single patient determines them."""

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers

MIN_CELL_SIZE = 10


def compute_cut_points(column: Floats, max_count: int) -> Floats:
    """Return up to `max_count` quantile cut points, each with ten patients on either side.

    Each is the mean of the ten nearest values, rounded too coarsely to disclose any of them.
    """
    ordered = np.sort(column)

    def is_interior(below: np.ndarray) -> Flags:
        return (below >= MIN_CELL_SIZE) & (below <= len(ordered) - MIN_CELL_SIZE)

    gaps = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    gaps = gaps[is_interior(gaps)]
    if len(gaps) > max_count:
        ranks = (np.arange(max_count) + 0.5) / max_count * len(ordered)
        gaps = gaps[np.searchsorted(gaps, ranks).clip(max=len(gaps) - 1)]
    neighbours = ordered[gaps[:, None] + np.arange(MIN_CELL_SIZE) - MIN_CELL_SIZE // 2]
    step = floor_to_power_of_two((neighbours[:, -1] - neighbours[:, 0]) / 4)
    cuts = np.round(neighbours.mean(axis=1) / step) * step
    below, first = np.unique(np.searchsorted(ordered, cuts, "right"), return_index=True)
    return cuts[first][is_interior(below)]


def mark_off_median(columns: Floats) -> Flags:
    """Return a mask of values that differ from their column's median, which determine a slope."""
    if not len(columns):
        return columns.astype(bool)
    return columns != np.quantile(columns, 0.5, axis=0, method="lower")


def can_support_slope(columns: Floats) -> Flags:
    """Return, for each column, whether at least ten patients would determine a slope on it."""
    return mark_off_median(columns).sum(axis=0) >= MIN_CELL_SIZE


def find_pool_starts(counts: Floats | Integers, min_count: float = MIN_CELL_SIZE) -> Integers:
    """Return the start index of each run of adjacent bins, so that every run has ten patients.

    Every run but the last also has at least `min_count`.
    """
    starts, pooled_count = [0], 0.0
    for index, (count, remaining_count) in enumerate(
        zip(counts, counts.sum() - counts.cumsum(), strict=True)
    ):
        pooled_count += count
        if pooled_count >= min_count and remaining_count >= MIN_CELL_SIZE:
            starts.append(index + 1)
            pooled_count = 0
    return np.array(starts)


def pool_histogram(counts: Integers) -> Integers:
    """Return `counts` with each run of sparse bins merged into its largest bin."""
    pooled, starts = np.zeros_like(counts), find_pool_starts(counts)
    for start, run in zip(starts, np.split(counts, starts[1:]), strict=True):
        pooled[start + run.argmax()] = run.sum()
    return pooled


def floor_to_power_of_two(sizes: Floats) -> Floats:
    """Return the largest power of two that is at most each of `sizes`."""
    return np.exp2(np.floor(np.log2(sizes)))
