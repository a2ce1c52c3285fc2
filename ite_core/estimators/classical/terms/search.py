"""Greedy selection of a few terms from millions of candidates.

The model resembles multivariate adaptive regression splines (Friedman 1991):

    g(E[Y(a) | x]) = Σ_k c_k 1{term k applies to arm a} Π_j f_kj(x)

Each f is a linear, step or hinge function of one feature, and g is the identity or the logit. Terms
minimise n log(RSS) + Σ penalty, an information criterion; c is then fitted by ridge regression. It
suits surfaces with a few thresholds and interactions, and needs a large study to select many.

Each round screens every product of a selected term and one more factor with three matrix products,
adds variants of the selected terms, and runs exact stepwise selection on the best candidates.
"""

from collections.abc import Iterator

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.estimators.classical.terms.factors import EVERY_ARM, FactorBasis, Term, make_term
from ite_core.numerics.basis import ABOVE, BELOW, LINEAR
from ite_core.numerics.stepwise import StepwiseRegression, compute_gram, orthonormalise_rows

# Limits on run time, set by hand.
_MAX_ROUNDS = 14
_MAX_TERMS = 120
_MAX_PARENTS = 100
_MAX_SCREENED_TERMS = 150
_MAX_SHORTLISTED_TERMS = 120
_MAX_ADDITIONS_PER_ROUND = 20
_CANDIDATE_CHUNK_SIZE = 64  # limits memory
_COLLINEARITY_TOLERANCE = 1e-4
# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_MAX_FACTORS = 3
# A term must reduce the RSS by this multiple of the noise variance, which grows with each choice
# in the term, as in the extended BIC. Specifying an arm is such a choice, so in a region with
# patients from one arm only, a signal is attributed to prognosis and not to effect modification.
# The arm penalty was added in response to failures on ACIC settings 36, 59 and 68.
_TERM_PENALTY, _FACTOR_PENALTY, _KNOT_PENALTY, _ARM_PENALTY = 3.0, 4.0, 2.0, 3.0


def search_terms(
    factors: FactorBasis, values: Floats, terms: list[Term], arm_count: int
) -> list[Term]:
    """Return the selected terms, starting from `terms`. `values` are scaled by sqrt(weights)."""
    best_score = np.inf
    if not factors.coarse_factors:
        return terms
    screen = _ProductScreen(factors)
    for _ in range(_MAX_ROUNDS):
        basis = orthonormalise_rows(factors.build_design(terms))
        residual = values - (basis @ values) @ basis
        noise_variance = max(residual @ residual / max(len(values) - 2 * len(terms), 1), 1e-6)
        candidates = [
            *screen.generate_candidates(terms, arm_count, residual),
            *_generate_variants(terms, factors, arm_count),
        ]
        current_terms = set(terms)
        candidates = [
            proposal for proposal in dict.fromkeys(candidates) if proposal not in current_terms
        ]
        pool = terms + _shortlist_candidates(candidates, factors, basis, residual)
        penalties = noise_variance * np.array([_compute_penalty(candidate) for candidate in pool])
        gram = compute_gram(factors.build_design(pool), values[None])
        regression = StepwiseRegression(gram, len(pool), _COLLINEARITY_TOLERANCE)
        for column in range(len(terms)):
            if regression.compute_rss_changes()[0, column] >= 0:
                regression.sweep_column(column)
        # A reduced entry penalty admits a better knot, after which the old one is eliminated.
        for _ in range(2):
            regression.add_columns(penalties / 3, min(_MAX_ADDITIONS_PER_ROUND, len(values) // 20))
            (rss,) = regression.residual_sums_of_squares
            regression.drop_columns(penalties * rss / (residual @ residual + 1e-12))
        selected = [pool[column] for column in np.flatnonzero(regression.is_selected)]
        (rss,) = regression.residual_sums_of_squares
        score = len(values) * np.log(rss + 1e-6 * len(values)) + sum(
            map(_compute_penalty, selected)
        )
        if score < best_score:
            terms = selected
        if score > best_score - 1 or len(terms) > min(_MAX_TERMS, len(values) / 5):
            break
        best_score = score
    return terms


def _compute_penalty(candidate: Term) -> float:
    arm, factors = candidate
    if not factors:
        return 0
    knot_count = sum(shape != LINEAR for _, shape, _ in factors)
    factor_penalty = _FACTOR_PENALTY * len(factors) + _KNOT_PENALTY * knot_count
    return _TERM_PENALTY + factor_penalty + (0 if arm == EVERY_ARM else _ARM_PENALTY)


def _shortlist_candidates(
    candidates: list[Term], factors: FactorBasis, basis: Floats, residual: Floats
) -> list[Term]:
    def compute_gains(chunk: list[Term]) -> Floats:
        design = factors.build_design(chunk)
        squared_norms = np.einsum("ij,ij->i", design, design)
        orthogonal_norms = squared_norms - ((design @ basis.T) ** 2).sum(axis=1)
        return (design @ residual) ** 2 / np.maximum(orthogonal_norms, 1e-3 * squared_norms + 1e-9)

    starts = range(0, len(candidates), _CANDIDATE_CHUNK_SIZE)
    candidate_gains = [
        gain
        for index in starts
        for gain in compute_gains(candidates[index : index + _CANDIDATE_CHUNK_SIZE])
    ]
    order = np.argsort(
        -np.divide(candidate_gains, [_compute_penalty(proposal) + 1e-9 for proposal in candidates])
    )
    return [
        candidates[index]
        for index in order[:_MAX_SHORTLISTED_TERMS]
        if factors.has_enough_support(candidates[index])
    ]


def _generate_variants(terms: list[Term], factors: FactorBasis, arm_count: int) -> Iterator[Term]:
    """Yield variants of `terms`. The screen underrates them, as they are nearly collinear."""
    for arm, term_factors in terms:
        if term_factors:
            yield from (make_term(other, *term_factors) for other in range(EVERY_ARM, arm_count))
        for index, factor in enumerate(term_factors):
            remaining = term_factors[:index] + term_factors[index + 1 :]
            if remaining:
                yield make_term(arm, *remaining)
            yield from (
                make_term(arm, *remaining, other) for other in factors.list_variants(factor)
            )
            if len(term_factors) < _MAX_FACTORS and factor[1] == LINEAR:
                yield make_term(arm, *term_factors, factor)


class _ProductScreen:
    """Scores each parent × factor product against the residual, adjusted for the parent only."""

    def __init__(self, factors: FactorBasis) -> None:
        self._factors = factors
        self._values = np.stack(
            [factors.evaluate_factor(factor) for factor in factors.coarse_factors]
        )
        self._squares = self._values**2
        features = [feature for feature, _, _ in factors.coarse_factors]
        self._starts = np.unique(features, return_index=True)[1]
        self._moments: dict[Term, Floats] = {}

    def generate_candidates(
        self, terms: list[Term], arm_count: int, residual: Floats
    ) -> Iterator[Term]:
        parents = list(dict.fromkeys(_generate_parents(terms, arm_count)))[:_MAX_PARENTS]
        design = self._factors.build_design(parents)
        self._cache_moments(parents, design)
        means, sums_of_squares = np.stack([self._moments[parent] for parent in parents], axis=1)
        products = np.multiply(design, residual, out=design)
        gains = (
            products @ self._values.T - means * products.sum(axis=1)[:, None]
        ) ** 2 / sums_of_squares
        feature_gains = np.maximum.reduceat(gains, self._starts, axis=1)
        ends = [*self._starts[1:], gains.shape[1]]
        for flat_index in np.argsort(-feature_gains, axis=None)[:_MAX_SCREENED_TERMS]:
            index, feature = divmod(int(flat_index), feature_gains.shape[1])
            start, (arm, term_factors) = self._starts[feature], parents[index]
            factor = self._factors.coarse_factors[
                start + gains[index, start : ends[feature]].argmax()
            ]
            yield make_term(arm, *term_factors, factor)
            if term_factors and factor[1] == ABOVE:
                yield make_term(arm, *term_factors, (factor[0], BELOW, factor[2]))

    def _cache_moments(self, parents: list[Term], design: Floats) -> None:
        uncached_indices = [
            index for index, parent in enumerate(parents) if parent not in self._moments
        ]
        weights = design[uncached_indices]
        weights *= weights
        totals = weights.sum(axis=1, keepdims=True).clip(1e-9)
        means, squares = weights @ self._values.T / totals, weights @ self._squares.T
        sums_of_squares = np.maximum(squares - totals * means**2, 1e-3 * squares + 1e-9)
        for index, moments in zip(
            uncached_indices, np.stack([means, sums_of_squares], axis=1), strict=True
        ):
            self._moments[parents[index]] = moments


def _generate_parents(terms: list[Term], arm_count: int) -> Iterator[Term]:
    yield from (make_term(arm) for arm in range(EVERY_ARM, arm_count))
    yield from (
        (arm, term_factors) for arm, term_factors in terms if len(term_factors) < _MAX_FACTORS
    )
    for arm, term_factors in terms:
        yield from (
            make_term(arm, *term_factors[:index], *term_factors[index + 1 :])
            for index in range(len(term_factors))
        )
    for arm, term_factors in terms:
        if len(term_factors) == 1:
            yield from (
                make_term(other, *term_factors)
                for other in range(EVERY_ARM, arm_count)
                if other != arm
            )
