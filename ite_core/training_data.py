"""Recovery of the patient-level data that a model does not store: its study and its scores."""

from dataclasses import replace

import pandas as pd

from ite_core._util.arrays import Integers
from ite_core.effects.trials.estimates import weight_by_trial
from ite_core.errors import InputError
from ite_core.inference.cross_fitting import compute_cross_fitted_scores, fit_observation_models
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.overlap import trim_scores
from ite_core.inference.scores import Scores
from ite_core.inference.target_population import select_population_scores
from ite_core.migrations.studies import restore_study
from ite_core.migrations.version_1.blueprint import fit_literal_blueprint
from ite_core.migrations.version_1.folds import reconstruct_v1_folds
from ite_core.study.blueprint import Blueprint
from ite_core.study.schema import Schema
from ite_core.study.study import Study
from ite_core.support.grading import Support


def restore_training_study(
    data: Study | pd.DataFrame, blueprint: Blueprint, digest: str, is_version_1: bool
) -> Study:
    """Return `data` encoded with `blueprint`, or raise InputError unless it has `digest`."""
    if isinstance(data, Study) and data.digest == digest and _has_encoding(data, blueprint):
        return data
    table = data.source if isinstance(data, Study) else data
    remedy = " If its steps withheld identifiers or rare labels, add --setup."
    remedy *= bool(blueprint.setup.steps)
    try:
        study = restore_study(table, blueprint)
    except InputError as error:
        raise InputError(f"{error}{remedy}") from None
    if study.digest != digest and is_version_1:
        # Redaction removed the rare labels, which the digest of format version 1 covers.
        study = restore_study(table, fit_literal_blueprint(table, blueprint.setup))
    if study.digest != digest:
        raise InputError(
            "This is not the data that the model was fitted to. Use the same file and set-up."
            + remedy
        )
    return study


def _has_encoding(study: Study, blueprint: Blueprint) -> bool:
    """Return whether `study` has the schema and design of `blueprint`.

    Missing-value codes are not compared, since a model omits the rare ones.
    """
    actual, expected = (
        Schema(tuple(replace(covariate, missing_codes=()) for covariate in schema.covariates))
        for schema in (study.schema, blueprint.schema)
    )
    return actual == expected and study.blueprint.design == blueprint.design


def restore_scores(
    study: Study,
    schema: Schema,
    ensemble: Ensemble,
    support: Support,
    stored_fold: Integers | None,
    seed: int,
    for_population: bool = False,
) -> Scores:
    """Return the trimmed AIPW scores from which a model's evidence was estimated.

    `study` comes from `restore_training_study`, and the other arguments from the model.
    `stored_fold` is None in format version 1. With `for_population`, the scores are those of the
    averages, which follow `study.setup.population`.
    """
    scaling, features = ensemble.scaling, schema.build_features(study.codes)
    fold = reconstruct_v1_folds(study, scaling.order, seed) if stored_fold is None else stored_fold
    nuisance_fit = fit_observation_models(
        study, features, scaling, fold, support.propensity, support.unfollowed, seed
    )
    scores = compute_cross_fitted_scores(study, nuisance_fit, ensemble, stored_fold is not None)
    select_scores = select_population_scores if for_population else trim_scores
    return weight_by_trial(
        select_scores(scores, study, support.cut_offs, support.rules.no_overlap, support.unfollowed)
    )
