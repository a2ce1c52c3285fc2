"""Predictions for a patient in a new setting, whose effect is drawn from those of the trials."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.sampling import subsample_rows
from ite_core.effects.trials.estimates import (
    TrialEstimates,
    compute_t_inflation,
    estimate_between_covariance,
)
from ite_core.inference.scores import compute_contrasts
from ite_core.sampling.meta_analysis import pool_estimates
from ite_core.shrinkage.layer import Shrinkage
from ite_core.shrinkage.shared import SharedEffect
from ite_core.storage.records import record

_MAX_ROWS_PER_TRIAL = 4000  # enough for a mean prediction


@record("new-setting")
class NewSetting:
    """The between-trial terms of a prediction, on each target's link scale.

    Predictions have shape (patients, arms, targets).
    """

    shared_effects: tuple[SharedEffect, ...]  # by target, for their links and limits
    shifts: Floats  # (arms, targets): from the mean over patients to the mean over trials
    effect_covariance: Floats  # (arms − 1, targets, targets)
    baseline_covariance: Floats  # (targets, targets), of the comparator's mean

    def shift_predictions(self, predictions: Floats) -> Floats:
        shifted = predictions.copy()
        for index, shared in enumerate(self.shared_effects):
            clipped, family = shared.clip_predictions(predictions[..., index]), shared.family
            linear = family.apply_link(clipped) + self.shifts[:, index]
            shifted[..., index] += family.invert_link(linear) - clipped
        return shifted

    def predict_covariance(self, predictions: Floats) -> Floats:
        """Return the covariance that a new setting adds, (patients, arms − 1, targets, targets).

        With a nonlinear link, the absolute effect also varies with the setting's baseline.
        """
        _, slopes = _linearise(self.shared_effects, predictions)
        secants = np.stack(
            [
                shared.compute_secants(predictions[..., index])
                for index, shared in enumerate(self.shared_effects)
            ],
            axis=-1,
        )
        return _scale_covariance(self.effect_covariance, secants) + _scale_covariance(
            self.baseline_covariance, compute_contrasts(slopes)
        )


def fit_new_setting(
    estimates: TrialEstimates, features: Floats, shrinkage: Shrinkage, seed: int
) -> NewSetting:
    """Pool the differences between each trial's observed and predicted effects.

    `features` has a row for each patient of the study.
    """
    shared_effects = tuple(target.simple_model.shared for target in shrinkage.by_target)
    # The simple model has only within-trial slopes, so its residuals give an unbiased τ². The raw
    # estimator can fit the trials' deviations, so its contribution to them counts as error.
    simple_layer = replace(
        shrinkage,
        by_target=tuple(
            replace(target, stacking=replace(target.stacking, weight=0.0))
            for target in shrinkage.by_target
        ),
    )
    simple, stacked = (
        compute_contrasts(
            _linearise(shared_effects, _predict_trial_means(estimates, features, layer, seed))[0]
        )
        for layer in (simple_layer, shrinkage)
    )
    observed, slopes = _linearise(shared_effects, estimates.means)
    trial_count, arm_count, target_count = observed.shape
    within = estimates.covariances.reshape(trial_count, *2 * (arm_count, target_count))
    within = np.einsum("katbt->kabt", within) / (slopes[:, :, None] * slopes[:, None])
    shifts, covariances = np.zeros((arm_count, target_count)), []
    for arm in range(1, arm_count):
        variances = within[:, arm, arm] + within[:, 0, 0] - 2 * within[:, arm, 0]
        residuals = compute_contrasts(observed)[:, arm - 1] - simple[:, arm - 1]
        raw_terms = (stacked - simple)[:, arm - 1]
        pooled = [pool_estimates(*column) for column in zip(residuals.T, variances.T, strict=True)]
        shifts[arm] = [result.mean for result in pooled] - estimates.weights @ raw_terms
        inflation = compute_t_inflation(trial_count)
        mean_variances = inflation * np.array([result.variance for result in pooled])
        covariances.append(
            inflation * estimate_between_covariance(residuals, variances)
            + np.diag(mean_variances + raw_terms.var(axis=0, ddof=1))
        )
    baseline_covariance = estimate_between_covariance(observed[:, 0], within[:, 0, 0])
    return NewSetting(shared_effects, shifts, np.stack(covariances), baseline_covariance)


def _predict_trial_means(
    estimates: TrialEstimates, features: Floats, shrinkage: Shrinkage, seed: int
) -> Floats:
    means = []
    for scores in estimates.scores_by_trial:
        rows = subsample_rows(np.arange(len(scores)), _MAX_ROWS_PER_TRIAL, seed)
        predictions = shrinkage.predict(features[scores.rows[rows]], scores.predictions[rows])
        means.append(predictions.mean(axis=0))
    return np.stack(means)


def _linearise(shared_effects: Sequence[SharedEffect], means: Floats) -> tuple[Floats, Floats]:
    """Return `means` on each target's link scale, and the inverse link's slopes at them."""
    linear, slopes = np.empty((2, *means.shape))
    for index, shared in enumerate(shared_effects):
        clipped = shared.clip_predictions(means[..., index])
        linear[..., index] = shared.family.apply_link(clipped)
        slopes[..., index] = shared.family.compute_slope(clipped)
    return linear, slopes


def _scale_covariance(covariance: Floats, factors: Floats) -> Floats:
    return covariance * factors[..., :, None] * factors[..., None, :]
