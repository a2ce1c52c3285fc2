"""Test whether measuring a missing covariate could change a patient's result."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.decision.patient.result import PatientResult
from ite_core.explain.case import ReferenceSample
from ite_core.inference.scores import compute_contrasts
from ite_core.prediction.assessment import Assessment
from ite_core.tables.headers import find_columns

_PLAUSIBLE_QUANTILES = (0.05, 0.95)  # quantiles of a numeric covariate in the study


@dataclass(frozen=True)
class ImputationScenarios:
    """Copies of the patient, each with one missing covariate set to a plausible value."""

    covariate_indices: Integers  # index of the covariate that each row imputes
    assessment: Assessment

    def find_decisive_covariates(self, result: PatientResult) -> list[int]:
        """Return the covariates for which some value changes a status or the best arm."""
        utility, original = result.utility, result.assessment
        is_comparable = self.assessment.supported & original.supported

        def find_best_arms(assessment: Assessment) -> Integers:
            utilities = (
                compute_contrasts(assessment.expected) @ utility.objective
                + result.compute_price_offsets(utility.objective)[1:]
            )
            return np.pad(np.where(is_comparable, utilities, -np.inf), ((0, 0), (1, 0))).argmax(
                axis=1
            )

        has_new_status = (
            self.assessment.classify_effects(utility) != original.classify_effects(utility)
        ) & is_comparable
        is_changed = has_new_status.any(axis=1) | (
            find_best_arms(self.assessment) != find_best_arms(original)
        )
        return np.unique(self.covariate_indices[is_changed]).tolist()


def assess_imputations(result: PatientResult, reference: ReferenceSample) -> ImputationScenarios:
    """Assess each plausible imputation. `result` must have at least one missing covariate."""
    schema = result.model.schema
    candidate_values = [
        _get_plausible_values(reference, covariate_index)
        for covariate_index in result.missing_covariates
    ]
    covariate_indices = np.repeat(
        result.missing_covariates, [len(values) for values in candidate_values]
    )
    # Other cells keep their raw text, so a range widens each scenario's interval as in `result`.
    table = result.patient.iloc[[0] * len(covariate_indices)].astype(object).reset_index(drop=True)
    for index, values in zip(result.missing_covariates, candidate_values, strict=True):
        (column,) = find_columns(table, [schema.names[index]])
        table.loc[covariate_indices == index, column.name] = list(
            schema.covariates[index].decode(values)
        )
    return ImputationScenarios(covariate_indices, result.model.assess(table))


def _get_plausible_values(reference: ReferenceSample, covariate_index: int) -> Floats:
    values = reference.codes[:, covariate_index]
    if reference.model.schema.covariates[covariate_index].levels:
        return np.unique(values)
    return np.quantile(values, _PLAUSIBLE_QUANTILES, method="nearest")
