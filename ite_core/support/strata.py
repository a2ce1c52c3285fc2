"""Counts of similar patients, stratified by propensity and prognostic score."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.aipw import MIN_STRATUM_OVERLAP
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.storage.records import record

_MAX_STRATA = 40


@record("strata")
class Strata:
    prognosis: tuple[float, float]  # the mean and standard deviation of the predicted outcome
    centres: Floats  # (strata, arms + 1)
    counts: Integers  # (strata, arms); see `round_up_small_counts`

    def count_similar(self, overlap: Floats, predictions: Floats) -> Integers:
        """Return counts shaped (patients, arms), as are the main outcome's `predictions`."""
        return self.counts[
            _find_nearest(_compute_coordinates(overlap, predictions, self.prognosis), self.centres)
        ]


def fit_strata(overlap: Floats, predictions: Floats, arm: Integers, seed: int) -> Strata:
    """K-means (Lloyd 1982) on the log of each arm's overlap and the prognostic score.

    A stratum that becomes too small is dropped, and its patients join the nearest one.
    """
    outcome = predictions.mean(axis=1)
    prognosis = float(outcome.mean()), float(outcome.std()) or 1.0
    coordinates = _compute_coordinates(overlap, predictions, prognosis)
    sizes = np.bincount(arm)
    centres = coordinates[
        subsample_rows(np.arange(len(arm)), min(int(sizes.min()) // 25 + 1, _MAX_STRATA), seed)
    ]
    sample = coordinates[subsample_rows(np.arange(len(arm)), 20_000, seed)]
    # Big enough that an arm is not absent from a stratum by chance alone.
    min_size = min(
        8 * len(sample) / sizes.min() * max(len(arm) / len(sample), 1), len(sample) / len(centres)
    )
    min_size = max(min_size, MIN_CELL_SIZE)
    for _ in range(12):
        nearest = _find_nearest(sample, centres)
        retained = np.flatnonzero(np.bincount(nearest) >= min_size)
        centres = np.stack([sample[nearest == stratum].mean(axis=0) for stratum in retained])
    counts = np.zeros((len(centres), len(sizes)), dtype=int)
    np.add.at(counts, (_find_nearest(coordinates, centres), arm), 1)
    return Strata(prognosis, centres, round_up_small_counts(counts))


def round_up_small_counts(counts: Integers) -> Integers:
    """Return `counts` with each small count replaced by the top of its band: two, or nine."""
    return np.select(
        [counts == 0, counts <= 2, counts < MIN_CELL_SIZE], [0, 2, MIN_CELL_SIZE - 1], counts
    )


def _compute_coordinates(
    overlap: Floats, predictions: Floats, prognosis: tuple[float, float]
) -> Floats:
    z_scores = (predictions.mean(axis=1) - prognosis[0]) / prognosis[1]
    return np.column_stack([np.log(overlap.clip(MIN_STRATUM_OVERLAP)), z_scores.clip(-2, 2) / 2])


def _find_nearest(coordinates: Floats, centres: Floats) -> Integers:
    return ((centres**2).sum(axis=1) - 2 * coordinates @ centres.T).argmin(axis=1)
