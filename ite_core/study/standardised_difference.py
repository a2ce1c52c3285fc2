"""The standardised mean difference, as the baseline table and the balance chart both show it."""

from itertools import combinations

import numpy as np

from ite_core._util.arrays import Floats, Integers


def compute_standardised_difference(
    values: Floats,
    arm: Integers,
    weights: Floats | None = None,
    sample_weights: Floats | None = None,
) -> float:
    """Return the largest standardised mean difference between two arms (Austin and Stuart 2015).

    Parameters
    ----------
    values
        One covariate, or one category's indicator, shaped (patients,). NaN values are omitted.
    arm
        Each patient's arm index.
    weights
        Each patient's weight in the arm's mean. The variances do not use it, so differences
        before and after weighting share one denominator.
    sample_weights
        Each patient's sampling weight, for the variances.

    Returns
    -------
    float
        The later arm's mean less the earlier arm's, over the root of their mean variance. It is
        NaN if `values` is constant, or if no two arms each have two known values.
    """
    is_known = ~np.isnan(values)
    values, arm = values[is_known].astype(float), arm[is_known]
    weights = np.ones(len(values)) if weights is None else weights[is_known]
    sample_weights = np.ones(len(values)) if sample_weights is None else sample_weights[is_known]
    if not len(values) or not np.ptp(values):
        return np.nan
    moments = [
        (
            np.average(values[rows], weights=weights[rows]),
            np.cov(values[rows], aweights=sample_weights[rows]),
        )
        for rows in (arm == index for index in range(arm.max() + 1))
        if rows.sum() > 1 and weights[rows].any()
    ]
    # Two arms that are each constant have no pooled variance, so the overall variance is used.
    differences = [
        (second_mean - first_mean) / np.sqrt((first_variance + second_variance) / 2 or values.var())
        for (first_mean, first_variance), (second_mean, second_variance) in combinations(moments, 2)
    ]
    return float(max(differences, key=abs, default=np.nan))
