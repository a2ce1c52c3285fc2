"""The analyses that a model stores, each run once on its study, for any estimator."""

from dataclasses import field, replace
from typing import Protocol

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.effects.average_effects import Averages, estimate_average_effects
from ite_core.effects.confounding import Balance, EValues, compute_balance, compute_e_values
from ite_core.effects.heterogeneity import HeterogeneityTest, run_heterogeneity_test
from ite_core.effects.ranking import QuantileGroup, estimate_by_quantile
from ite_core.effects.ratios import FittedRatio, collect_ratios, fit_ratios
from ite_core.effects.scope import build_scope
from ite_core.effects.transport import Transport, fit_transport
from ite_core.effects.trials.estimates import TrialEstimates
from ite_core.effects.trials.pooling import TrialResults, pool_trials
from ite_core.evidence.new_setting import NewSetting, fit_new_setting
from ite_core.inference.cross_fitting import (
    NuisanceFit,
    compute_cross_fitted_scores,
)
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.overlap import trim_scores
from ite_core.inference.scores import Scores, compute_contrasts
from ite_core.inference.target_population import select_population_scores
from ite_core.inference.unfollowed import mark_regions
from ite_core.outcomes.target import Target
from ite_core.prediction.curves import Curves, fit_curves
from ite_core.prediction.performance import Performance, evaluate_targets
from ite_core.privacy.ranges import estimate_range
from ite_core.sampling.estimate import Estimate
from ite_core.shrinkage.intervals import EffectVariance, fit_variance
from ite_core.shrinkage.layer import (
    Shrinkage,
    build_shrinkage,
    cross_fit_shrinkage,
    fit_shrunk_target,
)
from ite_core.shrinkage.missing_covariates import MaskedSample, mask_covariates
from ite_core.shrinkage.simple import ShrinkageConfig
from ite_core.storage.records import record
from ite_core.study.study import Study
from ite_core.support.grading import Support, fit_support


class ShrinkageLayer(Protocol):
    """Maps raw predictions, of shape (patients, arms, targets), to a model's default ones."""

    @property
    def raw_variance_weight(self) -> Floats | Flags: ...

    def predict(self, features: Floats, raw_predictions: Floats) -> Floats: ...

    def predict_variance(
        self, features: Floats, raw_predictions: Floats, is_missing: Flags
    ) -> Floats: ...

    def predict_held_out(self, scores: Scores, features: Floats) -> Floats: ...


@record("flow")
class ParticipantFlow:
    """Participant counts and crude means. Arrays are indexed by arm, then target."""

    missing_arm_count: int
    patient_counts: Integers
    missing_counts: Integers
    crude_means: Floats


@record("evidence")
class Evidence:
    flow: ParticipantFlow
    averages: Averages
    heterogeneity: tuple[HeterogeneityTest, ...]  # by target
    shrinkage: ShrinkageLayer
    ranges: Floats  # (2, targets): the extent of the values observed
    variance: EffectVariance
    support: Support
    balance: Balance
    sensitivities: tuple[EValues, ...]  # none for a trial
    by_risk: tuple[
        tuple[QuantileGroup, ...], ...
    ]  # by arm: the effect by quartile of comparator outcome
    curves: tuple[Curves, ...] = ()  # for each censored outcome
    performances: dict[str, Performance] = field(default_factory=dict)  # held out, by target
    fitted_ratios: tuple[FittedRatio, ...] = ()
    trials: TrialResults | None = None  # None unless several trials are pooled
    new_setting: NewSetting | None = None  # likewise
    transport: Transport | None = None  # for standardising; None in a model of an earlier release

    @property
    def personalised(self) -> Flags:
        return np.array([test.personalised for test in self.heterogeneity])

    def estimate_ratios(self, arm: int, target: Target) -> dict[str, Estimate]:
        return collect_ratios(
            self.averages, self.fitted_ratios, arm, target, self.ranges[0, target.index]
        )

    def shrink_predictions(self, features: Floats, raw_predictions: Floats) -> Floats:
        """Return `raw_predictions` after shrinkage, shifted into the observed range."""
        return self._shift_predictions(self.shrinkage.predict(features, raw_predictions))

    def shrink_held_out_predictions(self, scores: Scores, features: Floats) -> Floats:
        """Return the shrunk out-of-fold predictions for the study's patients."""
        return self._shift_predictions(self.shrinkage.predict_held_out(scores, features))

    def compute_covariance(
        self, features: Floats, fold_predictions: Floats, missing: Flags, raw: bool
    ) -> Floats:
        """Return the covariance of the shrunk or `raw` effects, from each fold's predictions."""
        covariance = self._compute_model_covariance(features, fold_predictions, missing, raw)
        if self.new_setting is None:
            return covariance
        predictions = fold_predictions.mean(axis=0)
        return covariance + self.new_setting.predict_covariance(
            predictions if raw else self.shrink_predictions(features, predictions)
        )

    def _compute_model_covariance(
        self, features: Floats, fold_predictions: Floats, missing: Flags, raw: bool
    ) -> Floats:
        if raw:
            return self.variance.predict_covariance(fold_predictions, missing)
        shrinkage_variance = self.shrinkage.predict_variance(
            features, fold_predictions.mean(axis=0), missing
        )
        return self.variance.predict_covariance(
            fold_predictions, missing, self.shrinkage.raw_variance_weight, shrinkage_variance
        )

    def _shift_predictions(self, predictions: Floats) -> Floats:
        if self.new_setting:
            predictions = self.new_setting.shift_predictions(predictions)
        return self._shift_into_range(predictions)

    def _shift_into_range(self, predictions: Floats) -> Floats:
        # Shift a negative cost or an off-scale score into range. All arms shift equally, so the
        # effects do not change.
        lower_margin = predictions.min(axis=1, keepdims=True) - self.ranges[0]
        upper_excess = (predictions.max(axis=1, keepdims=True) - self.ranges[1]).clip(0)
        return predictions - np.minimum(upper_excess, lower_margin)


def fit_evidence(
    study: Study,
    nuisance_fit: NuisanceFit,
    ensemble: Ensemble,
    is_heterogeneous: bool,
    seed: int,
    shrunk_fractions: dict[str, float],
) -> Evidence:
    """Run every analysis. `is_heterogeneous` and `shrunk_fractions` come from the estimator."""
    features, targets, main_index = (
        nuisance_fit.sample.features,
        study.targets,
        study.targets.main.index,
    )
    untrimmed_scores = compute_cross_fitted_scores(study, nuisance_fit, ensemble)
    unfollowed, order = nuisance_fit.unfollowed, nuisance_fit.scaling.order
    support = fit_support(
        study, untrimmed_scores, nuisance_fit.propensity_model, order, seed, unfollowed
    )
    scores = trim_scores(
        untrimmed_scores, study, support.cut_offs, support.rules.no_overlap, unfollowed
    )
    # Averages use `population_scores`. What predicts for a patient uses `scores`, and so does not
    # depend on the choice of population.
    population_scores = select_population_scores(
        untrimmed_scores, study, support.cut_offs, support.rules.no_overlap, unfollowed
    )
    is_unfollowed = mark_regions(unfollowed, study.codes)
    by_trial = None if scores.trials is None else TrialEstimates(scores)
    trials = pool_trials(study, by_trial) if by_trial else None
    if by_trial:
        scores = population_scores = by_trial.weight_scores()
        averages = by_trial.pool_averages(len(study))
    else:
        averages = estimate_average_effects(population_scores, len(study))
    averages = replace(averages, unfollowed_count=int(is_unfollowed.sum()))
    averages = replace(averages, scope=build_scope(study, population_scores))
    masked_predictions = mask_covariates(ensemble, study.schema, features, seed)
    config = ShrinkageConfig(support.arm_proportions, is_heterogeneous, seed, shrunk_fractions)
    shrinkage, tests = _fit_shrinkage(scores, features[scores.rows], config, masked_predictions)
    return Evidence(
        _count_participants(study),
        averages,
        tests,
        shrinkage,
        np.array([*map(_compute_range, targets, study.values.T, strict=False)]).T,
        fit_variance(
            by_trial.scores if by_trial else scores, ensemble, features, masked_predictions, seed
        ),
        support,
        compute_balance(study, features, untrimmed_scores.propensity, population_scores),
        () if study.setup.randomised else compute_e_values(study, averages),
        tuple(
            estimate_by_quantile(
                scores.predictions[:, 0, main_index], gains, scores.sampling_design, 4
            )
            for gains in compute_contrasts(scores.aipw)[..., main_index].T
        ),
        tuple(
            fit_curves(
                study,
                target,
                nuisance_fit.censoring,
                features[population_scores.rows],
                population_scores.sampling_design,
                averages,
                seed,
            )
            for target in targets
            if target.time_to_event
        ),
        evaluate_targets(untrimmed_scores.take(~is_unfollowed)),
        trials.ratios if trials else fit_ratios(study, population_scores),
        trials=trials,
        new_setting=fit_new_setting(by_trial, features, shrinkage, seed) if by_trial else None,
        transport=fit_transport(scores, features[scores.rows], seed),
    )


def _compute_range(target: Target, values: Floats) -> Floats:
    family = target.family
    return np.clip(family.fixed_range or estimate_range(values), family.low, family.high)


def _fit_shrinkage(
    scores: Scores, features: Floats, config: ShrinkageConfig, masked_predictions: MaskedSample
) -> tuple[Shrinkage, tuple[HeterogeneityTest, ...]]:
    by_target, tests = [], []
    for target in scores.targets:
        fit = cross_fit_shrinkage(scores, features, target, config)
        target_shrinkage = fit_shrunk_target(
            fit, features, scores.predictions[..., target.index], config
        )
        by_target.append(target_shrinkage)
        tests.append(
            run_heterogeneity_test(
                scores,
                features,
                target,
                target_shrinkage.simple_model,
                fit.held_out_predictions,
                config.seed,
            )
        )
    return build_shrinkage(config, by_target, masked_predictions), tuple(tests)


def _count_participants(study: Study) -> ParticipantFlow:
    by_arm = [study.values[study.arm == arm] for arm in range(len(study.arms))]
    return ParticipantFlow(
        study.no_arm_count,
        np.bincount(study.arm),
        np.array([np.isnan(values).sum(axis=0) for values in by_arm]),
        study.crude_means,
    )
