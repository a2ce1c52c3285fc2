"""The bias from a hidden confounder, measured against the strongest known covariate.

This is the omitted variable bound of Cinelli and Hazlett 2020, for a linear regression of the
result on the arm and the covariates. It is approximate where effects or surfaces are not linear.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.sampling.weights import compute_effective_size


@dataclass(frozen=True)
class ConfounderBenchmark:
    """One covariate's partial R² with the arm and with the result, given all the others."""

    covariate: int
    arm_r_squared: float
    outcome_r_squared: float
    scale: float  # the residual standard deviation of the result, over that of the arm

    def compute_max_bias(self, multiple: float) -> float:
        """Return the maximum bias from an independent confounder `multiple` times as strong."""
        arm_strength = multiple * self.arm_r_squared / (1 - self.arm_r_squared)
        if arm_strength >= 1:
            return np.inf
        # Conditioning on the arm, a collider, correlates the confounder with the covariate.
        collider_r_squared = (
            multiple
            * self.arm_r_squared**2
            / ((1 - multiple * self.arm_r_squared) * (1 - self.arm_r_squared))
        )
        outcome_multiple = (np.sqrt(multiple) + np.sqrt(collider_r_squared)) ** 2 / (
            1 - collider_r_squared
        )
        outcome_strength = min(
            outcome_multiple * self.outcome_r_squared / (1 - self.outcome_r_squared), 1
        )
        return float(self.scale * np.sqrt(outcome_strength * arm_strength / (1 - arm_strength)))

    def solve_strength_multiple(self, effect: float) -> float:
        """Return the multiple of this covariate's strength at which the bias equals `effect`."""
        from scipy.optimize import brentq  # slow to import

        max_multiple = (1 - 1e-9) * (1 - self.arm_r_squared) / max(self.arm_r_squared, 1e-12)
        if self.compute_max_bias(max_multiple) < abs(effect):
            return np.inf
        return float(
            brentq(lambda multiple: self.compute_max_bias(multiple) - abs(effect), 0, max_multiple)
        )


def find_strongest_covariate(
    features: Floats,
    feature_to_covariate: Integers,
    treated: Floats,
    outcome: Floats,
    weights: Floats | None = None,
) -> ConfounderBenchmark:
    """Return the benchmark with the largest bias. `feature_to_covariate` groups the features."""
    columns = np.column_stack([features, treated, outcome]).astype(float)
    weights = np.ones(len(outcome)) if weights is None else weights
    columns -= np.average(columns, axis=0, weights=weights)
    columns *= np.sqrt(weights)[:, None]
    gram, feature_count = columns.T @ columns, features.shape[1]
    arm_strength, arm_rss = _compute_partial_r_squared(gram[:-1, :-1], feature_to_covariate)
    outcome_strength, outcome_rss = _compute_partial_r_squared(
        gram, np.append(feature_to_covariate, -1)
    )
    # Subtract the partial R² expected under the null, which grows with the number of features.
    null_r_squared = np.bincount(feature_to_covariate) / max(
        compute_effective_size(weights) - feature_count - 2, 1
    )
    r_squared = np.clip(
        [arm_strength - null_r_squared, outcome_strength - null_r_squared], 1e-12, 1 - 1e-9
    )
    scale = float(np.sqrt(outcome_rss / arm_rss))
    benchmarks = [
        ConfounderBenchmark(covariate_index, arm_r_squared, outcome_r_squared, scale)
        for covariate_index, (arm_r_squared, outcome_r_squared) in enumerate(r_squared.T.tolist())
    ]
    return max(benchmarks, key=lambda benchmark: benchmark.compute_max_bias(1))


def _compute_partial_r_squared(
    gram: Floats, feature_to_covariate: Integers
) -> tuple[Floats, float]:
    """Return each covariate's partial R² for the last column, and the residual sum of squares."""
    # A category's indicators are collinear, so a small ridge replaces dropping one of them.
    inverse = np.linalg.inv(gram[:-1, :-1] + np.diag(1e-8 * np.diag(gram)[:-1] + 1e-9))
    slopes = inverse @ gram[:-1, -1]
    rss = max(float(gram[-1, -1] - slopes @ gram[:-1, -1]), 1e-12 * gram[-1, -1], 1e-300)
    blocks = (
        feature_to_covariate == covariate_index
        for covariate_index in range(feature_to_covariate.max() + 1)
    )
    gains = np.array(
        [
            slopes[block] @ np.linalg.solve(inverse[np.ix_(block, block)], slopes[block])
            for block in blocks
        ]
    )
    return gains / (gains + rss), rss
