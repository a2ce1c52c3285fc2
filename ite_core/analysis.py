"""A model paired with its study, for the analyses that need patient-level data."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core.effects.subgroups import SubgroupAnalysis, SubgroupColumns, estimate_subgroup_effects
from ite_core.inference.scores import Scores
from ite_core.model import Model
from ite_core.prediction.performance import (
    Performance,
    evaluate_by_site,
    evaluate_targets,
    select_target_predictions,
)
from ite_core.study.grouping import group_by_label
from ite_core.study.study import Study


class SitePerformances(NamedTuple):
    column: str
    by_site: dict[str, Performance]


class StudyAnalysis:
    """A model with the study that it was fitted to.

    The scores and held-out predictions are computed on first use and then cached, so analyses
    that share an instance share that work.

    Parameters
    ----------
    model
        The fitted model.
    study
        The study that `model` was fitted to, or its source table.

    Raises
    ------
    InputError
        If `model` was not fitted to `study`.
    """

    def __init__(self, model: Model, study: Study | pd.DataFrame) -> None:
        self.model = model
        self.study = model.restore_study(study)

    @cached_property
    def scores(self) -> Scores:
        """The cross-fitted AIPW scores of the patients whom the model covers."""
        return self.model.held_out(self.study)

    @cached_property
    def policy_scores(self) -> Scores:
        """`population_scores`, reweighted to the model's caseload if it has one."""
        model, scores = self.model, self.population_scores
        if not (model.caseload and (transport := model.evidence.transport)):
            return scores
        features, design = model.schema.build_features(self.codes), scores.sampling_design
        weights = transport.compute_tilt(features, design.weights, model.caseload.expanded_means)
        return replace(scores, sampling_design=replace(design, weights=weights))

    @cached_property
    def codes(self) -> Floats:
        """The covariates of the rows of `scores`, shaped (patients, covariates)."""
        return self.study.codes[self.scores.rows]

    @cached_property
    def held_out_predictions(self) -> Floats:
        """Shrunk predictions for the rows of `scores`, shaped (patients, arms, targets).

        The shrinkage is refitted without each fold, so policies can be evaluated on the result.
        """
        features = self.model.schema.build_features(self.codes)
        return self.model.evidence.shrink_held_out_predictions(self.scores, features)

    @cached_property
    def population_scores(self) -> Scores:
        """The scores of the population that the model's averages describe."""
        if self.model.setup.population == "all":
            return self.scores
        return self.model.held_out(self.study, for_population=True)

    @cached_property
    def population_predictions(self) -> Floats:
        """`held_out_predictions` for the rows of `population_scores`."""
        scores, model = self.population_scores, self.model
        if scores is self.scores:
            return self.held_out_predictions
        # A row that `self.scores` lacks was never seen by the shrinkage, so it is held out too.
        predictions = np.zeros((len(self.study), *scores.predictions.shape[1:]))
        predictions[scores.rows] = model.evidence.shrink_predictions(
            model.schema.build_features(self.study.codes[scores.rows]), scores.predictions
        )
        predictions[self.scores.rows] = self.held_out_predictions
        return predictions[scores.rows]

    @property
    def performances(self) -> dict[str, Performance]:
        """Held-out metrics by target name. A model of format version 1 stores none."""
        return self.model.evidence.performances or evaluate_targets(self.scores)

    def evaluate_sites(self, column: str) -> SitePerformances:
        """Return the main outcome's held-out metrics for each label of `column`."""
        grouping, scores = group_by_label(self.study, column), self.scores
        predictions = select_target_predictions(scores, self.model.targets.main, scores.predictions)
        return SitePerformances(
            grouping.column, evaluate_by_site(predictions, grouping, scores.rows)
        )

    def estimate_subgroup_effects(self, by: SubgroupColumns) -> list[SubgroupAnalysis]:
        """Return the average effects within the subgroups that each column of `by` defines."""
        return estimate_subgroup_effects(self.study, self.population_scores, by)

    def count_by_fold(self) -> pd.DataFrame:
        """Return each fold's number of `patients` and, for a binary main outcome, of `events`."""
        scores, main = self.scores, self.model.targets.main
        counts = {"patients": np.bincount(scores.fold)}
        if (is_event := main.family.find_events(self.study.values[:, main.index])).any():
            counts["events"] = np.bincount(scores.fold, is_event[scores.rows]).astype(int)
        return pd.DataFrame(counts)
