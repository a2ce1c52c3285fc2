"""Declared strata: their combinations, and whether arms were assigned to whole clusters in them."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.study.design.sites import count_arms_by_site

# Judgements. Cells were assigned whole if those with several arms hold under this fraction of the
# patients that chance would put there, which allows for a switch in the middle of a period.
_MAX_MIXED_RATIO = 0.25
_MIN_EXPECTED_MIXED_CELLS = 5
# With a smaller mean size, many combinations of strata would lack an arm by chance.
_MIN_COMBINATION_SIZE = 20
# Above this level count, a column of strata gets no indicators in the observation models.
MAX_INDICATOR_LEVELS = 60


def combine_groups(groups: Integers) -> Integers:
    """Return each row's index among the combinations of `groups`, shaped (n_rows, n_columns)."""
    combined = np.zeros(len(groups), dtype=np.int64)
    for labels in groups.T:
        combined = np.unique(combined * (labels.max() + 1) + labels, return_inverse=True)[1]
    return combined


def is_assigned_by_cell(
    arm: Integers, groups: Integers, strata: Integers, max_mixed_ratio: float = _MAX_MIXED_RATIO
) -> bool:
    """Return whether the patients who share a group and a stratum were given one arm together.

    That holds for the clusters and periods of a stepped wedge or a cluster crossover, and for a
    stratified cluster trial. The null hypothesis is that patients were assigned singly in `strata`.
    """
    cells = combine_groups(np.column_stack([groups, strata]))
    counts = count_arms_by_site(arm, cells)
    sizes = counts.sum(axis=1)
    proportions = compute_arm_proportions(arm, strata)[np.unique(cells, return_index=True)[1]]
    mixed_probability = 1 - (proportions ** sizes[:, None]).sum(axis=1)
    is_mixed = np.count_nonzero(counts, axis=1) > 1
    return bool(
        mixed_probability.sum() >= _MIN_EXPECTED_MIXED_CELLS
        and sizes @ is_mixed < max_mixed_ratio * (sizes @ mixed_probability)
    )


def compute_arm_proportions(arm: Integers, strata: Integers) -> Floats:
    """Return the arms' proportions in each patient's stratum, shaped (n_patients, n_arms)."""
    return count_arms_by_site(arm, strata)[strata] / np.bincount(strata)[strata, None]


def should_combine(strata: Integers, is_cluster_randomised: bool) -> bool:
    """Return whether the combinations of `strata`, (n_rows, n_columns), get their own effects."""
    return strata.shape[1] > 1 and (
        is_cluster_randomised
        or len(strata) >= _MIN_COMBINATION_SIZE * (combine_groups(strata).max() + 1)
    )


def append_stratum_indicators(features: Floats, strata: Integers) -> Floats:
    """Return `features` with centred indicators of `strata`, so that 0 is an average stratum."""
    blocks = [
        np.eye(level_count, dtype=features.dtype)[labels]
        for labels in strata.T
        if 1 < (level_count := labels.max() + 1) <= MAX_INDICATOR_LEVELS
    ]
    centred_blocks = [block - block.mean(axis=0) for block in blocks]
    return np.hstack([features, *centred_blocks]) if blocks else features
