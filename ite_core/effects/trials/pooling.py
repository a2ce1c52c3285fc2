"""The second stage: pooled differences and ratios, and their modification between trials."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.effects.ratios import FittedRatio, fit_ratios
from ite_core.effects.trials.estimates import TrialEstimates
from ite_core.effects.trials.moderators import ModeratorTest, find_moderators, run_moderator_tests
from ite_core.outcomes.target import Target
from ite_core.sampling.estimate import Z_95, Estimate
from ite_core.sampling.meta_analysis import MetaAnalysis, pool_estimates
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort
from ite_core.study.trials import list_trial_names

DIFFERENCE = "difference"


@record("pooled-effect")
class PooledEffect:
    """One arm's effect on one target, by trial and pooled. A ratio is stored as its logarithm."""

    arm: int
    target: str
    measure: str  # `DIFFERENCE`, or a kind of ratio
    estimates: Floats  # (trials,)
    variances: Floats  # (trials,)
    meta_analysis: MetaAnalysis
    moderators: tuple[ModeratorTest, ...] = ()

    @property
    def by_trial(self) -> list[Estimate]:
        return [
            self._invert_link(Estimate.from_standard_error(estimate, variance**0.5))
            for estimate, variance in zip(self.estimates, self.variances, strict=True)
        ]

    @property
    def pooled(self) -> Estimate:
        return self._invert_link(self.meta_analysis.pooled)

    @property
    def prediction(self) -> Estimate:
        return self._invert_link(self.meta_analysis.prediction)

    def _invert_link(self, estimate: Estimate) -> Estimate:
        return estimate if self.measure == DIFFERENCE else estimate.exp()


@record("trial-results")
class TrialResults:
    names: tuple[str, ...]
    patient_counts: Integers
    effects: tuple[PooledEffect, ...]

    @property
    def ratios(self) -> tuple[FittedRatio, ...]:
        return tuple(
            FittedRatio(effect.measure, effect.arm, effect.target, effect.pooled)
            for effect in self.effects
            if effect.measure != DIFFERENCE
        )

    def get_effect(self, arm: int, target: Target, measure: str) -> PooledEffect | None:
        by_key = {(effect.arm, effect.target, effect.measure): effect for effect in self.effects}
        return by_key.get((arm, target.name, measure))


def pool_trials(cohort: Cohort, estimates: TrialEstimates) -> TrialResults:
    """Pool every difference, and every ratio that is defined in all the trials."""
    moderators, effects = find_moderators(cohort), []
    for target, arm in product(cohort.targets, range(1, len(cohort.arms))):
        by_measure = {DIFFERENCE: estimates.compute_effects(arm, target.index)}
        links = target.family.get_ratio_links(
            estimates.means[..., target.index], float(np.nanmin(cohort.values[:, target.index]))
        )
        for kind, link in links.items():
            by_measure[kind] = estimates.compute_effects(arm, target.index, link)
        # A difference in risk or cost varies with the baseline alone, so a ratio is tested.
        is_relative = target.family.has_nonlinear_link and links
        tested_measure = next(iter(links)) if is_relative else DIFFERENCE
        for measure, moments in by_measure.items():
            pooled = pool_estimates(*moments, estimates.weights if measure == DIFFERENCE else None)
            tests = run_moderator_tests(moderators, *moments) if measure == tested_measure else ()
            effects.append(PooledEffect(arm, target.name, measure, *moments, pooled, tests))
    return TrialResults(
        tuple(list_trial_names(cohort)),
        np.array([len(scores) for scores in estimates.scores_by_trial]),
        (*effects, *_pool_fitted_ratios(cohort, estimates)),
    )


def _pool_fitted_ratios(cohort: Cohort, estimates: TrialEstimates) -> Iterator[PooledEffect]:
    by_key: dict[tuple[int, str, str], list[Estimate]] = {}
    for scores in estimates.scores_by_trial:
        # Within a trial, the regression's intercept replaces the fixed effect.
        restored = replace(scores, values=scores.values + scores.site_effects)
        for fitted in fit_ratios(cohort, restored):
            if fitted.ratio.low > 0:
                by_key.setdefault((fitted.arm, fitted.target, fitted.kind), []).append(fitted.ratio)
    for key, ratios in by_key.items():
        # Omitting the trials that have no finite ratio would bias the rest.
        if len(ratios) == len(estimates.scores_by_trial):
            logs, highs = np.log([(ratio.estimate, ratio.high) for ratio in ratios]).T
            variances = ((highs - logs) / Z_95) ** 2
            yield PooledEffect(*key, logs, variances, pool_estimates(logs, variances))
