"""The first stage: each trial's AIPW means, and the weights with which trials are averaged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from ite_core._util.arrays import Floats
from ite_core.effects.average_effects import Averages, estimate_average_effects
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Z_95
from ite_core.sampling.meta_analysis import pool_estimates

IDENTITY = Family()


@dataclass(frozen=True)
class TrialEstimates:
    """The estimates within each trial, from `scores` whose `trials` is set."""

    scores: Scores

    @cached_property
    def scores_by_trial(self) -> list[Scores]:
        trials = self.scores.trials
        assert trials is not None
        return [self.scores.take(trials == index) for index in range(trials.max() + 1)]

    @cached_property
    def averages_by_trial(self) -> list[Averages]:
        return [
            estimate_average_effects(_recentre_predictions(scores), len(scores))
            for scores in self.scores_by_trial
        ]

    @cached_property
    def means(self) -> Floats:
        """The AIPW means, shape (trials, arms, targets)."""
        return np.stack([averages.means for averages in self.averages_by_trial])

    @cached_property
    def covariances(self) -> Floats:
        """The sampling covariances of `means`, shape (trials, arms × targets, arms × targets)."""
        return np.stack([averages.covariance for averages in self.averages_by_trial])

    @cached_property
    def weights(self) -> Floats:
        """Each trial's random-effects weight for the main outcome. They sum to 1.

        A difference's estimated variance rises with the trial's risk or cost, as the difference
        does, so its inverse would bias the mean. The variance is therefore modelled from the arms'
        sizes. All targets share the weights, so that a net benefit describes one population.
        """
        main_index, total_variances = self.scores.targets.main.index, []
        counts = np.stack([scores.observed_counts for scores in self.scores_by_trial])
        for arm in range(1, counts.shape[1]):
            effects, variances = self.compute_effects(arm, main_index)
            inverse_sizes = (1 / counts[:, [0, arm]].clip(1)).sum(axis=1)
            total_variances.append(
                inverse_sizes * np.mean(variances / inverse_sizes)
                + pool_estimates(effects, variances).tau_squared
            )
        weights = 1 / np.mean(total_variances, axis=0).clip(1e-100)
        return weights / weights.sum()

    def compute_effects(
        self, arm: int, target_index: int, scale: Family = IDENTITY
    ) -> tuple[Floats, Floats]:
        """Return each trial's effect on the link of `scale`, and its delta-method variance."""
        means, gradients = self.means[:, [arm, 0], target_index], np.zeros_like(self.means)
        gradients[:, [arm, 0], target_index] = [1, -1] / scale.compute_slope(means)
        gradients = gradients.reshape(len(means), -1)
        variances = np.einsum("ki,kij,kj->k", gradients, self.covariances, gradients)
        return scale.apply_link(means) @ [1, -1], variances.clip(0)

    def pool_averages(self, patient_count: int) -> Averages:
        """Return the means over trials, with a covariance that includes their heterogeneity."""
        trial_count, arm_count, target_count = self.means.shape
        # τ² is estimated for the comparator's mean and for each contrast with it.
        to_contrasts = np.eye(arm_count)
        to_contrasts[1:, 0] = -1
        transform = np.kron(to_contrasts, np.eye(target_count))
        within = transform @ self.covariances @ transform.T
        between = estimate_between_covariance(
            self.means.reshape(trial_count, -1) @ transform.T, np.diagonal(within, 0, 1, 2)
        )
        inverse = np.linalg.inv(transform)
        covariance = inverse @ np.tensordot(self.weights**2, within + between, 1) @ inverse.T
        return Averages(
            np.tensordot(self.weights, self.means, 1),
            covariance * compute_t_inflation(trial_count),
            len(self.scores),
            patient_count,
        )

    def weight_scores(self) -> Scores:
        """Return the scores with trials as the clusters, and with each trial's total weight."""
        trials = self.scores.trials
        assert trials is not None
        weights = (self.weights / np.bincount(trials))[trials]
        return replace(
            self.scores, sampling_design=SamplingDesign(trials, np.zeros_like(trials), weights)
        )


def weight_by_trial(scores: Scores) -> Scores:
    """Return `scores` with the sampling design of a mean over trials, if they have trials."""
    return scores if scores.trials is None else TrialEstimates(scores).weight_scores()


def estimate_between_covariance(estimates: Floats, variances: Floats) -> Floats:
    """Return the covariance between trials of the true values of `estimates`, (trials, columns).

    Its diagonal is each column's τ², and its correlations are those of the estimates.
    """
    by_column = zip(estimates.T, variances.T, strict=True)
    taus = np.sqrt([pool_estimates(*column).tau_squared for column in by_column])
    deviations = estimates - estimates.mean(axis=0)
    deviations *= taus / np.linalg.norm(deviations, axis=0).clip(1e-100)
    return deviations.T @ deviations


def compute_t_inflation(trial_count: int) -> float:
    """Return the factor on a variance that makes a normal 95% interval equal Student's."""
    return float(stdtrit(trial_count - 1, 0.975) / Z_95) ** 2


def _recentre_predictions(scores: Scores) -> Scores:
    """Remove each arm's mean residual, which would otherwise count as sampling error."""
    offsets = scores.augmentation.mean(axis=0) - scores.site_effects.mean(axis=0)
    return replace(scores, predictions=scores.predictions + offsets)
