"""The simple model: a shared effect plus posterior-mean coefficients on the effect basis."""

from dataclasses import field

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import split_into_chunks, subsample_rows
from ite_core.shrinkage.posterior import compute_posterior, compute_prior_scale
from ite_core.shrinkage.regression import RLearnerDesign
from ite_core.shrinkage.shapes import EffectBasis, build_effect_basis
from ite_core.shrinkage.shared import SharedEffect
from ite_core.storage.records import record

# The subsample for selecting markers and computing their Gram matrix. Scores use all rows.
_MAX_GRAM_ROWS = 20_000
_CHUNK_ROWS = 2000  # their columns stay in the processor's cache
# Small studies are run where effects are large beside the noise, which odds ratios seldom are. For
# any other target, the prior variances are doubled at `_SMALL_STUDY_SIZE` patients, and grow no
# further below `_MIN_STUDY_SIZE`.
_SMALL_STUDY_SIZE, _MIN_STUDY_SIZE = 500, 350
# Heterogeneity outside the basis has a standard deviation of up to this fraction of the noise,
# and this fraction of the fitted heterogeneity.
_UNMODELLED_NOISE_FRACTION, _UNMODELLED_FITTED_FRACTION = 0.042, 0.35


@record("shrinkage-terms")
class ShrinkageConfig:
    """The settings common to every fit of the shrinkage layer to one study."""

    arm_proportions: Floats  # of the arms in the study
    allows_heterogeneity: bool  # if False, the basis only widens the intervals
    seed: int
    shrunk_fractions: dict[str, float] = field(
        default_factory=dict
    )  # by target, from the estimator's fit


@record("simple-model")
class SimpleModel:
    """The simple model for one target. `raw_predictions` has shape (patients, arms)."""

    shared: SharedEffect
    basis: EffectBasis
    arm_proportions: Floats  # of the arms in the study
    coefficients: Floats  # (columns, arms), on the link's scale
    covariances: Floats  # (arms − 1, columns, columns), of each arm's minus the comparator's
    # The rest are on the link's scale too.
    unmodelled_variance: Floats  # (arms − 1,): the variance of heterogeneity outside the basis
    average_shifts: Floats  # (arms,): the shift that corrects the raw predictions' average effect

    @property
    def ate_standard_error(self) -> Floats:
        return np.sqrt(self.covariances[:, 0, 0])

    def evaluate_basis(self, features: Floats, raw_predictions: Floats) -> Floats:
        return self.basis.transform(
            features, self.shared.compute_prognosis(raw_predictions, self.arm_proportions)
        )

    def predict(
        self, features: Floats, raw_predictions: Floats, arm_weights: Floats | None = None
    ) -> Floats:
        return self.predict_from_basis(
            self.evaluate_basis(features, raw_predictions), raw_predictions, arm_weights
        )

    def predict_from_basis(
        self, columns: Floats, raw_predictions: Floats, arm_weights: Floats | None = None
    ) -> Floats:
        departures = columns @ self.coefficients
        return self.shared.predict(
            raw_predictions,
            self.arm_proportions if arm_weights is None else arm_weights,
            departures,
        )

    def predict_variance_from_basis(self, columns: Floats) -> Floats:
        """Return the effects' variance on the link's scale, shape (patients, arms − 1)."""
        basis_variance = [
            np.einsum("ij,ij->i", columns @ covariance, columns) for covariance in self.covariances
        ]
        return np.column_stack(basis_variance) + self.unmodelled_variance


def fit_simple_model(
    regression: RLearnerDesign, features: Floats, raw_predictions: Floats, config: ShrinkageConfig
) -> SimpleModel:
    """Fit the posterior of b in departure(x) = basis(x) b; `regression` defines the departure.

    The likelihood is normal, with the regression's cluster-robust dispersion; `compute_posterior`
    has the priors. The markers are selected on the same patients.
    """
    arm_proportions, shared, loadings = (
        config.arm_proportions,
        regression.shared,
        regression.loadings,
    )
    observed_rows = np.flatnonzero(regression.weights)
    inflation = (
        1
        if shared.family.fixed_dispersion is not None
        else np.hypot(1, _SMALL_STUDY_SIZE / max(len(observed_rows), _MIN_STUDY_SIZE))
    )
    prior_unit = regression.noise_scale * inflation
    prognosis, contrasts = (
        shared.compute_prognosis(raw_predictions, arm_proportions),
        prior_unit * regression.contrasts,
    )
    dispersion = regression.estimate_dispersion(regression.winsorised_residuals)
    weights = regression.weights / dispersion
    score_terms = contrasts * (weights * regression.winsorised_residuals)[:, None]
    sample_rows = subsample_rows(observed_rows, _MAX_GRAM_ROWS, config.seed)
    basis = build_effect_basis(
        features[sample_rows], prognosis[sample_rows], score_terms[sample_rows]
    )
    columns = basis.transform(features[sample_rows], prognosis[sample_rows])
    columns = regression.centre_within_trials(columns, sample_rows)
    gram = _compute_gram(columns, contrasts[sample_rows], weights[sample_rows])
    gram *= regression.information / dispersion * prior_unit**2 / np.trace(gram[0, :, 0])
    score = sum(
        basis.transform(features[rows], prognosis[rows]).T @ score_terms[rows]
        for rows in chunk_rows(observed_rows)
    )
    # The prior is on the total effect, but the regression is on the departure from the shared one.
    levels = np.linalg.lstsq(loadings, shared.levels - shared.levels.mean(), 1e-9)[0] / prior_unit
    score, size = score + gram[:, :, 0] @ levels, len(basis) * len(levels)
    prior_scale = compute_prior_scale(gram[0, :, 0], score[0])
    moments = compute_posterior(
        gram.reshape(size, size), score.ravel(), basis, regression.level_variance, prior_scale
    )
    means, covariance = moments.mean.reshape(score.shape), moments.covariance.reshape(gram.shape)
    means[0] -= levels
    if not config.allows_heterogeneity:
        covariance[1:, :, 1:] += np.multiply.outer(means[1:], means[1:])
        means[1:] = 0
    # The shared effect's variance uses the residuals before winsorisation.
    dispersion_ratio = regression.estimate_dispersion(regression.residuals) / dispersion
    covariance[0, :, 0] += max(dispersion_ratio - 1, 0) * np.linalg.pinv(
        gram[0, :, 0], 1e-9, hermitian=True
    )
    arm_contrasts = prior_unit * (loadings[1:] - loadings[0])
    basis_variance = (columns @ means @ arm_contrasts.T).var(axis=0)
    return SimpleModel(
        shared,
        basis,
        arm_proportions,
        prior_unit * means @ loadings.T,
        np.stack(
            [np.tensordot(contrast, covariance @ contrast, (0, 1)) for contrast in arm_contrasts]
        ),
        (_UNMODELLED_NOISE_FRACTION * prior_scale**2 * prior_unit * inflation) ** 2
        + _UNMODELLED_FITTED_FRACTION**2 * basis_variance,
        _estimate_average_shifts(regression, raw_predictions, arm_proportions),
    )


def _estimate_average_shifts(
    regression: RLearnerDesign, raw_predictions: Floats, arm_proportions: Floats
) -> Floats:
    coefficients = regression.fit_coefficients(
        regression.compute_residuals(raw_predictions), regression.contrasts
    )
    shifts = (regression.loadings - arm_proportions @ regression.loadings) @ coefficients
    return shifts.clip(-1, 1) if regression.shared.family.has_nonlinear_link else shifts


def chunk_rows(rows: Integers) -> list[Integers]:
    return split_into_chunks(rows, _CHUNK_ROWS)


def _compute_gram(columns: Floats, contrasts: Floats, weights: Floats) -> Floats:
    """Return the weighted Gram matrix, shape (columns, contrasts, columns, contrasts)."""
    gram = np.zeros((columns.shape[1] * contrasts.shape[1],) * 2)
    for rows in np.array_split(np.arange(len(columns)), contrasts.shape[1]):
        weighted = contrasts[rows] * np.sqrt(weights[rows, None])
        design = (columns[rows, :, None] * weighted[:, None]).reshape(len(rows), -1)
        gram += design.T @ design
    return gram.reshape(2 * (columns.shape[1], contrasts.shape[1]))
