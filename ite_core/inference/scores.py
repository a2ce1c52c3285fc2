"""Cross-fitted AIPW scores, from which every analysis of a cohort starts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.aipw import compute_aipw
from ite_core.inference.censoring import CensoringFits
from ite_core.inference.cluster_periods import (
    compute_cluster_inflation,
    compute_stratum_weights,
    estimate_baseline_offsets,
)
from ite_core.inference.missingness import MissingnessWeights
from ite_core.inference.within_sites import estimate_site_effects
from ite_core.outcomes.target import Targets
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.weights import scale_to_information
from ite_core.study.blueprint import Cohort
from ite_core.study.design.sites import has_several_arms


@dataclass(frozen=True)
class Nuisances:
    """The nuisance predictions for AIPW. Only the propensity was refitted on all patients."""

    fold: Integers  # each patient's held-out fold
    propensity: Floats  # (patients, arms)
    # (patients, targets): 0 where missing, else proportional to 1 / P(observed)
    observation_weights: Floats
    predictions: Floats  # (patients, arms, targets): the estimator's raw predictions
    site_contribution: Floats  # (patients, targets): the site features' contribution to those


@dataclass(frozen=True)
class Scores(Nuisances):
    """The components of each patient's AIPW score, so that an analysis can vary any of them."""

    targets: Targets
    rows: Integers  # the patients' indices in their cohort
    arm: Integers
    sampling_design: SamplingDesign
    values: Floats  # (patients, targets); meaningless where missing, and may exceed bounds
    site_effects: Floats  # (patients, targets), already subtracted from `values`
    # The cohort's sampling weights, or None if they are equal. Conditional effects are fitted with
    # these, since `sampling_design` can also be tilted towards another population.
    sample_weights: Floats | None = None
    trials: Integers | None = None  # each patient's trial, if several are pooled

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, selection: Flags | Integers) -> Self:
        arrays = {
            name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)
        }
        selected: dict[str, Any] = {name: array[selection] for name, array in arrays.items()}
        return replace(self, sampling_design=self.sampling_design.take(selection), **selected)

    @property
    def arm_indicators(self) -> Floats:
        """The one-hot encoding of the arm received, shape (patients, arms)."""
        return np.eye(self.propensity.shape[1])[self.arm]

    @property
    def arm_weights(self) -> Floats:
        """(patients, arms): the factor on the sampling weights that makes the arms comparable."""
        return self.arm_indicators / self.propensity

    @property
    def balancing_weights(self) -> Floats:
        """(patients, arms): each patient's weight in their arm, apart from the sample's weights."""
        return self.arm_weights

    @property
    def is_member(self) -> Flags:
        """Whether each patient belongs to the population that the scores describe."""
        return np.ones(len(self), dtype=bool)

    @property
    def received(self) -> Floats:
        """(patients, arms): the allocation under current practice."""
        return self.arm_indicators

    @property
    def observed_counts(self) -> Floats:
        """Each arm's minimum, over targets, of the count of observed values, shape (arms,)."""
        return (self.arm_indicators.T @ (self.observation_weights > 0)).min(axis=1)

    @property
    def inverse_weights(self) -> Floats:
        """(patients, arms, targets), averaging one for each arm and target (Hájek 1971)."""
        return self._normalise_weights(
            self.arm_weights[..., None] * self.observation_weights[:, None]
        )

    @property
    def aipw(self) -> Floats:
        """(patients, arms, targets): each patient's score for every arm."""
        scores = compute_aipw(self.predictions, self.values[:, None], self.inverse_weights)
        return scores + self.site_effects[:, None]

    @property
    def augmentation(self) -> Floats:
        """The weighted residuals that turn the estimator's predictions into scores."""
        return self.aipw - self.predictions

    @property
    def as_treated(self) -> Floats:
        """(patients, targets): the score of the arm received, which needs no propensity."""
        predicted = self.predictions[np.arange(len(self)), self.arm]
        return (
            compute_aipw(predicted, self.values, self._normalise_weights(self.observation_weights))
            + self.site_effects
        )

    def compute_fitting_weights(self, target_index: int) -> Floats:
        """Return a target's observation times sampling weights, at its effective sample size."""
        weights = self.observation_weights[:, target_index]
        return (
            weights
            if self.sample_weights is None
            else weights * self._scale_sample_weights(self.sample_weights, target_index)
        )

    def compute_information_ratio(self, target_index: int) -> float:
        """Return a target's effective sample size over Kish's, which ignores the outcome."""
        if (weights := self.sample_weights) is None:
            return 1.0
        return float(
            self._scale_sample_weights(weights, target_index).sum()
            / scale_to_information(weights).sum()
        )

    def _scale_sample_weights(self, weights: Floats, target_index: int) -> Floats:
        predicted = self.predictions[np.arange(len(self)), self.arm, target_index]
        is_observed = self.observation_weights[:, target_index] > 0
        return scale_to_information(
            weights, is_observed * (self.values[:, target_index] - predicted)
        )

    def _normalise_weights(self, weights: Floats) -> Floats:
        return weights / self.sampling_design.compute_mean(weights).clip(1e-12)


def compute_aipw_scores(
    cohort: Cohort,
    nuisances: Nuisances,
    censoring: CensoringFits | None = None,
    missingness: MissingnessWeights | None = None,
) -> Scores:
    """Return cross-fitted doubly robust scores (Chernozhukov et al. 2018); see `compute_aipw`.

    They estimate causal means if the covariates explain both who received each arm and whose
    targets are missing, and if every arm was possible for everyone: see `overlap.trim_scores`.
    A censored outcome needs `censoring`, whose pseudo-values replace its values and weights.
    `missingness` does the same for a target whose missingness depends on another target.
    """
    values, weights = np.nan_to_num(cohort.values), nuisances.observation_weights.copy()
    predicted = nuisances.predictions[np.arange(len(cohort)), cohort.arm]
    residuals = values - predicted
    for target in cohort.targets:
        target_index = target.index
        if measure := target.time_to_event:
            values[:, target_index], weights[:, target_index] = (
                (censoring or {})[measure].pseudo_values,
                1,
            )
        elif missingness and missingness.predecessors[target_index].any():
            augmented, weights[:, target_index] = missingness.augment(
                target_index, residuals, cohort.arm
            )
            values[:, target_index] = predicted[:, target_index] + augmented
    # The estimator's site contribution differs between folds, so it is replaced entirely.
    site_contribution, inflation = nuisances.site_contribution, compute_cluster_inflation(cohort)
    offsets = estimate_baseline_offsets(cohort, values - predicted + site_contribution, weights)
    fixed_effects = offsets + estimate_site_effects(
        cohort.sites,
        cohort.arm,
        values - predicted + site_contribution - offsets,
        weights * cohort.sample_weights[:, None],
        inflation,
    )
    fixed_effects -= site_contribution - site_contribution.mean(axis=0)
    if cohort.is_weighted:
        fixed_effects -= cohort.sampling_design.compute_mean(fixed_effects)
    if cohort.setup.randomised and len(cohort.arms) > 1:
        # A trial keeps the patients of a single-arm site, but they do not inform the effect.
        for labels in cohort.sites.T:
            weights *= has_several_arms(cohort.arm, labels)[:, None]
    if cohort.is_cluster_randomised_in_strata:
        weights *= compute_stratum_weights(cohort)[:, None]
    return Scores(
        **vars(replace(nuisances, observation_weights=weights)),
        targets=cohort.targets,
        rows=np.arange(len(cohort)),
        arm=cohort.arm,
        sampling_design=cohort.sampling_design,
        values=values - fixed_effects,
        site_effects=fixed_effects,
        trials=cohort.trials,
        sample_weights=cohort.sample_weights if cohort.is_weighted else None,
    )


def compute_contrasts(predicted: Floats) -> Floats:
    """Return each arm minus the comparator, along the second-to-last axis."""
    return predicted[..., 1:, :] - predicted[..., :1, :]
