"""A sparse Bayesian regression on the features and their pairwise products, for each arm.

    E[Y(a) | x] = c_a + x·β_a + x'Q_a x + r_a x·β_0 + s_a x'Q_0 x

β and Q each have a spike-and-slab prior. Arm 0 is the largest, and r and s are the loadings of
another arm on its response surface. It assumes that the surface is approximately quadratic.
"""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.estimators.classical.sparse import UNPENALISED, SparsePosterior
from ite_core.estimators.contract import Sample
from ite_core.privacy.aggregates import MIN_CELL_SIZE, mark_off_median
from ite_core.privacy.ranges import compute_outer_bounds
from ite_core.storage.records import record

# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_MAX_PAIRED_FEATURES = 28  # features whose pairwise products are candidates
_ITERATION_COUNT = 14
_EXTRAPOLATION_MARGIN = 1.0  # standard deviations beyond a feature's bounds at which it is clipped
_NOISE_PRIOR_SAMPLE_SIZE = (
    30  # prior sample size of the first arm's noise variance in a smaller arm
)


@record("quadratic")
class QuadraticPredictor:
    intercepts: Floats  # (arms,)
    slopes: Floats  # (features, arms)
    paired_indices: Integers
    quadratic_forms: Floats  # (arms, paired, paired)
    limits: Floats  # (2, features)

    def predict(self, features: Floats) -> Floats:
        features = features.clip(*self.limits)
        paired_features = features[:, self.paired_indices]
        quadratic_terms = ((paired_features @ self.quadratic_forms) * paired_features).sum(axis=2).T
        return (self.intercepts + features @ self.slopes + quadratic_terms)[..., None]


def fit_quadratic(train: Sample, validation: Sample, seed: int) -> QuadraticPredictor:
    """Fit the largest arm first, then use its fitted surface as regressors for the other arms."""
    limits = compute_outer_bounds(train.features, _EXTRAPOLATION_MARGIN)
    features, feature_count = train.features.clip(*limits).astype(float), train.features.shape[1]
    paired = _screen_features(features, train.values[:, 0])
    first, second = np.triu_indices(len(paired))
    is_binary = np.array([len(np.unique(column)) <= 2 for column in features[:, paired].T])
    is_atypical = mark_off_median(features[:, paired]).astype(np.float32)
    # A binary feature's square is redundant, and a product needs enough rows with both factors.
    is_supported = (first != second) | ~is_binary[first]
    is_supported &= (is_atypical.T @ is_atypical)[first, second] >= MIN_CELL_SIZE
    first, second = first[is_supported], second[is_supported]
    products = features[:, paired[first]] * features[:, paired[second]]
    design = np.column_stack([np.ones(len(features)), features, products])
    groups = np.r_[UNPENALISED, np.zeros(feature_count, dtype=int), np.ones(len(first), dtype=int)]
    coefficients, noise_variance = np.zeros((train.arm_count, len(groups))), None
    for arm in range(train.arm_count):
        rows = train.arm == arm
        first_arm_coefficients = np.column_stack(
            [coefficients[0] * (groups == group) for group in (0, 1)]
        )
        estimates, arm_noise_variance = _fit_sparse_regression(
            np.hstack([design[rows], design[rows] @ first_arm_coefficients]),
            train.values[rows, 0],
            train.weights[rows, 0],
            np.r_[groups, UNPENALISED, UNPENALISED],
            noise_variance,
        )
        coefficients[arm], noise_variance = (
            estimates[:-2] + first_arm_coefficients @ estimates[-2:],
            noise_variance or arm_noise_variance,
        )
    forms = np.zeros((train.arm_count, len(paired), len(paired)))
    forms[:, first, second] = coefficients[:, 1 + feature_count :]
    return QuadraticPredictor(
        coefficients[:, 0], coefficients[:, 1 : 1 + feature_count].T, paired, forms, limits
    )


def _screen_features(features: Floats, values: Floats) -> Integers:
    """Return the indices of the features most correlated with `values` or with `abs(values)`."""
    standardised = features / features.std(axis=0).clip(1e-6)
    magnitudes = np.abs(values) - np.abs(values).mean()
    relevance = (values @ standardised) ** 2 + (magnitudes @ standardised) ** 2
    return np.sort(np.argsort(-relevance)[:_MAX_PAIRED_FEATURES])


def _fit_sparse_regression(
    design: Floats, values: Floats, weights: Floats, groups: Integers, prior_variance: float | None
) -> tuple[Floats, float]:
    weighted = design.T * weights
    gram, moments = weighted @ design, weighted @ values
    posterior, noise_variance = SparsePosterior(groups), prior_variance or 0.3
    posterior.precisions[-2:] = 3.0
    prior_sample_size = _NOISE_PRIOR_SAMPLE_SIZE if prior_variance else 1
    prior_sum_of_squares = prior_sample_size * (prior_variance or 1e-4)
    for _ in range(_ITERATION_COUNT):
        estimates = posterior.update_sites(gram / noise_variance, moments / noise_variance)
        squared_error = float(weights @ (values - design @ estimates) ** 2)
        noise_variance = (squared_error + prior_sum_of_squares) / (
            np.maximum(weights.sum() - posterior.degrees_of_freedom, 0) + prior_sample_size
        )
    return estimates, float(noise_variance)
