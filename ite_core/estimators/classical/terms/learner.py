"""Term search, repeated on more rows and fewer features if the study is very large."""

import numpy as np
from scipy.special import chdtri

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.sampling import split_into_chunks
from ite_core.estimators.classical.by_target import compute_row_limit
from ite_core.estimators.classical.terms.factors import EVERY_ARM, FactorBasis, Term, make_term
from ite_core.estimators.classical.terms.search import search_terms
from ite_core.estimators.contract import Sample
from ite_core.numerics.basis import evaluate_basis
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN, Likelihood
from ite_core.numerics.ridge import INTERCEPT_PENALTY, solve_ridge_path
from ite_core.numerics.stepwise import orthonormalise_rows
from ite_core.privacy.ranges import compute_outer_bounds
from ite_core.storage.records import record

# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_EXTRAPOLATION_MARGIN = 2.0  # standard deviations beyond a feature's bounds at which it is clipped
_MAX_LEVERAGE = 0.9  # added in response to failures on ACIC settings 36, 59 and 68
# Limits on run time and memory, set by hand.
_MAX_INITIAL_CELLS = 1_200_000  # rows × features, in the first search
_MAX_PAIRED_CELLS = 26_000_000  # rows × features², in a later search
_MIN_ROW_GROWTH = 1.5  # factor by which the row count must grow to justify another search
# A feature stays in the search if the residuals differ between its quantile bins, at this p-value.
_BIN_COUNT, _SCREENING_P_VALUE = 8, 0.01
# The ridge penalty on a term, as a multiple of its variance.
_RELATIVE_PENALTIES = {GAUSSIAN: 0.1, BERNOULLI: 2.0}


@record("terms")
class TermsPredictor:
    terms: tuple[Term, ...]
    coefficients: Floats  # (terms, arms)
    limits: Floats  # (2, features)
    likelihood: Likelihood

    def predict(self, features: Floats) -> Floats:
        used_features = sorted({feature for _, factors in self.terms for feature, _, _ in factors})
        columns = dict(
            zip(
                used_features,
                features[:, used_features].clip(*self.limits[:, used_features]).T,
                strict=True,
            )
        )
        design = np.ones((len(self.terms), len(features)), dtype=np.float32)
        for row, (_, factors) in zip(design, self.terms, strict=True):
            for feature, shape, knot in factors:
                row *= evaluate_basis(columns[feature], shape, knot)
        scores = (design.T @ self.coefficients)[..., None]
        return self.likelihood.invert_link(scores)


def fit_terms(train: Sample, validation: Sample, seed: int) -> TermsPredictor:
    """Search for terms on a subsample, then on more rows with only the relevant features.

    A weak effect needs many rows, but run time grows with rows × feature pairs. Most features are
    irrelevant, so each search screens them to allow more rows in the next.
    """
    order, feature_count = (
        np.random.default_rng(seed).permutation(len(train.arm)),
        train.features.shape[1],
    )
    row_count = compute_row_limit(_MAX_INITIAL_CELLS, train)
    intercepts = [make_term(arm) for arm in range(train.arm_count)]
    predictor = _fit_on_rows(
        train, np.sort(order[:row_count]), np.ones(feature_count, dtype=bool), intercepts
    )
    while len(order) >= _MIN_ROW_GROWTH * row_count:
        is_relevant = _screen_residuals(train, predictor)
        is_relevant[[feature for _, factors in predictor.terms for feature, _, _ in factors]] = True
        if (
            next_row_count := _MAX_PAIRED_CELLS // max(int(is_relevant.sum()), 1) ** 2
        ) < _MIN_ROW_GROWTH * row_count:
            break
        predictor, row_count = (
            _fit_on_rows(
                train, np.sort(order[:next_row_count]), is_relevant, list(predictor.terms)
            ),
            next_row_count,
        )
    return predictor


def _fit_on_rows(
    train: Sample, rows: Integers, is_candidate: Flags, initial_terms: list[Term]
) -> TermsPredictor:
    values, weights, likelihood = (
        train.values[rows, 0],
        train.weights[rows, 0],
        train.likelihoods[0],
    )
    limits = compute_outer_bounds(train.features[rows], _EXTRAPOLATION_MARGIN)
    factors = FactorBasis(
        train.features[rows].clip(*limits) * is_candidate, train.arm[rows], weights
    )
    terms = search_terms(factors, values * np.sqrt(weights), initial_terms, train.arm_count)
    weighted = factors.build_design(terms)
    design = (weighted / np.sqrt(weights)).T
    # Exclude high-leverage rows: two terms that differ in one row would fit its outlier exactly.
    weights = weights * ((orthonormalise_rows(weighted) ** 2).sum(axis=0) < _MAX_LEVERAGE)
    penalty = np.where(
        [not term_factors for _, term_factors in terms],
        INTERCEPT_PENALTY,
        design.var(axis=0) * _RELATIVE_PENALTIES[likelihood] + 1e-6,
    )
    coefficients = next(solve_ridge_path(design, values, weights, likelihood, [penalty]))
    applies_to_arm = [
        [term_arm in (EVERY_ARM, arm) for arm in range(train.arm_count)] for term_arm, _ in terms
    ]
    return TermsPredictor(
        tuple(terms), coefficients[:, None] * np.array(applies_to_arm), limits, likelihood
    )


def _screen_residuals(train: Sample, predictor: TermsPredictor) -> Flags:
    """Return, for each feature, whether residuals differ by its quantile bin and arm (ANOVA)."""
    predictions = np.concatenate(
        [predictor.predict(chunk) for chunk in split_into_chunks(train.features, 50_000)]
    )
    residuals = train.values[:, 0] - predictions[np.arange(len(predictions)), train.arm, 0]
    weighted_residuals, is_relevant = train.weights[:, 0] * residuals, []
    weighted_residuals -= (
        np.bincount(train.arm, weighted_residuals) / np.bincount(train.arm).clip(1)
    )[train.arm]
    for column in train.features.T:
        edges = np.quantile(column, np.arange(1, _BIN_COUNT) / _BIN_COUNT)
        cell = edges.searchsorted(column) * train.arm_count + train.arm
        sums, variances = (
            np.bincount(cell, weighted_residuals),
            np.bincount(cell, weighted_residuals**2),
        )
        is_occupied = variances > 0
        is_relevant.append(
            (sums[is_occupied] ** 2 / variances[is_occupied]).sum()
            > chdtri(is_occupied.sum(), _SCREENING_P_VALUE)
        )
    return np.array(is_relevant)
