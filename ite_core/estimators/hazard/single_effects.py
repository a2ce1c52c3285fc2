"""A sparse prior on each arm's coefficients: a sum of single effects.

The method is SuSiE (Wang, Sarkar, Carbonetto and Stephens 2020), with a vector of coefficients for
each effect. Each effect selects one term, or none, and is averaged over terms by their posterior
inclusion probability, which suits highly correlated terms such as hinges at adjacent knots.
"""

from collections.abc import Callable

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.numerics.single_effect import SingleEffectRegression

_EFFECT_COUNT = 8
_SWEEP_COUNT = 3
# Prior standard deviations, in log odds for one standard deviation of the term.
_EFFECT_SCALES = np.array([0.08, 0.16, 0.32, 0.8])
# Prior probabilities that an effect is equal on all arms, similar, on one arm alone, or a pure
# contrast. "Similar" is what lets a prognostic factor modify the effect on little evidence.
_SHARED_PRIOR, _SIMILAR_PRIOR, _ONE_ARM_PRIOR, _CONTRAST_PRIOR = 0.3, 0.4, 0.2, 0.1


class SingleEffects:
    """Holds each effect's posterior mean, and refines them all in `update_posterior`."""

    def __init__(self, prior: Floats, feature: Integers, arm_count: int) -> None:
        self._prior, self._feature = prior, feature
        self._means = np.zeros((_EFFECT_COUNT, arm_count, len(prior)))
        self._inclusion_probabilities = np.zeros((_EFFECT_COUNT, len(prior)))
        shared, contrast = np.ones((arm_count, arm_count)), 2 * (np.eye(arm_count) - 1 / arm_count)
        patterns = [shared, shared + contrast / 4, contrast, *map(np.diag, 2 * np.eye(arm_count))]
        probabilities = np.r_[
            _SHARED_PRIOR,
            _SIMILAR_PRIOR,
            _CONTRAST_PRIOR,
            np.full(arm_count, _ONE_ARM_PRIOR / arm_count),
        ]
        self._covariances = np.array(
            [shape * size**2 for shape in patterns for size in _EFFECT_SCALES]
        )
        self._component_priors = np.repeat(probabilities, len(_EFFECT_SCALES)) / len(_EFFECT_SCALES)

    @property
    def coefficients(self) -> Floats:
        """Shaped (arms, terms)."""
        return self._means.sum(axis=0)

    def update_posterior(self, score: Callable[[Floats], Floats], information: Floats) -> None:
        """`score` is the gradient of a quadratic log likelihood at (arms, terms) coefficients,
        and `information` its curvature for each term alone, shaped (terms, arms, arms)."""
        regression = SingleEffectRegression(information, self._covariances)
        log_component_priors = np.log(self._component_priors)[:, None]
        for _ in range(_SWEEP_COUNT):
            for mean, inclusion in zip(self._means, self._inclusion_probabilities, strict=True):
                mean[:], inclusion[:] = 0, 0
                posterior = regression.compute_posterior(
                    score(self.coefficients).T, log_component_priors + self._compute_log_prior()
                )
                mean[:], inclusion[:] = posterior.mean.T, posterior.probabilities.sum(axis=0)

    def _compute_log_prior(self) -> Floats:
        """Return the log prior. Up to half of it goes to features that other effects selected."""
        feature_inclusion = np.bincount(
            self._feature, self._inclusion_probabilities.sum(axis=0)
        ).clip(max=1)[self._feature]
        extra_prior = self._prior * feature_inclusion
        extra_prior *= feature_inclusion.max(initial=0) / max(extra_prior.sum(), 1e-12)
        return np.log((self._prior + extra_prior) / (1 + extra_prior.sum()))
