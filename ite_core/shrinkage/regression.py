"""The weighted regression for one target's departures from its shared effect."""

from dataclasses import dataclass, replace

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family
from ite_core.sampling.design import SamplingDesign
from ite_core.shrinkage.shared import SharedEffect, fit_shared_effect

# Residuals are winsorised at `_WINSOR_SD` standard deviations for `_WINSOR_SAMPLE_SIZE` patients.
# The limit grows with the sample, so that its bias vanishes (Sun, Zhou and Fan 2020).
_WINSOR_SD, _WINSOR_SAMPLE_SIZE = 2.0, 2000
# A noiseless target, such as a fixed price, would otherwise make the posterior ill-conditioned.
_MIN_RELATIVE_NOISE = 0.01
_VARIANCE_PENALTY = 20.0  # in patients, towards the family's own variance
_VARIANCE_EXPONENT = 0.7  # the power to which the fitted variance is raised


@dataclass(frozen=True)
class RLearnerDesign:
    """The R-learner's regression (Nie and Wager 2021) on the link's scale (Gao and Hastie 2025):

        (Y - mu_A(X)) / slope(mu_A(X)) = sum_a (1{A = a} - e_a(X)) departure_a(X) + noise

    mu is the shared effect, and e the propensity tilted by each arm's weight. An error in either
    biases the departures only as far as the other is wrong too. It is one Newton step, so it holds
    for departures of up to about 1 on the link's scale. Arrays are by patient first.
    """

    shared: SharedEffect
    predictions: Floats  # by arm
    slopes: Floats  # derivatives of the predictions with respect to the link
    residuals: Floats
    winsorised_residuals: (
        Floats  # winsorised, since a few extreme costs say little about heterogeneity
    )
    weights: Floats
    treatment_residuals: Floats  # the treatment residual, by arm
    arm: Integers
    sampling_design: SamplingDesign
    noise_scale: float  # the noise scale in which priors are expressed
    level_variance: float  # of the shared effect's prior, in that unit
    # Each patient's trial. Every trial then has its own average effect, as a nuisance parameter,
    # so that only comparisons within trials inform a departure.
    trials: Integers | None = None

    @property
    def loadings(self) -> Floats:
        return build_loadings(self.treatment_residuals.shape[1])

    @property
    def contrasts(self) -> Floats:
        """The treatment residual along each of the `loadings`."""
        return self.treatment_residuals @ self.loadings

    def estimate_dispersion(self, residuals: Floats) -> float:
        """Return the noise variance at unit weight, by the shared effect's cluster-robust sandwich.

        It is never below the value for independent patients (Liang and Zeger 1986).
        """
        terms = self.contrasts * (self.weights * residuals)[:, None]
        by_cluster = (self.sampling_design.sum_by_cluster(terms) ** 2).sum()
        variance = max(by_cluster, (terms**2).sum()) / self.information
        min_variance = (
            self.shared.family.fixed_dispersion or (_MIN_RELATIVE_NOISE * self.noise_scale) ** 2
        )
        inflation = self.sampling_design.compute_small_sample_factor(self.arm)
        return max(variance, min_variance) * inflation**2

    @property
    def information(self) -> float:
        return float(self.weights @ (self.contrasts**2).sum(axis=1))

    def compute_treatment_term(self, predictions: Floats) -> Floats:
        """Return the part of each residual that `predictions`, by arm, attribute to treatment."""
        return (self.treatment_residuals * predictions / self.slopes).sum(axis=1)

    def compute_residuals(self, predictions: Floats) -> Floats:
        """Return the residuals around other `predictions`, shape (patients, arms)."""
        shifts = (predictions - self.predictions) / self.slopes
        return self.residuals - shifts[np.arange(len(shifts)), self.arm]

    def fit_coefficients(self, values: Floats, design: Floats) -> Floats:
        """Return the weighted least-squares coefficients of `values` on `design`."""
        weighted = design.T * self.weights
        return np.linalg.lstsq(weighted @ design, weighted @ values, 1e-9)[0]

    def residualise(self, values: Floats, nuisance: Floats) -> Floats:
        """Return the residuals of the weighted regression of `values` on `nuisance`."""
        values, nuisance = map(self.remove_trial_effects, (values, nuisance))
        return values - nuisance @ self.fit_coefficients(values, nuisance)

    def remove_trial_effects(self, values: Floats) -> Floats:
        """Return the residuals of the regression of `values` on `contrasts` within each trial."""
        if self.trials is None:
            return values
        residuals, contrasts = values.astype(float), self.contrasts
        for trial in np.unique(self.trials):
            rows = np.flatnonzero(self.trials == trial)
            design, weighted = contrasts[rows], contrasts[rows].T * self.weights[rows]
            coefficients = np.linalg.lstsq(weighted @ design, weighted @ values[rows], 1e-9)[0]
            residuals[rows] -= design @ coefficients
        return residuals

    def centre_within_trials(self, columns: Floats, rows: Integers) -> Floats:
        """Return the basis `columns` of `rows`, each but the constant centred within trials."""
        if self.trials is None:
            return columns
        centred, trials = columns.copy(), self.trials[rows]
        information = (self.weights * (self.contrasts**2).sum(axis=1))[rows]
        for trial in np.unique(trials):
            is_member = trials == trial
            centred[is_member, 1:] -= np.average(columns[is_member, 1:], 0, information[is_member])
        return centred


def build_loadings(arm_count: int) -> Floats:
    """Return symmetric one-versus-rest contrasts as columns.

    With unit variance on each, the difference between any two arms has unit variance.
    """
    against_rest = np.eye(arm_count) - 1 / arm_count
    return against_rest[:, 1:] if arm_count == 2 else against_rest / np.sqrt(2)


def linearise_target(scores: Scores, target_index: int, family: Family) -> RLearnerDesign:
    """Fit the shared effect for the target at `target_index`, and linearise around it."""
    values, observation_weights = (
        scores.values[:, target_index],
        scores.compute_fitting_weights(target_index),
    )
    raw_predictions, arm_indicators = scores.predictions[..., target_index], scores.arm_indicators
    shared, unit, level_variance = fit_shared_effect(scores, target_index, family)
    predictions = shared.clip_predictions(shared.predict(raw_predictions, scores.propensity))
    slopes, factual_index = family.compute_slope(predictions), (np.arange(len(scores)), scores.arm)
    residuals = (values - predictions[factual_index]) / slopes[factual_index]
    precision = slopes**2 / family.compute_variance(predictions)
    winsorised: Floats = residuals
    if family.fixed_dispersion is None:
        prognosis = shared.compute_prognosis(raw_predictions, scores.propensity)
        precision /= _estimate_relative_variance(
            residuals * precision[factual_index] ** 0.5, prognosis, scores, target_index
        )
        precision /= precision.mean()
        winsorised = _winsorise(
            residuals, precision[factual_index], observation_weights, arm_indicators
        )
    tilted = scores.propensity * precision
    regression = RLearnerDesign(
        shared,
        predictions,
        slopes,
        residuals,
        winsorised,
        observation_weights * precision[factual_index],
        arm_indicators - tilted / tilted.sum(axis=1, keepdims=True),
        scores.arm,
        scores.sampling_design,
        unit,
        level_variance,
        scores.trials,
    )
    if scores.trials is None:
        return regression
    return replace(
        regression,
        residuals=regression.remove_trial_effects(residuals),
        winsorised_residuals=regression.remove_trial_effects(winsorised),
        # Given their trials' effects, patients are independent.
        sampling_design=SamplingDesign.from_row_count(len(scores)),
    )


def _estimate_relative_variance(
    pearson: Floats, prognosis: Floats, scores: Scores, target_index: int
) -> Floats:
    """Return the variance relative to the family's, by arm: log-linear in arm and prognosis.

    It is fitted to absolute residuals, which are robust to long tails (Davidian and Carroll 1987).
    """
    observation_weights, absolute_residuals = (
        scores.compute_fitting_weights(target_index),
        np.abs(pearson),
    )
    score = (prognosis / (prognosis.std() or 1)).clip(-2.5, 2.5)
    design = np.column_stack([scores.arm_indicators, score])
    absolute_residuals /= np.average(absolute_residuals, weights=observation_weights) or 1
    hessian = (design.T * observation_weights) @ design + _VARIANCE_PENALTY * np.eye(
        design.shape[1]
    )
    slopes = np.zeros(design.shape[1])
    for _ in range(6):
        gradient = (
            observation_weights * (absolute_residuals * np.exp(-design @ slopes) - 1)
        ) @ design
        slopes += np.linalg.solve(hessian, gradient - _VARIANCE_PENALTY * slopes).clip(-0.5, 0.5)
    return np.exp(2 * _VARIANCE_EXPONENT * (slopes[:-1] + score[:, None] * slopes[-1]))


def _winsorise(
    residuals: Floats, precision: Floats, observation_weights: Floats, arm_indicators: Floats
) -> Floats:
    """Winsorise `residuals`, preserving each arm's mean, so the shared effect is unchanged."""
    limit = _WINSOR_SD * max(np.count_nonzero(observation_weights) / _WINSOR_SAMPLE_SIZE, 1) ** 0.25
    bound = limit * np.sqrt(
        np.average(residuals**2 * precision, weights=observation_weights) / precision
    )
    clipped, weights = residuals.clip(-bound, bound), observation_weights * precision
    clipped_means = (
        (weights * (residuals - clipped)) @ arm_indicators / (weights @ arm_indicators).clip(1e-12)
    )
    return clipped + arm_indicators @ clipped_means
