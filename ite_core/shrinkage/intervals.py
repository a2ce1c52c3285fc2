"""The covariance of one patient's raw effects across all targets."""

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core._util.sampling import subsample_rows
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.scores import Scores, compute_contrasts
from ite_core.shrinkage.missing_covariates import MaskedSample, estimate_missing_covariate_variance
from ite_core.shrinkage.residual_heterogeneity import ResidualHeterogeneity
from ite_core.storage.records import record

# Where effects vary far more than the folds disagree, smoothing biases them little and the
# jackknife mostly counts training noise that averaging removes. Elsewhere it must also stand in
# for that bias. These set its multiple, and were chosen by coverage on the tuning draws.
_MIN_JACKKNIFE_MULTIPLE, _MULTIPLE_PER_DISAGREEMENT = 0.3, 3.0
# With few covariates the folds can agree by luck, for every patient at once. No patient's effect
# is taken to be known better than a line with one modifier would give, on average: a level's
# variance and a slope's.
_MIN_ATE_VARIANCE_MULTIPLE = 2.0
_DETECTED_MISFIT_FRACTION = (
    0.6  # the assumed fraction of true misfit that the residual directions capture
)
_MAX_MISFIT_ROWS = 50_000


@record("errors")
class EffectVariance:
    """Variances shaped (arms − 1, targets), unless said otherwise."""

    median_covariance: (
        Floats  # (arms − 1, targets, targets): the median patient's jackknife covariance
    )
    multiple: Floats  # of the patient's own jackknife variance plus the typical one
    correlation: Floats  # (arms − 1, targets, targets), of the held-out residuals
    min_variance: Floats  # a floor on the sampling variance
    misfit: Floats  # the squared bias estimated from the estimator's residuals
    missing_covariate_variance: (
        Floats  # (covariates, arms − 1, targets): the variance added if each is missing
    )

    def predict_covariance(
        self,
        members: Floats,
        is_missing: Flags,
        raw_weight: Floats | Flags | float = 1.0,
        extra_variance: Floats | float = 0,
    ) -> Floats:
        """Return the effects' covariance, shape (patients, arms − 1, targets, targets).

        For shrunk predictions, each target's variance is scaled by `raw_weight`, and
        `extra_variance` is added.
        """
        # A five-fold jackknife is noisy, so it is pooled with the median patient's.
        sampling = (compute_jackknife(members) + self.median_covariance) * _compute_outer_product(
            np.sqrt(self.multiple)
        )
        added_variance = self.misfit + np.tensordot(
            is_missing, self.missing_covariate_variance, axes=1
        )
        added_variance += (self.min_variance - np.diagonal(sampling, axis1=2, axis2=3)).clip(0)
        scaling = _compute_outer_product(np.sqrt(raw_weight * np.ones(added_variance.shape[-1])))
        return sampling * scaling + self.correlation * _compute_outer_product(
            np.sqrt(raw_weight * added_variance + extra_variance)
        )


def compute_jackknife(members: Floats) -> Floats:
    """Return the delete-a-group jackknife (Kott 2001) of the effects t_k that K folds predict:

        (K - 1) / K * sum_k (t_k - mean) (t_k - mean)'

    It measures sampling error and training noise, and not a bias that all folds share.
    """
    deviations = compute_contrasts(members - members.mean(axis=0))
    return (len(members) - 1) * _compute_outer_product(deviations).mean(axis=0)


def _compute_outer_product(values: Floats) -> Floats:
    return values[..., :, None] * values[..., None, :]


def fit_variance(
    scores: Scores, ensemble: Ensemble, features: Floats, masked: MaskedSample, seed: int
) -> EffectVariance:
    """Fit the scale of a patient's jackknife covariance, and the terms added for bias.

    The misfit is the squared mean of the AIPW augmentation less its noise, plus the variation in
    effect that the held-out residuals still show (see `ResidualHeterogeneity`). It is the same for
    everyone, so coverage holds on average over patients, and not for each.
    """
    augmentation = compute_contrasts(scores.augmentation)
    noise = np.stack(
        [
            scores.sampling_design.estimate_covariance(arm_values)
            for arm_values in augmentation.swapaxes(0, 1)
        ]
    )
    noise_variance = np.diagonal(noise, axis1=1, axis2=2)
    misfit = (scores.sampling_design.compute_mean(augmentation) ** 2 - noise_variance).clip(0)
    min_variance = np.zeros(misfit.shape)
    rows = subsample_rows(np.arange(len(scores.arm)), _MAX_MISFIT_ROWS, seed)
    sample_scores, sample_features = scores.take(rows), features[scores.rows[rows]]
    for contrast_index, target in np.ndindex(misfit.shape):
        heterogeneity = ResidualHeterogeneity(
            sample_scores, sample_scores.predictions, sample_features, contrast_index + 1, target
        )
        min_variance[contrast_index, target] = (
            _MIN_ATE_VARIANCE_MULTIPLE * heterogeneity.average_variance
        )
        misfit[contrast_index, target] += (
            max(
                heterogeneity.estimate_with_fourier_features(seed).thresholded,
                heterogeneity.estimate_with_trees(seed).thresholded,
            )
            / _DETECTED_MISFIT_FRACTION
        )
    subsample = features[subsample_rows(np.arange(len(features)), 400, seed)]
    members = ensemble.predict_members(subsample)
    typical = _compute_median_covariance(compute_jackknife(members))
    variation = compute_contrasts(members.mean(axis=0)).var(axis=0).clip(1e-150)
    disagreement = np.sqrt(np.diagonal(typical, axis1=1, axis2=2) / variation)
    return EffectVariance(
        typical,
        (_MIN_JACKKNIFE_MULTIPLE + _MULTIPLE_PER_DISAGREEMENT * disagreement).clip(max=1),
        _to_correlation(noise),
        min_variance,
        misfit,
        estimate_missing_covariate_variance(masked.raw_predictions),
    )


def _to_correlation(covariance: Floats) -> Floats:
    standard_errors = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    is_off_diagonal = ~np.eye(covariance.shape[-1], dtype=bool)
    return np.where(
        is_off_diagonal, covariance / _compute_outer_product(standard_errors).clip(1e-300), 1
    )


def _compute_median_covariance(covariances: Floats) -> Floats:
    variances = np.median(np.diagonal(covariances, axis1=-2, axis2=-1), axis=0)
    return _to_correlation(covariances.mean(axis=0)) * _compute_outer_product(np.sqrt(variances))
