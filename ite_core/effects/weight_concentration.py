"""The uncertainty that a sandwich variance omits when a few patients carry an arm's weight.

The sandwich then rests on those patients' residuals. If they happen to be small, the interval is
narrow although the arm is poorly represented and its covariates are still unbalanced.
"""

import numpy as np
from scipy.special import stdtrit

from ite_core._util.arrays import Floats
from ite_core.inference.scores import Scores
from ite_core.sampling.weights import compute_effective_size

# The degrees of freedom that the pooled residual variance counts for. Set by hand.
_PRIOR_DEGREES_OF_FREEDOM = 10.0


def estimate_concentration_covariance(scores: Scores) -> Floats:
    """Return a term to add to the covariance of the arms' means, (arms × targets) square.

    Each arm's sandwich variance is moderated upwards (Smyth 2004) towards the one that its pooled
    residual variance implies, according to its Satterthwaite degrees of freedom. It is then scaled
    to Student's t at Kish's effective size. The result is zero if each arm's weights are equal.
    """
    arm_count, target_count = scores.predictions.shape[1:]
    proportions = scores.sampling_design.relative_weights / len(scores)
    terms = (proportions[:, None, None] * scores.inverse_weights) * (
        scores.values[:, None] - scores.predictions
    )
    balancing_weights = scores.balancing_weights
    covariance = np.zeros((arm_count, target_count, arm_count, target_count))
    for arm in range(arm_count):
        rows = scores.arm == arm
        if not rows.any():
            continue
        # Clusters are the independent units. Each one's weight is its rows' root mean square.
        sum_by_cluster = scores.sampling_design.take(rows).sum_by_cluster
        sizes = sum_by_cluster(np.ones(rows.sum()))
        weights = np.sqrt(sum_by_cluster(balancing_weights[rows, arm] ** 2) / sizes)
        covariance[arm, :, arm] = _estimate_arm_covariance(
            sum_by_cluster(terms[rows, arm]), weights
        )
    return covariance.reshape(arm_count * target_count, -1)


def _estimate_arm_covariance(terms: Floats, weights: Floats) -> Floats:
    """`terms`, shaped (clusters, targets), sums the residuals times all their weights."""
    sandwich = terms.T @ terms
    if len(weights) < 2:
        return np.zeros_like(sandwich)
    squares, variances = weights**2, np.diag(sandwich)
    # Capped, so that the pooled variance rests on many patients but not on those of no weight.
    pooling_weights = weights.clip(max=weights.mean())
    pooled = np.average(terms**2 / squares[:, None], 0, pooling_weights) * squares.sum()
    degrees_of_freedom = squares.sum() ** 2 / (squares @ squares)
    prior_weight = _PRIOR_DEGREES_OF_FREEDOM / (_PRIOR_DEGREES_OF_FREEDOM + degrees_of_freedom)
    moderated = variances + prior_weight * (pooled - variances).clip(0)
    effective_size = max(compute_effective_size(weights), 2)
    inflation = stdtrit(effective_size - 1, 0.975) / stdtrit(len(weights) - 1, 0.975)
    excess = (moderated * inflation**2 - variances).clip(0)
    # Scaling the sandwich keeps the correlation between targets.
    scales = np.sqrt(excess / variances.clip(1e-300))
    return np.asarray(sandwich * np.outer(scales, scales))
