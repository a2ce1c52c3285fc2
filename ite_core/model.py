"""The fitted model and its prediction path. Its other methods delegate to lower layers."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core._util.files import write_atomically
from ite_core.effects.average_effects import Averages
from ite_core.effects.subgroups import SubgroupColumns, estimate_subgroup_effects
from ite_core.errors import InputError
from ite_core.estimators.registry import ESTIMATORS, get_estimator_class
from ite_core.evidence.evidence import Evidence
from ite_core.evidence.overview import render_model_overview
from ite_core.evidence.summary import summarise_evidence
from ite_core.explain.batch import DEFAULT_SAMPLE_COUNT
from ite_core.explain.explainer import Explainer
from ite_core.explain.explanation import Explanation
from ite_core.explain.mixture import Mixture
from ite_core.explain.quantities import parse_quantity
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.scores import Scores
from ite_core.migrations.event_times import pool_event_times
from ite_core.migrations.version_1.redaction import redact_model_parts
from ite_core.new_tables import prepare_new_patients
from ite_core.outcomes.target import OUTCOME
from ite_core.outcomes.utility import Utility
from ite_core.prediction.assessment import Assessment
from ite_core.prediction.curves import get_curves
from ite_core.prediction.recalibration import Recalibration
from ite_core.storage import archive
from ite_core.storage.records import record
from ite_core.study.blueprint import Blueprint, BlueprintMixin
from ite_core.study.card import Card
from ite_core.study.checks.findings import Finding
from ite_core.study.schema import Patients, to_patient_table
from ite_core.study.study import Study
from ite_core.support.exclusions import add_eligibility_notes, apply_exclusions
from ite_core.tables.cells import Label
from ite_core.tables.headers import find_optional_column
from ite_core.training_data import restore_scores, restore_training_study
from ite_core.validation.caseload import Caseload, fit_caseload
from ite_core.validation.checks import (
    CohortCheck,
    build_cohort_check,
)
from ite_core.validation.cohort_reading import read_cohort
from ite_core.validation.cohort_recalibration import fit_cohort_recalibration
from ite_core.validation.declarations import CohortDeclarations
from ite_core.validation.external_validation import CohortValidator, Validation
from ite_core.validation.verdict import Verdict, decide_verdict, serialise_validation


@record("model")
class Model(BlueprintMixin):
    """A fitted treatment-effect model, as returned by `fit` and `load`.

    It holds weights and aggregates, and no identifier or patient-level value.

    Attributes
    ----------
    identity : str
        A hash of the study, estimator, settings, seed and fitted average outcomes.
    created : str
        The ISO date of the fit.
    estimator : str
        The estimator's registered name, or the class name of an estimator object.
    settings : dict
        The estimator's settings, including defaults.
    seed : int
        The seed passed to `fit`.
    details : dict
        Estimator-specific diagnostics, such as loss curves or stacking weights.
    card : Card or None
        The description for clinicians, set by `lock`.
    """

    identity: str
    created: str
    estimator: str
    settings: dict[str, Any]
    seed: int
    details: dict[str, Any]
    study_digest: str
    blueprint: Blueprint
    fold: Integers | None  # each study patient's held-out fold; None in format version 1
    ensemble: Ensemble
    evidence: Evidence
    mixture: Mixture
    card: Card | None = None
    checks: tuple[CohortCheck, ...] = ()
    recalibrations: tuple[Recalibration, ...] = ()
    findings: tuple[Finding, ...] | None = None  # from `check_study`; None in format version 1
    is_aggregated: bool = True  # False in format version 1, until the model is saved again
    # The range of each numeric column that a preparation step reads.
    input_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    caseload: Caseload | None = None  # set by `standardise`

    @property
    def averages(self) -> Averages:
        """The average outcomes to report: the caseload's if standardised, else the study's."""
        return (self.caseload or self.evidence).averages

    @property
    def reported_evidence(self) -> Evidence:
        """`evidence` with `averages`. A caseload has none of the study's regression ratios."""
        if self.caseload is None:
            return self.evidence
        return replace(self.evidence, averages=self.averages, fitted_ratios=(), sensitivities=())

    def __repr__(self) -> str:
        return f"<Model {self.identity}: {self.estimator} on {self.setup.about.title!r}>"

    def _repr_html_(self) -> str:
        return render_model_overview(self.blueprint, self.summary())

    def predict_expected(self, codes: Floats, raw: bool = False) -> Floats:
        """Return expected outcomes, shaped (patients, arms, targets), without checking support."""
        _, stages = self._predict_stages(self.schema.build_features(codes), raw)
        return stages[-1]

    def _predict_stages(self, features: Floats, raw: bool) -> tuple[Floats, list[Floats]]:
        """Return each fold's predictions, and the means before and after each recalibration.

        Every prediction is made here. The last stage is the model's output.
        """
        fold_predictions = self.ensemble.predict_members(features)
        raw_predictions = fold_predictions.mean(axis=0)
        if raw:
            return fold_predictions, [raw_predictions]
        stages = [self.evidence.shrink_predictions(features, raw_predictions)]
        for recalibration in self.recalibrations:
            stages.append(recalibration.apply(stages[-1]))
        return fold_predictions, stages

    def assess(self, patients: Patients, raw: bool = False) -> Assessment:
        """Return the predictions, covariances and support grades that `predict` tabulates.

        Parameters
        ----------
        patients, raw
            As for `predict`.

        Returns
        -------
        Assessment
            Its `expected` has shape (patients, arms, targets).

        Raises
        ------
        InputError
            If `patients` has no rows or cannot be read with the model's schema.
        """
        prepared = prepare_new_patients(
            self.blueprint, to_patient_table(patients), self.input_ranges
        )
        table = prepared.table
        if not len(table):
            raise InputError("There are no patients to score: the table has no rows.")
        coded = self.schema.encode_for_scoring(table)
        features = self.schema.build_features(coded.codes)
        fold_predictions, stages = self._predict_stages(features, raw)
        raw_predictions, evidence = fold_predictions.mean(axis=0), self.evidence
        grades = evidence.support.grade_patients(self.blueprint, coded, features, raw_predictions)
        grades = add_eligibility_notes(grades, prepared.eligibility_notes)
        grades = apply_exclusions(grades, prepared.refusals)
        covariance = evidence.compute_covariance(
            features, fold_predictions, np.isnan(coded.codes), raw
        )
        covariance = (
            covariance * evidence.support.get_interval_multipliers(grades)[..., None, None] ** 2
        )
        # Raw predictions have one stage, so no recalibration applies.
        for step, (before, after) in zip(self.recalibrations, pairwise(stages), strict=False):
            covariance = step.propagate_covariance(covariance, before, after)
        ids = find_optional_column(table, self.setup.id)
        index = table.index if ids is None else pd.Index(ids)
        return Assessment(self.blueprint, index, coded.codes, stages[-1], covariance, grades)

    def predict(
        self,
        patients: Patients,
        wtp: float | None = None,
        raw: bool = False,
        weights: Mapping[str, float] | None = None,
    ) -> pd.DataFrame:
        """Predict each arm's effects against the comparator, with 95% intervals.

        Parameters
        ----------
        patients
            A DataFrame with one row per patient, or a mapping of one patient's covariates.
        wtp
            The willingness to pay per unit of health, which net benefit needs.
        raw
            If True, return the estimator's unshrunk predictions, without recalibration. By default
            they are shrunk, and are NaN where the status is "cannot say".
        weights
            The utility of each additional outcome relative to the main outcome, by name.

        Returns
        -------
        pandas.DataFrame
            One row per patient and non-comparator arm.

        Raises
        ------
        InputError
            If `patients` is empty or unreadable, or `wtp` or `weights` is invalid.
        """
        utility = Utility(self.targets, weights or {}, wtp)
        return self.assess(patients, raw).to_frame(utility, blank=not raw)

    def curves(self, patients: Patients, outcome: str = OUTCOME, raw: bool = False) -> pd.DataFrame:
        """Predict the event-free probability of a censored outcome over time, on every arm.

        Parameters
        ----------
        patients, raw
            As for `predict`.
        outcome
            The name of a time-to-event outcome. The default is the main outcome.

        Returns
        -------
        pandas.DataFrame
            Probabilities at evenly spaced times up to the horizon. They agree with `predict`, and
            are NaN where its estimates are.

        Raises
        ------
        InputError
            If `outcome` has no curves, or `patients` is empty or unreadable.
        """
        curves = get_curves(self.evidence.curves, outcome)
        return curves.to_frame(self.assess(patients, raw), blank=not raw)

    def explain(
        self,
        patient: Patients,
        target: str = "outcome",
        method: str = "gmm-lime",
        seed: int = 0,
        *,
        arm: Label | None = None,
        wtp: float | None = None,
        weights: Mapping[str, float] | None = None,
        samples: int = DEFAULT_SAMPLE_COUNT,
        raw: bool = False,
    ) -> Explanation:
        """Attribute the difference between one patient's prediction and the average to covariates.

        Parameters
        ----------
        patient
            A mapping of covariates, or a DataFrame with one row.
        target
            The name of the quantity to explain. The default is the effect on the main outcome.
        method
            The name of the explanation method.
        seed
            The seed for sampling perturbed patients.
        arm
            The arm whose effect is explained.
        wtp, weights, raw
            As for `predict`.
        samples
            The number of perturbed patients.

        Returns
        -------
        Explanation
            Each covariate's contribution, and the explanation's fidelity.

        Raises
        ------
        InputError
            If `target`, `method` or `arm` is unknown, or `patient` cannot be read.
        """
        quantity = parse_quantity(self, target, arm, Utility(self.targets, weights or {}, wtp))
        return Explainer(self, patient, seed, samples, raw).explain(quantity, method)

    def summary(self) -> dict[str, Any]:
        """Summarise the fit and its held-out evidence.

        Returns
        -------
        dict
            JSON-serialisable average effects, diagnostics, data-check findings, cohort checks and
            recalibrations.
        """
        return {
            "model": self.identity,
            "estimator": self.estimator,
            "seed": self.seed,
            **{name: value for name, value in self.details.items() if name != "losses"},
            **summarise_evidence(self.blueprint, self.reported_evidence),
            "data_check": None if self.findings is None else [*map(Finding.to_dict, self.findings)],
            "checks": [asdict(check) for check in self.checks],
            "recalibrations": [step.to_dict() for step in self.recalibrations],
        }

    def restore_study(self, data: Study | pd.DataFrame) -> Study:
        """Return the training study, encoded with the model's blueprint and verified by digest."""
        return restore_training_study(data, self.blueprint, self.study_digest, self.fold is None)

    def held_out(self, study: Study | pd.DataFrame, for_population: bool = False) -> Scores:
        """Compute the cross-fitted AIPW scores of `study`. `StudyAnalysis` caches them.

        With `for_population`, they are tilted to the population that the averages describe.
        """
        study, support = self.restore_study(study), self.evidence.support
        return restore_scores(
            study, self.schema, self.ensemble, support, self.fold, self.seed, for_population
        )

    def subgroups(self, study: Study | pd.DataFrame, by: SubgroupColumns) -> list[dict[str, Any]]:
        """Estimate average effects within subgroups, with tests of interaction.

        Parameters
        ----------
        study
            The study that the model was fitted to, or its source table.
        by
            The columns that define the subgroups.

        Returns
        -------
        list of dict
            One JSON-serialisable result per column.

        Raises
        ------
        InputError
            If `study` is not the training data, or a column of `by` cannot define subgroups.
        """
        study = self.restore_study(study)
        groupings = estimate_subgroup_effects(study, self.held_out(study, for_population=True), by)
        return [grouping.to_dict(self.arms) for grouping in groupings]

    def validate(
        self,
        table: pd.DataFrame,
        by: str | None = None,
        *,
        randomised: bool | None = None,
        missing: Mapping[str, Any] | None = None,
        vouched: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Check the model on a new cohort.

        Parameters
        ----------
        table
            The cohort, with the model's covariates, the arm and the main outcome.
        by
            A column of sites, each of which is also evaluated separately.
        randomised
            Whether the cohort was randomised. By default it has the design of the model's study.
        missing, vouched
            As for `Study`, in addition to those of the model's set-up.

        Returns
        -------
        dict
            JSON-serialisable calibration, discrimination, effect checks and verdict.

        Raises
        ------
        InputError
            If the table has a cause of bias for which `Study` would refuse it.
        """
        declarations = CohortDeclarations(randomised, missing, vouched)
        return serialise_validation(self, *self.evaluate_cohort(table, by, declarations))

    def evaluate_cohort(
        self,
        table: pd.DataFrame,
        by: str | None = None,
        declarations: CohortDeclarations | None = None,
    ) -> tuple[Validation, Verdict]:
        """Return the results that `validate` serialises."""
        cohort = read_cohort(self.blueprint, table, declarations)
        validation = CohortValidator(cohort, self.assess(cohort.table)).validate(
            self.evidence.averages, by
        )
        training_digests = {self.study_digest, *(step.digest for step in self.recalibrations)}
        return validation, decide_verdict(
            self, validation, is_training_data=cohort.digest in training_digests
        )

    def with_check(self, name: str, validation: Validation, cohort_verdict: Verdict) -> Model:
        """Return a copy that records the results of `evaluate_cohort` under the cohort's `name`."""
        check = build_cohort_check(name, validation, cohort_verdict, self.identity)
        return replace(self, checks=(*self.checks, check))

    def recalibrate(
        self,
        table: pd.DataFrame,
        name: str = "a new cohort",
        *,
        randomised: bool | None = None,
        missing: Mapping[str, Any] | None = None,
        vouched: Sequence[str] = (),
    ) -> Model:
        """Recalibrate the baseline predictions to a new cohort, preserving relative effects.

        Parameters
        ----------
        table, randomised, missing, vouched
            As for `validate`.
        name
            The cohort's name in the model's record.

        Returns
        -------
        Model
            A new version, with its own identity.

        Raises
        ------
        InputError
            If `validate` would, the cohort is too small, or an eligibility rule cannot be applied.
        """
        if self.caseload:
            raise InputError(
                "recalibrate is not supported for a standardised model, whose averages would not "
                "follow. Recalibrate the model that it was made from."
            )
        declarations = CohortDeclarations(randomised, missing, vouched)
        cohort = read_cohort(self.blueprint, table, declarations)
        recalibration = fit_cohort_recalibration(cohort, self.assess, name, self.identity)
        return replace(
            self,
            identity=hashlib.sha256(f"{self.identity} {cohort.digest}".encode()).hexdigest()[:12],
            card=self.card and replace(self.card, version=f"{self.card.version}, recalibrated"),
            recalibrations=(*self.recalibrations, recalibration),
        )

    def standardise(self, patients: Patients, name: str = "a local caseload") -> Model:
        """Make the averages, economics, policies and budgets describe a caseload.

        Parameters
        ----------
        patients
            A DataFrame of covariates, as for `predict`. Patients who get "cannot say" for any arm
            are counted and excluded.
        name
            The caseload's name in every average.

        Returns
        -------
        Model
            A new version, with its own identity and the same predictions for each patient.

        Raises
        ------
        InputError
            If over a fifth of `patients` are excluded or under 30 remain, or if the model is
            recalibrated, of an earlier release or of an unsupported design.
        """
        if self.recalibrations:
            raise InputError(
                "standardise is not supported for a recalibrated model, since the study's outcomes "
                "no longer describe its baseline. Standardise the model that it was made from."
            )
        caseload = fit_caseload(self.assess(patients), self.ensemble, self.evidence, name)
        content = (
            f"{self.identity} {caseload.averages.population} {caseload.averages.means.tolist()}"
        )
        identity = hashlib.sha256(content.encode()).hexdigest()[:12]
        return replace(
            self,
            identity=identity,
            card=self.card and replace(self.card, version=f"{self.card.version}, standardised"),
            # The predictions are unchanged, so their checks still apply.
            checks=tuple(
                replace(check, model=identity) if check.model == self.identity else check
                for check in self.checks
            ),
            caseload=caseload,
        )

    def lock(self, card: Card) -> Model:
        """Attach the card that clinicians need to use the model without an analyst.

        Parameters
        ----------
        card
            The model's description for clinicians.

        Returns
        -------
        Model
            A copy with `card` set. Its identity and predictions are unchanged.

        Raises
        ------
        InputError
            If `card` is incomplete or invalid.
        """
        card.check()
        return replace(self, card=card)

    def to_stored(self) -> Model:
        """Return the model as `to_bytes` stores it, redacted if it is of format version 1."""
        if self.is_aggregated:
            return self
        redacted = redact_model_parts(
            self.blueprint, self.evidence, self.mixture, self.ensemble.scaling.scales
        )
        return replace(self, **redacted._asdict(), is_aggregated=True)

    def to_bytes(self) -> bytes:
        """Serialise the model.

        Returns
        -------
        bytes
            The content of a model file, which `load` accepts.
        """
        return archive.to_bytes(pool_event_times(self.to_stored()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file atomically.

        Parameters
        ----------
        path
            The destination. An existing file is replaced.

        Raises
        ------
        InputError
            If `path` cannot be written, or the model holds an object that would need pickle.
        """
        write_atomically(path, self.to_bytes())


def load(source: str | os.PathLike[str] | bytes) -> Model:
    """Load a saved model, without importing TensorFlow or running code from the file.

    Parameters
    ----------
    source
        The path of a model file, or its content.

    Returns
    -------
    Model
        The model, migrated to the current format version.

    Raises
    ------
    InputError
        If the file is unreadable, corrupt, too large or of a newer format version.
    """
    # Importing an estimator registers the record classes that it stores.
    for name in ESTIMATORS:
        get_estimator_class(name)
    return archive.read_record(source, Model)
