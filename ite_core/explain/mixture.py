"""A Gaussian mixture of the study's covariates, from which synthetic patients are sampled.

The components model normal scores, not raw covariates. A sample is mapped back through each
covariate's marginal distribution, so it has valid categories, integer counts and values in range.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.privacy.aggregates import MIN_CELL_SIZE, find_pool_starts, pool_histogram
from ite_core.privacy.ranges import choose_rounding_step
from ite_core.storage.records import record
from ite_core.study.schema import Covariate, Schema
from ite_core.tables.kinds import MAX_CATEGORIES

MIN_COMPONENT_SIZE = 30
_MAX_BINS = MAX_CATEGORIES
_COMPONENT_COUNTS = (2, 3, 4, 6, 8)
_EM_ITERATIONS = 12
_DECIMALS = 2  # with more, a covariance would disclose how many patients have two rare flags
_MAX_FIT_ROWS = 2000
MAX_BINNED_VALUES = 20_000
# Without a floor, a component would collapse on to one value of a binary covariate.
_VARIANCE_FLOOR = 0.05
_RARE_VARIANCE = 0.3  # of the normal scores of a binary covariate with 10% prevalence


@record("mixture")
class Mixture:
    """A mixture with tied covariance. The last three fields have shape (covariates, bins)."""

    weights: Floats  # (components,)
    means: Floats  # (components, covariates)
    covariance: Floats
    values: Floats  # each bin's code, ascending; a covariate with fewer bins repeats its last
    cumulative: Floats  # the cumulative proportion of patients at each bin's upper edge
    cuts: Floats  # the normal score at each bin's upper edge

    def predict_membership(self, patient: Floats) -> Floats:
        """Return the patient's posterior component probabilities, given the observed values."""
        is_observed = ~np.isnan(patient)
        scores = _compute_normal_scores(patient[None], self.values, self.cumulative)[:, is_observed]
        covariance = self.covariance[np.ix_(is_observed, is_observed)]
        return _compute_responsibilities(
            scores, self.weights, self.means[:, is_observed], covariance
        )[0][:, 0]

    def sample_codes(self, count: int, probabilities: Floats, rng: np.random.Generator) -> Floats:
        """Return the codes of `count` synthetic patients, with component `probabilities`."""
        return self._look_up_codes(self.cuts, self._sample_scores(count, probabilities, rng))

    def sample_balanced(self, count: int, rng: np.random.Generator) -> Floats:
        """Sample from the whole mixture, with each marginal matched exactly to the study's."""
        ranks = self._sample_scores(count, self.weights, rng).argsort(axis=0).argsort(axis=0)
        return self._look_up_codes(self.cumulative, (ranks + 0.5) / count)

    def sample_independent(self, count: int, rng: np.random.Generator) -> Floats:
        """Sample each covariate independently from its marginal, as LIME does."""
        return self._look_up_codes(self.cumulative, rng.random((count, len(self.values))))

    def rank_by_covariance(self) -> list[int]:
        """Return covariate indices in descending order of their largest absolute covariance."""
        covariances = np.abs(self.covariance + self.means.T * self.weights @ self.means)
        np.fill_diagonal(covariances, 0)
        return np.argsort(-covariances.max(axis=0).round(9), kind="stable").tolist()

    def _sample_scores(self, count: int, probabilities: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((count, len(self.values)))
        components = rng.choice(len(probabilities), count, p=probabilities)
        return self.means[components] + noise @ np.linalg.cholesky(self.covariance).T

    def _look_up_codes(self, upper_edges: Floats, positions: Floats) -> Floats:
        columns = zip(self.values, upper_edges, positions.T, strict=True)
        return np.array(
            [
                values[edges[:-1].searchsorted(column_values)]
                for values, edges, column_values in columns
            ]
        ).T


def fit_mixture(schema: Schema, codes: Floats, seed: int) -> Mixture:
    """Fit a mixture, selecting the component count by BIC. No component has only a few patients."""
    bins = [_bin_covariate(*pair, seed) for pair in zip(schema.covariates, codes.T, strict=True)]
    values, cumulative = np.array(bins).transpose(1, 0, 2)
    scores = _compute_normal_scores(
        codes[subsample_rows(np.arange(len(codes)), _MAX_FIT_ROWS, seed)], values, cumulative
    )
    moments = scores.T @ scores / len(scores) + _VARIANCE_FLOOR * np.eye(len(values))
    rng = np.random.default_rng(seed)
    fits = [
        _run_em(scores, moments, component_count, rng)
        for component_count in (1, *_COMPONENT_COUNTS)
    ]
    _, weights, means, covariance = max(fits, key=lambda fit: fit[0])
    covariance = _correct_attenuation(covariance, scores)
    return build_mixture(weights, means, covariance, values, cumulative)


def build_mixture(
    weights: Floats, means: Floats, covariance: Floats, values: Floats, cumulative: Floats
) -> Mixture:
    grid, means = np.linspace(-6, 6, 97), means.round(_DECIMALS)
    stds = np.sqrt(np.diag(covariance))
    marginal_cdf = np.tensordot(weights, ndtr((grid - means[..., None]) / stds[:, None]), 1)
    cuts = np.array([np.interp(*pair, grid) for pair in zip(cumulative, marginal_cdf, strict=True)])
    return Mixture(weights, means, covariance, values, cumulative, cuts)


def _correct_attenuation(covariance: Floats, scores: Floats) -> Floats:
    """Ties attenuate correlations in scoring and again in sampling; correct for the second."""
    scale_factors = scores.var(axis=0).clip(_RARE_VARIANCE, 1) ** -0.5
    corrected = covariance * np.outer(scale_factors, scale_factors)
    np.fill_diagonal(corrected, np.diag(covariance))
    return round_covariance(corrected)


def round_covariance(covariance: Floats) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance.round(_DECIMALS))
    return eigenvectors * eigenvalues.clip(_VARIANCE_FLOOR) @ eigenvectors.T


def _bin_covariate(covariate: Covariate, column: Floats, seed: int) -> Floats:
    """Return bin values and cumulative proportions. Numbers are pooled to hide exact values."""
    observed = column[subsample_rows(np.flatnonzero(~np.isnan(column)), MAX_BINNED_VALUES, seed)]
    values, counts = np.unique(observed, return_counts=True)
    if not covariate.levels:
        midpoints = (counts.cumsum() - counts / 2) / len(observed)
        bin_indices = (midpoints * min(max(len(observed) // MIN_CELL_SIZE, 2), _MAX_BINS)).astype(
            int
        )
        starts = np.unique(bin_indices, return_index=True)[1]
        totals, counts = np.add.reduceat(values * counts, starts), np.add.reduceat(counts, starts)
        values = totals / counts
    return pool_bins(covariate, values, counts)


def pool_bins(covariate: Covariate, values: Floats, counts: Floats | Integers) -> Floats:
    """Pool bins to at least ten patients, rounded so that no value among ties can be inferred."""
    starts = find_pool_starts(counts)
    sizes = np.add.reduceat(counts, starts)
    if covariate.levels:
        values = values[np.flatnonzero(pool_histogram(counts.astype(int)))]
    else:
        step = 1 if covariate.is_integer else choose_rounding_step(covariate.scale / _MAX_BINS)
        means = np.add.reduceat(values * counts, starts) / sizes
        values = ((means / step).round() * step).clip(covariate.low, covariate.high)
    padded = np.minimum(np.arange(_MAX_BINS), len(values) - 1)
    return np.stack([values, sizes.cumsum() / sizes.sum()])[:, padded]


def _compute_normal_scores(codes: Floats, values: Floats, cumulative: Floats) -> Floats:
    """Return the normal score of each value's bin midpoint, or zero for a missing value."""
    midpoints = ndtri(cumulative - np.diff(cumulative, prepend=0) / 2)
    edges = (values[:, 1:] + values[:, :-1]) / 2
    last_bin = (cumulative < 1).sum(axis=1)
    bin_indices = np.array(
        [
            column_edges.searchsorted(column_values)
            for column_edges, column_values in zip(edges, codes.T, strict=True)
        ]
    )
    scores = np.take_along_axis(midpoints, np.minimum(bin_indices, last_bin[:, None]), axis=1).T
    return np.where(np.isnan(codes), 0, scores)


def _compute_responsibilities(
    scores: Floats, weights: Floats, means: Floats, covariance: Floats
) -> tuple[Floats, float]:
    """Return responsibilities, (components, patients), and their part of the log likelihood."""
    slopes = np.linalg.solve(covariance, means.T).T
    logits = slopes @ scores.T + (np.log(weights) - (slopes * means).sum(axis=1) / 2)[:, None]
    max_logits = logits.max(axis=0)
    exponentials = np.exp(logits - max_logits)
    total = exponentials.sum(axis=0)
    return exponentials / total, float((max_logits + np.log(total)).sum())


def _run_em(
    scores: Floats, moments: Floats, component_count: int, rng: np.random.Generator
) -> tuple[float, Floats, Floats, Floats]:
    """Run EM; return -BIC / 2 (up to a constant), the weights, the means and the covariance.

    Unlike scikit-learn's GaussianMixture, it drops a component with only a few patients.
    """
    row_count, covariate_count = scores.shape
    initial_means = scores[rng.integers(row_count, size=component_count)]
    responsibilities, _ = _compute_responsibilities(
        scores, np.ones(component_count), initial_means, np.eye(covariate_count)
    )
    for _ in range(_EM_ITERATIONS if component_count > 1 else 1):
        sizes = responsibilities.sum(axis=1)
        keep_mask = sizes >= np.minimum(MIN_COMPONENT_SIZE, sizes.max())
        if not keep_mask.all():
            responsibilities = responsibilities[keep_mask] + 1e-12
            responsibilities /= responsibilities.sum(axis=0)
            sizes = responsibilities.sum(axis=1)
        weights, means = sizes / row_count, responsibilities @ scores / sizes[:, None]
        covariance = moments - means.T * weights @ means
        responsibilities, log_likelihood = _compute_responsibilities(
            scores, weights, means, covariance
        )
    gaussian_term = np.linalg.slogdet(covariance)[1] + np.trace(
        np.linalg.solve(covariance, moments)
    )
    penalty = len(weights) * (covariate_count + 1) * np.log(row_count)
    return log_likelihood - (row_count * gaussian_term + penalty) / 2, weights, means, covariance
