"""External validation of a model's predictions on a cohort that it was not fitted to."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.progress import ignore_progress
from ite_core.effects.average_effects import Averages, estimate_average_effects
from ite_core.errors import InputError
from ite_core.estimators.classical.linear import Constant
from ite_core.inference.cross_fitting import (
    compute_cross_fitted_scores,
    fit_nuisances,
)
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.overlap import find_cut_offs, trim_scores
from ite_core.inference.scores import Scores
from ite_core.inference.unfollowed import find_unfollowed_regions, mark_regions
from ite_core.outcomes.utility import Utility
from ite_core.prediction.assessment import Assessment
from ite_core.prediction.performance import (
    Performance,
    TargetPredictions,
    evaluate_by_site,
    evaluate_predictions,
    select_target_predictions,
)
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.sampling.estimate import Estimate
from ite_core.study.blueprint import Cohort
from ite_core.study.grouping import group_by_label
from ite_core.support.grading import NONE
from ite_core.validation.differences import (
    CovariateDifference,
    compute_covariate_differences,
)

_SEED = 0


@dataclass(frozen=True)
class EffectCheck:
    """One arm's average effect in the cohort, against the model's for the same patients."""

    arm: int
    target: str
    observed: Estimate
    predicted: float
    agrees: bool  # within the 95% margins of both the cohort and the model's own study


@dataclass(frozen=True)
class PolicyEvaluation:
    """The value of the policy that assigns each patient the arm with most predicted net health."""

    arm_proportions: dict[int, float]  # the proportion assigned to each arm
    gains: dict[int, Estimate]  # in net health, against assigning everyone to each arm


@dataclass(frozen=True)
class Validation:
    """External validation results. Performance and effects cover only patients with estimates."""

    patient_count: int
    refused_count: int
    refusal_reasons: list[tuple[str, int]]  # the most frequent refusal reasons, with their counts
    differences: list[CovariateDifference]
    performances: dict[str, Performance]  # by target
    by: str | None
    sites: dict[str, Performance]  # for the main outcome
    effects: list[EffectCheck]  # none where the cohort's arms cannot be compared
    policy: PolicyEvaluation | None
    excluded_count: int  # by the study's steps, and not among `patients`
    unchecked_rules: list[str]  # the eligibility rules whose column the cohort lacks
    unfollowed_count: int  # with estimates, but of a kind that never reached the horizon
    landmark_excluded_count: int  # not at risk at the landmark, and not among `patients`


class CohortValidator:
    """Compares a model's predictions with AIPW scores computed from the cohort alone.

    The cohort may lack some of the model's arms, and any target but the main outcome.
    """

    def __init__(self, cohort: Cohort, assessment: Assessment) -> None:
        self._cohort, self._assessment = cohort, assessment
        self._target_indices = np.array(
            [assessment.targets[name].index for name in cohort.targets.names]
        )
        self._has_estimate: Flags = np.asarray(assessment.supported.any(axis=1))
        is_observed = ~np.isnan(cohort.values[:, cohort.targets.main.index]) & self._has_estimate
        counts = np.bincount(cohort.arm[is_observed], minlength=len(cohort.arms))
        self._arms: Integers = np.flatnonzero(counts >= MIN_CELL_SIZE)
        self._rows = np.flatnonzero(self._has_estimate & np.isin(cohort.arm, self._arms))
        self._usable_cohort = cohort.subset(self._rows, self._arms) if len(self._rows) else None
        self._unfollowed_count = 0
        if self._usable_cohort and (regions := find_unfollowed_regions(self._usable_cohort)):
            # Every complete case in these regions is an event, so no weights identify their risk.
            is_unfollowed = mark_regions(regions, self._usable_cohort.codes)
            self._unfollowed_count = int(is_unfollowed.sum())
            self._rows = self._rows[~is_unfollowed]
            self._usable_cohort = cohort.subset(self._rows, self._arms)
        self._scores = self._usable_cohort and _compute_cohort_scores(self._usable_cohort)

    def collect_predictions(self) -> list[TargetPredictions]:
        if not (scores := self._scores):
            return []
        results = [
            select_target_predictions(scores, target, self._get_predictions(scores))
            for target in scores.targets
        ]
        baselines = self._assessment.expected[self._rows, 0].T[self._target_indices]
        return [
            replace(predictions, baseline=baseline)
            for predictions, baseline in zip(results, baselines, strict=True)
        ]

    def validate(self, study_averages: Averages, by: str | None) -> Validation:
        cohort, predictions = self._cohort, self.collect_predictions()
        grouping = group_by_label(cohort, by) if by else None
        sites = {}
        if grouping and predictions:
            sites = evaluate_by_site(predictions[cohort.targets.main.index], grouping, self._rows)
        results = filter(None, map(evaluate_predictions, predictions))
        comparable_scores = self._select_comparable_scores()
        has_all_outcomes = len(cohort.targets.health) == len(self._assessment.targets.health)
        return Validation(
            len(cohort),
            int((~self._has_estimate).sum()),
            self._count_refusal_reasons(),
            compute_covariate_differences(cohort.schema, cohort.codes),
            {metrics.target: metrics for metrics in results},
            grouping.column if grouping else None,
            sites,
            self._check_effects(comparable_scores, study_averages) if comparable_scores else [],
            self._evaluate_policy(comparable_scores)
            if comparable_scores and has_all_outcomes
            else None,
            cohort.source.attrs.get("excluded", 0),
            cohort.source.attrs.get("unchecked_rules", []),
            self._unfollowed_count,
            cohort.landmark_counts.excluded_count,
        )

    def _count_refusal_reasons(self) -> list[tuple[str, int]]:
        reasons = self._assessment.support.reasons
        counts = Counter(
            text
            for row in np.flatnonzero(~self._has_estimate)
            for text in {reason.text for reason in reasons[row] if reason.grade == NONE}
        )
        return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:3]

    def _select_comparable_scores(self) -> Scores | None:
        if self._usable_cohort and self._scores and len(self._arms) > 1 and self._arms[0] == 0:
            with suppress(InputError):  # no overlap: the covariates determine the arm
                trimmed = trim_scores(
                    self._scores, self._usable_cohort, find_cut_offs(self._usable_cohort)
                )
                supported = self._assessment.supported[self._rows[trimmed.rows]][
                    :, self._arms[1:] - 1
                ]
                trimmed = trimmed.take(np.flatnonzero(supported.all(axis=1)))
                if trimmed.observed_counts.min() >= MIN_CELL_SIZE:
                    return trimmed
        return None

    def _get_predictions(self, scores: Scores) -> Floats:
        return self._assessment.expected[
            np.ix_(self._rows[scores.rows], self._arms, self._target_indices)
        ]

    def _check_effects(self, scores: Scores, study_averages: Averages) -> list[EffectCheck]:
        averages, means = (
            estimate_average_effects(scores, len(self._cohort)),
            scores.sampling_design.compute_mean(self._get_predictions(scores)),
        )
        checks = []
        for index, arm in enumerate(self._arms[1:].tolist(), start=1):
            for target in scores.targets:
                observed, study_effect = (
                    averages.estimate_effect(index, target),
                    study_averages.estimate_effect(arm, self._assessment.targets[target.name]),
                )
                predicted = float(means[index, target.index] - means[0, target.index])
                margin = (
                    np.hypot(observed.high - observed.low, study_effect.high - study_effect.low) / 2
                )
                agrees = bool(abs(observed.estimate - predicted) <= margin)
                checks.append(EffectCheck(arm, target.name, observed, predicted, agrees))
        return checks

    def _evaluate_policy(self, scores: Scores) -> PolicyEvaluation:
        """A policy's value is the mean AIPW score of the arms that it picks (Dudík et al. 2011)."""
        health_weights, arms = Utility(scores.targets).health, self._arms.tolist()
        policy_arms, utilities = (
            (self._get_predictions(scores) @ health_weights).argmax(axis=1),
            scores.aipw @ health_weights,
        )
        policy_utilities = utilities[np.arange(len(scores)), policy_arms]
        return PolicyEvaluation(
            {
                arm: float(scores.sampling_design.compute_mean(policy_arms == index))
                for index, arm in enumerate(arms)
            },
            {
                arm: scores.sampling_design.estimate_mean(policy_utilities - utilities[:, index])
                for index, arm in enumerate(arms)
            },
        )


def _compute_cohort_scores(cohort: Cohort) -> Scores:
    """Return AIPW scores from the constant-effect estimator and nuisances fitted to `cohort`."""
    nuisance_fit = fit_nuisances(cohort, _SEED)
    fitted = Constant().fit(
        nuisance_fit.training_sample, nuisance_fit.folds, _SEED, ignore_progress
    )
    ensemble = Ensemble(tuple(fitted.predictors), nuisance_fit.scaling)
    return compute_cross_fitted_scores(cohort, nuisance_fit, ensemble)
