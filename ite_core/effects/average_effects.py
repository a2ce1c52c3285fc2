"""Average treatment effects: each arm's AIPW mean, with their joint uncertainty."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.effects.scope import Scope
from ite_core.effects.weight_concentration import estimate_concentration_covariance
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family, Skewed
from ite_core.outcomes.target import Target
from ite_core.sampling.estimate import Estimate
from ite_core.storage.records import record

_LOG = Skewed()


@record("averages")
class Averages:
    means: Floats  # (arms, targets)
    covariance: Floats  # (arms × targets, arms × targets), widened where clusters are few
    covered: int  # the number of patients left after trimming
    patients: int
    unfollowed_count: int = 0  # patients of a kind that was not followed to the horizon
    scope: Scope = field(default_factory=Scope)

    @property
    def population(self) -> str:
        return self.scope.describe(self.covered, self.patients, self.unfollowed_count)

    @property
    def excluded_fraction(self) -> float:
        """The proportion of the declared population that trimming left out."""
        scope = self.scope
        if scope.population == "treated":
            return 1 - scope.covered_treated_count / scope.treated_count
        # A patient with no chance of some arm is no part of the overlap population.
        excluded = (
            self.unfollowed_count if scope.population == "overlap" else self.patients - self.covered
        )
        return excluded / self.patients

    def estimate_combination(self, weights: Floats) -> Estimate:
        """Return the estimate of a weighted sum of the means; `weights` has their shape."""
        flat = weights.ravel()
        variance = max(float(flat @ self.covariance @ flat), 0)
        return Estimate.from_standard_error(float(flat @ self.means.ravel()), np.sqrt(variance))

    def estimate_effect(self, arm: int, target: Target) -> Estimate:
        weights = np.zeros_like(self.means)
        weights[[arm, 0], target.index] = 1, -1
        # The comparator's mean is uncertain too, so cutting a limit at it would lose coverage.
        estimate, span = self.estimate_combination(weights), target.family.high - target.family.low
        return estimate.clip_limits(-span, span)

    def estimate_ratio(self, arm: int, target: Target, scale: Family = _LOG) -> Estimate:
        """Return exp(link(the arm's mean) - link(the comparator's)), by the delta method.

        With the log it is the risk ratio or the ratio of means, and with the logit the marginal
        odds ratio. Both means must be inside the scale, as risks are.
        """
        weights, means = np.zeros_like(self.means), self.means[[arm, 0], target.index]
        weights[[arm, 0], target.index] = np.array([1, -1]) / scale.compute_slope(means)
        linear, log_ratio = (
            self.estimate_combination(weights),
            -np.diff(scale.apply_link(means)).item(),
        )
        return Estimate(
            log_ratio,
            log_ratio + linear.low - linear.estimate,
            log_ratio + linear.high - linear.estimate,
        ).exp()

    def draw_means(self, families: Sequence[Family], count: int, seed: int) -> Floats:
        """Return `count` joint draws of the means, shaped (draws, arms, targets).

        They are normal, and are clipped to the range of each target's entry in `families`, as
        the limits are. So their quantiles agree with the printed intervals.
        """
        standard_errors = np.sqrt(np.diag(self.covariance)).clip(1e-300)
        # Drawn as correlations, since outcome and cost can differ by many orders of magnitude.
        correlation = self.covariance / standard_errors / standard_errors[:, None]
        rng = np.random.default_rng(seed)
        noise = rng.multivariate_normal(np.zeros(len(standard_errors)), correlation, count)
        draws = self.means + (noise * standard_errors).reshape(count, *self.means.shape)
        return draws.clip([family.low for family in families], [family.high for family in families])


def compute_effective_sizes(scores: Scores) -> Floats:
    """Return the effective sample size of each mean, shaped (targets, arms)."""
    weights = scores.inverse_weights.T * scores.sampling_design.relative_weights
    ratios = np.array([scores.compute_information_ratio(target.index) for target in scores.targets])
    with np.errstate(divide="ignore"):  # a subgroup's arm may have no value of some target
        return len(scores) ** 2 / (weights**2).sum(axis=-1) * ratios[:, None]


def estimate_average_effects(scores: Scores, patients: int) -> Averages:
    """Return the mean AIPW scores, with the covariance of their influence functions.

    The estimand is E[Y(a)] among the patients scored; `patients` counts those trimmed as well.
    Intervals use Student's t for the arm with the fewest clusters, and are approximate.
    """
    aipw, sampling_design = scores.aipw, scores.sampling_design
    covariance = sampling_design.estimate_covariance(aipw.reshape(len(aipw), -1))
    covariance += estimate_concentration_covariance(scores)
    means, arms = sampling_design.compute_mean(aipw), np.arange(aipw.shape[1])
    for target, sizes in zip(scores.targets, compute_effective_sizes(scores), strict=True):
        means[:, target.index] = target.family.clip_means(means[:, target.index], sizes)
        indices = arms * len(scores.targets) + target.index
        covariance[indices, indices] += target.family.compute_variance_floor(sizes)
    inflation = sampling_design.compute_small_sample_factor(scores.arm)
    return Averages(means, covariance * inflation**2, len(aipw), patients)
