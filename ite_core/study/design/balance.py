"""Randomisation tests of the association between a column and the arm."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from ite_core._util.arrays import Floats, Integers

# The normal approximation needs this expected count in each cell of an indicator's 2 x 2 table.
MIN_EXPECTED_COUNT = 5
# A very large trial detects imbalances that change nothing. One is negligible if it is below the
# conventional standardised difference (Austin 2009), and adjusting for it would move the effect on
# every target by under this many standard errors.
NEGLIGIBLE_DIFFERENCE = 0.1
NEGLIGIBLE_SHIFT = 0.5


class BalanceTest:
    """The stratified linear permutation test (Hansen and Bowers 2008), for each arm in turn.

    Parameters
    ----------
    arm, units, strata : Integers
        For each row, its arm, its unit of randomisation, and the stratum within which units are
        exchangeable. A unit's value is the mean of its rows.
    targets : Floats
        The outcomes and the cost, shaped (rows, targets), with NaN where missing.
    clusters : Integers, optional
        Each row's cluster, if a cluster has a unit in several strata, as in a stepped wedge. Whole
        clusters are then permuted.
    """

    def __init__(
        self,
        arm: Integers,
        units: Integers,
        strata: Integers,
        targets: Floats,
        clusters: Integers | None = None,
    ) -> None:
        _, first_rows, self._units = np.unique(units, return_index=True, return_inverse=True)
        self._unit_sizes = np.bincount(self._units)
        self._strata = np.unique(strata[first_rows], return_inverse=True)[1]
        self._stratum_sizes = np.bincount(self._strata)
        self._clusters = None if clusters is None else clusters[first_rows]
        arms = np.unique(arm)
        tested_arms = arms[1:] if len(arms) == 2 else arms
        indicators = [self._average_by_unit(1.0 * (arm == index)) for index in tested_arms]
        self._min_proportions = [min(values.mean(), 1 - values.mean()) for values in indicators]
        self._arms = [self._centre_by_stratum(values) for values in indicators]
        imputed = pd.DataFrame(targets).apply(lambda column: column.fillna(column.mean())).fillna(0)
        self._targets = [
            self._centre_by_stratum(self._average_by_unit(values))[0]
            for values in imputed.to_numpy().T
        ]

    def compute_p_value(self, codes: Floats, is_categorical: bool) -> float:
        """Return the smallest p-value over arms and contrasts, with Bonferroni's correction.

        The contrasts are the missing-value indicator, and each level or else the ranks. A
        negligible imbalance has a p-value of 1.
        """
        p_values = [
            p_value
            for values in _iterate_contrasts(codes, is_categorical)
            for p_value in self._test_contrast(self._average_by_unit(values))
        ]
        return min(1.0, min(p_values, default=1.0) * max(len(p_values), 1))

    def _test_contrast(self, values: Floats) -> Iterator[float]:
        centred, sum_of_squares = self._centre_by_stratum(values)
        # Units that differ from a majority value, which is then the median.
        minority_count = np.count_nonzero(values != np.median(values))
        for (arm, arm_sum_of_squares), proportion in zip(
            self._arms, self._min_proportions, strict=True
        ):
            variance = sum_of_squares @ (arm_sum_of_squares / (self._stratum_sizes - 1).clip(1))
            if self._clusters is not None:
                variance = self._compute_cluster_variance(centred, arm)
            if variance > 1e-9 and minority_count * proportion >= MIN_EXPECTED_COUNT:
                z_score = abs(centred @ arm) / np.sqrt(variance)
                is_negligible = (
                    z_score < NEGLIGIBLE_DIFFERENCE * np.sqrt(arm @ arm)
                    and z_score * self._compute_max_correlation(centred) < NEGLIGIBLE_SHIFT
                )
                yield 1.0 if is_negligible else float(2 * ndtr(-z_score))

    def _compute_cluster_variance(self, centred: Floats, arm: Floats) -> float:
        """Return the permutation variance of `centred @ arm`, with covariances between strata."""
        scales = (self._stratum_sizes - 1).clip(1)[self._strata] ** -0.25
        by_cluster = [
            sparse.csr_array((values * scales, (self._clusters, self._strata)))
            for values in (centred, arm)
        ]
        return float(((by_cluster[0].T @ by_cluster[0]) * (by_cluster[1].T @ by_cluster[1])).sum())

    def _compute_max_correlation(self, centred: Floats) -> float:
        return max(
            float(abs(centred @ target) / np.sqrt((centred @ centred) * (target @ target) or 1.0))
            for target in self._targets
        )

    def _average_by_unit(self, values: Floats) -> Floats:
        return np.bincount(self._units, values) / self._unit_sizes

    def _centre_by_stratum(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the residuals from the stratum means, and their sum of squares by stratum."""
        centred = values - (np.bincount(self._strata, values) / self._stratum_sizes)[self._strata]
        return centred, np.bincount(self._strata, centred**2).astype(float)


def _iterate_contrasts(codes: Floats, is_categorical: bool) -> Iterator[Floats]:
    is_missing = np.isnan(codes)
    if is_missing.any():
        yield 1.0 * is_missing
    if not is_categorical:
        yield pd.Series(codes).rank(pct=True).fillna(0.5).to_numpy()
        return
    levels, counts = np.unique(codes[~is_missing], return_counts=True)
    if len(levels) == 2 and not is_missing.any():
        levels, counts = levels[1:], counts[1:]
    for level in levels[counts >= 2 * MIN_EXPECTED_COUNT]:
        yield 1.0 * (codes == level)
