"""The Bayesian regression that each Newton step of a hazard model solves."""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from ite_core._util.arrays import Floats, Integers
from ite_core.estimators.hazard.single_effects import SingleEffects
from ite_core.estimators.hazard.terms import HazardBasis
from ite_core.numerics.ridge import make_arm_contrasts

# Prior standard deviations of the dense slopes: those shared by the arms, and the arms'
# deviations from them. Each pair is weighted by its marginal likelihood.
_PRIOR_SCALE_GRID = np.array([*product((0.003, 0.04, 0.1, 0.2), (0.002, 0.01, 0.04, 0.12))])


def build_scaled_contrasts(arm_count: int) -> Floats:
    """Return symmetric contrasts, (arms, arms - 1). A unit coefficient separates two arms by 1."""
    return make_arm_contrasts(arm_count) / np.sqrt(2)


class HazardRegression:
    """Weighted least squares on patient-period data, without materialising the long table.

    The baseline and every feature's small slopes have normal priors and are integrated out, which
    leaves a quadratic likelihood for the sparse effects.
    """

    def __init__(
        self, values: Floats, arm: Integers, time: Floats, terms: HazardBasis, prior: Floats
    ) -> None:
        self._time, arm_count = time, len(time)
        self._rows = [np.flatnonzero(arm == arm_index) for arm_index in range(arm_count)]
        self._values = [values[rows] for rows in self._rows]
        self._sparse = SingleEffects(prior, terms.feature, arm_count)
        loadings = np.column_stack([np.ones(arm_count), build_scaled_contrasts(arm_count)])
        linear_terms = np.eye(len(prior))[:, terms.is_linear]
        self._dense = np.stack([np.kron(loading, linear_terms) for loading in loadings])
        self._is_arm_deviation = (np.arange(self._dense.shape[2]) >= linear_terms.shape[1]).astype(
            int
        )
        self._prior_scales = _PRIOR_SCALE_GRID[0]

    def compute_linear_predictor(self, slopes: Floats) -> Floats:
        linear_predictor = np.empty(sum(map(len, self._rows)))
        for rows, values, arm_slopes in zip(self._rows, self._values, slopes, strict=True):
            linear_predictor[rows] = values @ arm_slopes.astype(np.float32)
        return linear_predictor

    def solve_step(
        self, weights: Floats, working: Floats, loading: Floats
    ) -> tuple[Floats, Floats]:
        """Return the baseline and the slopes, for an already weighted `working` response."""
        statistics = [
            self._compute_sufficient_statistics(arm, weights, working, loading)
            for arm in range(len(self._rows))
        ]
        grams, moments, crosses, normal_grams, normal_moments = map(
            np.stack, zip(*statistics, strict=True)
        )
        normal_gram, normal_moment = normal_grams.sum(axis=0), normal_moments.sum(axis=0)
        covariance = np.linalg.inv(
            normal_gram + np.diag(self._get_prior_precisions(self._prior_scales))
        )

        def compute_residual_moment(sparse: Floats) -> Floats:
            return normal_moment - np.einsum("anj,aj->n", crosses, sparse)

        def compute_score(sparse: Floats) -> Floats:
            fitted_moments = (grams @ sparse[..., None])[..., 0]
            return (
                moments - fitted_moments - (covariance @ compute_residual_moment(sparse)) @ crosses
            )

        diagonal_blocks = np.einsum("ajj,ab->jab", grams, np.eye(len(grams)))
        self._sparse.update_posterior(
            compute_score,
            diagonal_blocks - np.einsum("anj,bnj->jab", crosses, covariance @ crosses),
        )
        sparse = self._sparse.coefficients
        residual_moment = compute_residual_moment(sparse)
        time_coefficients, dense = np.split(covariance @ residual_moment, [self._time.shape[2]])
        evidence = [
            self._compute_log_evidence(normal_gram, residual_moment, prior_scales)
            for prior_scales in _PRIOR_SCALE_GRID
        ]
        self._prior_scales = np.sqrt(softmax(evidence) @ _PRIOR_SCALE_GRID**2)
        return self._time @ time_coefficients, sparse + self._dense @ dense

    def _compute_sufficient_statistics(
        self, arm: int, weights: Floats, working: Floats, loading: Floats
    ) -> tuple[Floats, ...]:
        """Return one arm's X'WX and X'Wy for its terms, and N'WX, N'WN and N'Wy for dense N."""
        values, time, dense = self._values[arm], self._time[arm], self._dense[arm]
        weights, working = weights[self._rows[arm]], working[self._rows[arm]]
        scaled = values * np.sqrt(weights @ loading**2).astype(np.float32)[:, None]
        gram, moment = (scaled.T @ scaled).astype(float), (working @ loading) @ values
        time_cross_product = time.T @ ((weights * loading).T @ values)
        normal_gram = block_diag((time.T * weights.sum(axis=0)) @ time, dense.T @ gram @ dense)
        normal_gram[: len(time.T), len(time.T) :] = time_cross_product @ dense
        normal_gram[len(time.T) :, : len(time.T)] = (time_cross_product @ dense).T
        normal_moment = np.r_[working.sum(axis=0) @ time, moment @ dense]
        return (
            gram,
            moment,
            np.vstack([time_cross_product, dense.T @ gram]),
            normal_gram,
            normal_moment,
        )

    def _get_prior_precisions(self, prior_scales: Floats) -> Floats:
        return np.r_[np.ones(self._time.shape[2]), prior_scales[self._is_arm_deviation] ** -2]

    def _compute_log_evidence(self, gram: Floats, moment: Floats, prior_scales: Floats) -> float:
        precisions = self._get_prior_precisions(prior_scales)
        posterior = gram + np.diag(precisions)
        fit = moment @ np.linalg.solve(posterior, moment)
        return float(fit - np.linalg.slogdet(posterior)[1] + np.log(precisions).sum()) / 2
