"""Cached model output for the session's patient, reused when weights or prices change."""

from dataclasses import replace
from functools import cached_property

import streamlit as st

from ite_core.decision.patient.imputation_scenarios import ImputationScenarios, assess_imputations
from ite_core.decision.patient.records import get_observed_record
from ite_core.decision.patient.result import PatientResult, assess_patient
from ite_core.explain.batch import AttributionBatch
from ite_core.explain.case import PatientCase, ReferenceSample
from ite_core.explain.cohort import rank_by_importance
from ite_core.explain.explanation import Explanation
from ite_core.explain.quantities import COMPARATOR, Quantity
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.session_inputs import SessionInputs


class PatientPredictionCache:
    def __init__(self, inputs: SessionInputs) -> None:
        self.inputs, self.patient, self.entered_text = (
            inputs,
            inputs.patient,
            dict(inputs.patient.entered_text),
        )
        self._base_result = assess_patient(inputs.model, self.patient.build_row())
        self._batches: dict[tuple[str, bool], AttributionBatch] = {}

    @property
    def result(self) -> PatientResult:
        """The cached prediction, with the session's current utility and prices applied."""
        inputs, row = self.inputs, self.inputs.patient.row
        observed = (
            None if row is None or inputs.is_edited else get_observed_record(require_study(), row)
        )
        prices = dict(inputs.prices)
        return replace(self._base_result, observed=observed, utility=inputs.utility, prices=prices)

    @property
    def decisive_indices(self) -> list[int]:
        """Indices of the missing covariates that could change the answer, by falling influence."""
        indices = (
            self._imputations.find_decisive_covariates(self.result)
            if self._base_result.missing_covariates
            else []
        )
        return sorted(indices, key=get_influence_order(self.inputs.digest).index)

    def build_case(self, is_raw: bool) -> PatientCase:
        assessment = (
            self.inputs.model.assess(self._base_result.patient, is_raw)
            if is_raw
            else self._base_result.assessment
        )
        return get_reference(self.inputs.digest, is_raw).make_cases_from_assessment(assessment)[0]

    def explain(self, quantity: Quantity, method: str, is_raw: bool = False) -> Explanation:
        """Explain `quantity`. An added price is constant, so it changes no contribution."""
        if (method, is_raw) not in self._batches:
            self._batches[method, is_raw] = AttributionBatch(self.build_case(is_raw), method)
        explanation, result = self._batches[method, is_raw].explain(quantity), self.result
        price_offset = result.compute_price_offsets(
            quantity.get_target_weights(result.model.targets)
        )[quantity.arm]
        return explanation if quantity.side == COMPARATOR else explanation.add_offset(price_offset)

    @cached_property
    def _imputations(self) -> ImputationScenarios:
        return assess_imputations(self._base_result, get_reference(self.inputs.digest, False))


def get_prediction_cache(inputs: SessionInputs) -> PatientPredictionCache:
    """Return the session's prediction cache, rebuilding it if the patient's values changed."""
    cache, patient = st.session_state.get("workup"), inputs.patient
    if not (cache and cache.patient is patient and cache.entered_text == patient.entered_text):
        st.session_state.workup = PatientPredictionCache(inputs)
    return st.session_state.workup


# These two caches hold no patient data, so all sessions share them.
@st.cache_resource(max_entries=16, show_spinner=False)
def get_reference(digest: str, is_raw: bool) -> ReferenceSample:
    return ReferenceSample(require_model(), is_raw)


@st.cache_resource(max_entries=16, show_spinner=False)
def get_influence_order(digest: str) -> list[int]:
    return rank_by_importance(get_reference(digest, False))
