"""The shared effect: a constant relative effect applied to each patient's baseline."""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.inference.scores import Scores
from ite_core.numerics.glm import Glm
from ite_core.outcomes.family import Family
from ite_core.storage.records import record

# Priors are in units of the noise on the link's scale. The rarer an event, the noisier its log
# odds, yet odds ratios grow no larger: so the unit is capped at the noise for a risk of one half.
_MAX_NOISE_SCALE = 2.0
# The shared effect has a weak Student's t prior, which keeps it finite in an arm with no events.
_LEVEL_PRIOR_SCALE, _LEVEL_PRIOR_DF = 0.8, 3
# Predictions can exceed a bound. They are clipped this fraction of the way from bound to mean.
_BOUND_MARGIN = 0.02
_SKEWED_BOUND_MARGIN = 0.15
_MAX_NEWTON_STEPS = 25


@record("shared-effect")
class SharedEffect:
    """link(mu_a(x)) = prognostic score(x) + level_a, for one target.

    The score (Hansen 2008) comes from `raw_predictions`, shape (patients, arms). `arm_weights`
    averages the arms into it: propensities in the study, and the arms' proportions outside.
    """

    family: Family
    limits: Floats  # (2, arms): the bounds to which raw predictions are clipped
    centres: Floats  # (arms,): the clipped predictions' means, on the link's scale
    levels: Floats  # (arms,)

    def clip_predictions(self, raw_predictions: Floats) -> Floats:
        return raw_predictions.clip(*self.limits)

    def compute_secants(self, predictions: Floats) -> Floats:
        """Return the factors that convert link-scale effects to the target's scale."""
        clipped = self.clip_predictions(predictions)
        return self.family.compute_secant(clipped[:, :1], clipped[:, 1:])

    def compute_prognosis(self, raw_predictions: Floats, arm_weights: Floats) -> Floats:
        linear = self.family.apply_link(self.clip_predictions(raw_predictions))
        return ((linear - self.centres) * self._tilt_weights(arm_weights)).sum(axis=1)

    def predict(
        self, raw_predictions: Floats, arm_weights: Floats, departures: Floats | None = None
    ) -> Floats:
        """Return predictions by arm. Link-scale `departures` leave the prognostic score fixed."""
        linear = self.compute_prognosis(raw_predictions, arm_weights)[:, None] + self.levels
        if departures is not None:
            linear += departures - (departures * self._tilt_weights(arm_weights)).sum(
                axis=1, keepdims=True
            )
        return self.family.invert_link(linear)

    def _tilt_weights(self, arm_weights: Floats) -> Floats:
        """Downweight arms near a bound, such as a zero cost, which say little about prognosis."""
        tilted = arm_weights * self.family.compute_slope(self.family.invert_link(self.centres))
        return tilted / tilted.sum(axis=-1, keepdims=True)


def fit_shared_effect(
    scores: Scores, target_index: int, family: Family
) -> tuple[SharedEffect, float, float]:
    """Return the shared effect, the priors' noise scale, and the effect's prior variance."""
    values, observation_weights = (
        scores.values[:, target_index],
        scores.compute_fitting_weights(target_index),
    )
    raw_predictions, arm_indicators = scores.predictions[..., target_index], scores.arm_indicators
    means = (
        (observation_weights * values)
        @ arm_indicators
        / (observation_weights @ arm_indicators).clip(1e-12)
    )
    limits = _compute_limits(family, means, float(np.average(values, weights=observation_weights)))
    centres = family.apply_link(raw_predictions.clip(*limits)).mean(axis=0)
    start = SharedEffect(family, limits, centres, centres)
    noise_scale = _estimate_noise_scale(scores, target_index, start)
    levels, level_variance = _fit_levels(scores, target_index, start, noise_scale)
    return SharedEffect(family, limits, centres, levels), noise_scale, level_variance


def _compute_limits(family: Family, means: Floats, overall_mean: float) -> Floats:
    if not family.has_nonlinear_link:
        return np.outer([-np.inf, np.inf], np.ones(len(means)))
    if np.isinf(family.high):
        floors = _SKEWED_BOUND_MARGIN * means.clip(1e-6 * overall_mean + 1e-100)
        return np.stack([floors, np.full(len(means), np.inf)])
    bounds = np.array([[family.low], [family.high]])
    clipped_mean = np.clip(overall_mean, *(bounds + 1e-4 * (bounds[::-1] - bounds)))
    return bounds + _BOUND_MARGIN * (clipped_mean - bounds) * np.ones(len(means))


def _estimate_noise_scale(scores: Scores, target_index: int, shared: SharedEffect) -> float:
    family, values, observation_weights = (
        shared.family,
        scores.values[:, target_index],
        scores.compute_fitting_weights(target_index),
    )
    if family.fixed_dispersion is not None:
        return _MAX_NOISE_SCALE
    raw_predictions = scores.predictions[np.arange(len(scores)), scores.arm, target_index]
    slopes = family.compute_slope(raw_predictions.clip(*shared.limits[:, scores.arm]))
    noise = np.sqrt(
        observation_weights @ (values - raw_predictions) ** 2 / (observation_weights @ slopes**2)
    )
    # A cost that is just each arm's price has no noise, only rounding error.
    min_scale = (
        1e-6 * (1 if family.has_nonlinear_link else values[observation_weights > 0].std()) + 1e-100
    )
    return float(
        np.clip(noise, min_scale, _MAX_NOISE_SCALE if family.has_nonlinear_link else np.inf)
    )


def _fit_levels(
    scores: Scores, target_index: int, start: SharedEffect, noise_scale: float
) -> tuple[Floats, float]:
    """Return the levels at which each arm's residuals sum to zero, and their prior variance.

    For a risk they are the posterior mode, found as Gelman et al. (2008) do.
    """
    family, arm_indicators, levels = start.family, scores.arm_indicators, start.levels.copy()
    values, observation_weights = (
        scores.values[:, target_index],
        scores.compute_fitting_weights(target_index),
    )
    prognosis = start.compute_prognosis(scores.predictions[..., target_index], scores.propensity)
    centring = np.eye(len(levels)) - 1 / len(levels)
    # The Newton system assumes unit dispersion, so a prior can be added only if that is known.
    prior_weight = family.fixed_dispersion or 0.0
    # Not `Glm.solve`: each step also updates the prior, and clips the levels to their limits.
    for _ in range(_MAX_NEWTON_STEPS):
        squared = 2 * np.var(levels, ddof=1) / noise_scale**2
        variance = (_LEVEL_PRIOR_DF * _LEVEL_PRIOR_SCALE**2 + squared) / (_LEVEL_PRIOR_DF + 1)
        prior = prior_weight * 2 * centring / (variance * noise_scale**2)
        model = Glm(arm_indicators, values, observation_weights, family, prognosis, prior)
        gradient, information = model.compute_derivatives(levels)
        step = np.linalg.solve(information + 1e-100 * np.eye(len(levels)), gradient)
        levels += step.clip(-1, 1) if family.has_nonlinear_link else step
        levels = levels.clip(*family.apply_link(start.limits))
        if np.abs(step).max() < 1e-6 * noise_scale:
            break
    return levels, float(variance)
