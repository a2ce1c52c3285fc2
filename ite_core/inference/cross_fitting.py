"""Preparation of a study for estimators: folds, scaled targets and nuisance models."""

from dataclasses import dataclass, replace

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.aipw import MIN_PROPENSITY
from ite_core.errors import InputError
from ite_core.estimators.contract import Sample, Split
from ite_core.inference.censoring import CensoringFits, fit_censoring
from ite_core.inference.ensemble import Ensemble, Scaling, fit_scaling
from ite_core.inference.folds import FOLD_COUNT, assign_folds, build_splits
from ite_core.inference.missingness import MissingnessWeights, fit_missingness
from ite_core.inference.propensity import PropensityModel, fit_propensity, rebalance_propensity
from ite_core.inference.scores import Nuisances, Scores, compute_aipw_scores
from ite_core.inference.unfollowed import Region, find_unfollowed_regions
from ite_core.inference.within_sites import balance_sites, fit_within_site_propensity
from ite_core.sampling.weights import scale_to_information
from ite_core.study.blueprint import Cohort
from ite_core.study.design.sites import compute_weighted_group_size
from ite_core.study.design.strata import append_stratum_indicators


@dataclass(frozen=True)
class NuisanceFit:
    sample: Sample
    sites: Integers  # (patients, site columns)
    fold: Integers  # each patient's held-out fold
    scaling: Scaling
    propensity_model: PropensityModel  # of each arm, in the estimators' order
    censoring: CensoringFits
    missingness: MissingnessWeights
    unfollowed: tuple[Region, ...]
    sample_weights: Floats | None = None  # None if they are equal

    @property
    def folds(self) -> list[Split]:
        return build_splits(self.fold)

    @property
    def training_sample(self) -> Sample:
        """`sample`, reweighted to the population and to remove confounding by site."""
        sample = balance_sites(self.sample, self.sites, self.sample_weights)
        return (
            sample if self.sample_weights is None else _weight_sample(sample, self.sample_weights)
        )


def _weight_sample(sample: Sample, sample_weights: Floats) -> Sample:
    """Return `sample` with `sample_weights` applied, at each target's effective sample size."""
    weights = sample.weights.copy()
    for values, target_weights in zip(sample.values.T, weights.T, strict=True):
        mean = np.average(values, weights=target_weights * sample_weights)
        target_weights *= scale_to_information(
            sample_weights, (target_weights > 0) * (values - mean)
        )
    return replace(sample, weights=weights)


def fit_nuisances(study: Cohort, seed: int) -> NuisanceFit:
    features, scaling = study.schema.build_features(study.codes), fit_scaling(study)
    arm = scaling.order[study.arm]
    fold = assign_folds(_compute_fold_strata(study, arm), _get_fold_groups(study), seed)
    _check_splits(study, fold)
    if allocation := study.setup.allocation:
        proportions = np.array([allocation[name] for name in study.arm_names])
        propensity = PropensityModel.from_allocation(
            proportions[np.argsort(scaling.order)], FOLD_COUNT
        )
    else:
        is_randomised, unit_size = (
            study.setup.randomised,
            compute_weighted_group_size(study.assignment_units),
        )
        propensity = fit_propensity(
            features, arm, build_splits(fold), seed, is_randomised, unit_size, study.sample_weights
        )
    return fit_observation_models(
        study, features, scaling, fold, propensity, find_unfollowed_regions(study), seed
    )


def fit_observation_models(
    study: Cohort,
    features: Floats,
    scaling: Scaling,
    fold: Integers,
    propensity: PropensityModel,
    unfollowed: tuple[Region, ...],
    seed: int,
) -> NuisanceFit:
    """Fit the censoring and missingness models, the nuisances that a model file does not store."""
    # Follow-up and losses often differ by period.
    predictors = append_stratum_indicators(features, study.strata)
    censoring = fit_censoring(study, predictors, fold, seed, unfollowed)
    missingness = fit_missingness(study, predictors, censoring, fold, seed)
    sample = _build_sample(study, features, scaling, propensity, censoring, missingness, fold)
    return NuisanceFit(
        sample,
        study.sites,
        fold,
        scaling,
        propensity,
        censoring,
        missingness,
        unfollowed,
        study.sample_weights if study.is_weighted else None,
    )


def compute_cross_fitted_scores(
    study: Cohort, nuisance_fit: NuisanceFit, ensemble: Ensemble, balance: bool = True
) -> Scores:
    """Return every patient's untrimmed AIPW scores, from out-of-fold predictions.

    Models of format version 1 did not `balance` the propensity.
    """
    nuisances = _predict_nuisances(study, nuisance_fit.sample, ensemble, nuisance_fit.fold, balance)
    return compute_aipw_scores(study, nuisances, nuisance_fit.censoring, nuisance_fit.missingness)


def _build_sample(
    study: Cohort,
    features: Floats,
    scaling: Scaling,
    propensity: PropensityModel,
    censoring: CensoringFits,
    missingness: MissingnessWeights,
    fold: Integers,
) -> Sample:
    arm = scaling.order[study.arm]
    values = ((study.values - scaling.centres[study.arm]) / scaling.scales).astype(np.float32)
    sample = Sample(
        features,
        arm,
        np.nan_to_num(values),
        missingness.observation_weights.astype(np.float32),
        tuple(target.family.likelihood for target in study.targets),
        _predict_held_out_propensity(study, features, arm, propensity, fold),
        tuple(study.targets.names),
    )
    return _add_follow_up(sample, study, scaling, censoring)


def _predict_held_out_propensity(
    study: Cohort, features: Floats, arm: Integers, model: PropensityModel, fold: Integers
) -> Floats:
    # Given a site's total, its arm rate in other folds is negatively correlated with this fold's.
    features = _zero_site_features(study, features)
    propensity, sites = model.predict_held_out(features, build_splits(fold)), study.sites
    if sites.shape[1]:
        propensity = fit_within_site_propensity(
            sites,
            arm,
            propensity,
            features,
            compute_weighted_group_size(study.assignment_units),
            study.sample_weights,
        )
    if study.setup.randomised and not study.setup.allocation:
        # A trial keeps all its patients, so this bounds their weights in place of trimming.
        return propensity.clip(np.minimum(MIN_PROPENSITY, np.bincount(arm) / len(arm) / 2))
    return propensity


def _zero_site_features(study: Cohort, features: Floats) -> Floats:
    """Return `features` with the site columns at zero, which represents an average site."""
    is_not_site = ~np.isin(study.schema.names, study.blueprint.design.sites)
    return (
        features if is_not_site.all() else features * is_not_site[study.schema.feature_to_covariate]
    )


def _add_follow_up(
    sample: Sample, study: Cohort, scaling: Scaling, censoring: CensoringFits
) -> Sample:
    """Return `sample` with the timelines of its time-to-event targets.

    A restricted mean is fitted to pseudo-values, which use every censored patient. A risk keeps
    its weights, since its learners need values of 0 or 1.
    """
    values, weights, timelines = sample.values.copy(), sample.weights.copy(), {}
    for target in study.targets:
        measure, target_index = target.time_to_event, target.index
        uses_pseudo_values = target.family.accepts_pseudo_values
        # With nobody censored or entering late, a risk is just a binary outcome.
        is_incomplete = study.has_delayed_entry or study.find_censored(target).any()
        if not measure or not (uses_pseudo_values or is_incomplete):
            continue
        centres, scale = (
            scaling.centres[np.argsort(scaling.order), target_index],
            scaling.scales[target_index],
        )
        timelines[target_index] = (
            censoring[measure].timeline,
            (measure.payoffs - centres[:, None]) / scale,
        )
        if uses_pseudo_values:
            values[:, target_index] = (
                censoring[measure].pseudo_values - centres[sample.arm]
            ) / scale
            weights[:, target_index] = 1
    return replace(sample, values=values, weights=weights, timelines=timelines)


def _predict_nuisances(
    study: Cohort, sample: Sample, ensemble: Ensemble, fold: Integers, balance: bool
) -> Nuisances:
    """Return each patient's out-of-fold nuisance predictions, in the study's arm order."""
    propensity = sample.propensity[:, ensemble.scaling.order]
    # Trials need no rebalancing, and `fit_within_site_propensity` has done it if there are sites.
    if balance and not study.setup.randomised and not study.sites.shape[1]:
        propensity = rebalance_propensity(
            propensity,
            sample.features,
            study.arm,
            compute_weighted_group_size(study.assignment_units),
            study.sample_weights,
        )
    folds, features = build_splits(fold), _zero_site_features(study, sample.features)
    predicted = predicted_without_sites = ensemble.predict_held_out(sample.features, folds)
    if features is not sample.features:
        predicted_without_sites = ensemble.predict_held_out(features, folds)
    return Nuisances(
        fold,
        propensity,
        sample.weights.astype(float),
        predicted,
        (predicted - predicted_without_sites).mean(axis=1),
    )


def _get_fold_groups(study: Cohort) -> Integers:
    """Return the groups that folds must not split.

    These are the clusters, unless they are sites used as features, which every fold must include.
    """
    sites = study.encode_groups(
        [name for name in study.blueprint.design.sites if name in study.schema.names]
    )
    is_nested = any(
        compute_weighted_group_size(labels) <= compute_weighted_group_size(study.clusters)
        for labels in sites.T
    )
    return study.assignment_units if is_nested else study.clusters


def _compute_fold_strata(study: Cohort, arm: Integers) -> Integers:
    """Return strata by arm, then by any missing target, then by the main outcome's event."""
    main = study.targets.main
    events = main.family.find_events(study.values[:, main.index])
    return 4 * arm + 2 * np.isnan(study.values).any(axis=1) + events


def _check_splits(study: Cohort, fold: Integers) -> None:
    for split in build_splits(fold):
        for is_observed in ~np.isnan(study.values[split.train_rows].T):
            counts = np.bincount(
                study.arm[split.train_rows][is_observed], minlength=len(study.arms)
            )
            if counts.min() == 0 or not len(split.validation_rows):
                raise InputError(
                    f"The arm {study.arm_names[counts.argmin()]!r} is in too few clusters to hold "
                    "some out. Add clusters, or merge or remove that arm."
                )
