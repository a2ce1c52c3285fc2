"""Assignment of patients to five cross-fitting folds."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.estimators.contract import Split

FOLD_COUNT = 5  # a convention, not tuned


def build_splits(fold: Integers) -> list[Split]:
    masks = (fold == fold_index for fold_index in range(FOLD_COUNT))
    return [
        Split(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)) for is_held_out in masks
    ]


def concatenate_folds(parts: Sequence[Floats], folds: Sequence[Split]) -> Floats:
    return np.concatenate(parts)[
        np.argsort(np.concatenate([fold.validation_rows for fold in folds]))
    ]


def assign_folds(strata: Integers, clusters: Integers, seed: int) -> Integers:
    """Return each patient's held-out fold, keeping clusters intact and balancing strata.

    The clusters are shuffled, sorted by their mean stratum, and assigned round-robin.
    """
    _, cluster_index, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    tie_breakers = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((tie_breakers, np.bincount(cluster_index, strata) / sizes))
    return (np.argsort(order) % FOLD_COUNT)[cluster_index]
