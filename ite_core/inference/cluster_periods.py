"""Corrections to the scores where whole clusters were randomised within strata or periods."""

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.study.blueprint import Cohort
from ite_core.study.design.strata import combine_groups, compute_arm_proportions


def compute_stratum_weights(cohort: Cohort) -> Floats:
    """Return each patient's overlap weight (Li and Li 2019), whose nonzero values average 1.

    A period then counts by its information, as in a regression on the arm and the period. Inverse
    propensity weights alone would let the first cluster to switch dominate the variance.
    """
    proportions = compute_arm_proportions(cohort.arm, combine_groups(cohort.strata))
    with np.errstate(divide="ignore"):  # a stratum that lacks an arm gets a weight of 0
        weights = 1 / (1 / proportions).sum(axis=1)
    return weights * np.count_nonzero(weights) / weights.sum().clip(1e-12)


def compute_cluster_inflation(cohort: Cohort) -> float | None:
    """Return the factor that restores the residuals' cluster sums, or None without a cluster.

    Fitting site effects leaves the sums unchanged if patients were assigned singly. If clusters
    were assigned, each stratum's effect costs one degree of freedom among its clusters.
    """
    if not cohort.is_cluster_randomised_in_strata:
        return 1.0 if cohort.setup.cluster else None
    strata = combine_groups(cohort.strata)
    cell_count = combine_groups(np.column_stack([cohort.clusters, strata])).max() + 1
    return float(np.sqrt(cell_count / (cell_count - strata.max() - 1)))


def estimate_baseline_offsets(cohort: Cohort, residuals: Floats, weights: Floats) -> Floats:
    """Return each patient's cluster effect, as predicted by the periods before any treatment.

    Those periods cannot depend on the order in which clusters switch, so subtracting the offsets
    adds precision and no bias, even if the effect grows with time on treatment. `residuals`,
    `weights` and the result are shaped (n_patients, n_targets). Other designs get zeros.
    """
    offsets = np.zeros_like(residuals)
    if not cohort.is_cluster_randomised_in_strata:
        return offsets
    strata = combine_groups(cohort.strata)
    is_baseline = compute_arm_proportions(cohort.arm, strata)[:, 0] == 1
    for index, (values, target_weights) in enumerate(zip(residuals.T, weights.T, strict=True)):
        if target_weights @ is_baseline > 0:
            centred = values - _compute_group_means(values, target_weights, strata)[strata]
            offsets[:, index] = _predict_cluster_effects(
                centred, target_weights, cohort.clusters, strata, is_baseline
            )[cohort.clusters]
    return offsets - offsets.mean(axis=0)


def _predict_cluster_effects(
    residuals: Floats, weights: Floats, clusters: Integers, strata: Integers, is_baseline: Flags
) -> Floats:
    """Return the best linear predictor of each cluster's effect from its baseline mean.

    The model has a cluster effect, a cluster-by-period effect and patient noise (Hooper et al.
    2016), whose variances are estimated by moments.
    """
    cells = combine_groups(np.column_stack([clusters, strata]))
    cell_means, cell_sizes = (
        _compute_group_means(residuals, weights, cells),
        np.bincount(cells, weights),
    )
    cell_count = int(np.count_nonzero(cell_sizes))
    patient_variance = weights @ (residuals - cell_means[cells]) ** 2
    patient_variance /= max(int(np.count_nonzero(weights)) - cell_count, 1)
    interactions = cell_means[cells] - _compute_group_means(residuals, weights, clusters)[clusters]
    degrees_of_freedom = max(cell_count - clusters.max() - strata.max() - 1, 1)
    mean_square = weights @ interactions**2 / degrees_of_freedom
    period_variance = max(float(mean_square - patient_variance), 0.0) * cell_count / weights.sum()

    baseline_weights = weights * is_baseline
    means = _compute_group_means(residuals, baseline_weights, clusters)
    sizes = np.bincount(clusters, baseline_weights)
    noise = period_variance + patient_variance / sizes.clip(1e-12)
    total_variance = (
        sizes @ means**2 / sizes.sum() * (1 + 1 / max(int(np.count_nonzero(sizes)) - 1, 1))
    )
    cluster_variance = max(total_variance - sizes @ noise / sizes.sum(), 0)
    return np.asarray(means * cluster_variance / (cluster_variance + noise).clip(1e-300))


def _compute_group_means(values: Floats, weights: Floats, groups: Integers) -> Floats:
    return np.bincount(groups, weights * values) / np.bincount(groups, weights).clip(1e-12)
