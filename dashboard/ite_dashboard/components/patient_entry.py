"""The patient form: covariate values, loaded from a study record or entered by hand."""

import re
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from ite_core._util.text import append_unit, format_count
from ite_core.decision.patient.records import find_record
from ite_core.decision.patient.result import PatientResult
from ite_core.study.schema import Covariate
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.prediction_cache import get_influence_order, get_prediction_cache
from ite_dashboard.components.prerequisites import require_study
from ite_dashboard.components.session_inputs import (
    PatientInput,
    SessionInputs,
    bind_widget,
    has_records,
)
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state

_PLAIN_NUMBER = re.compile(r"-?\d*\.?\d*")
_VISIBLE_FIELD_COUNT = 9  # the number of fields that fit a laptop screen
_MAX_INLINE_LENGTH = 12  # the number of characters that fit next to a label


def render_patient_form(inputs: SessionInputs) -> None:
    card = inputs.model.card
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.title(
            escape_markdown(card.question) if card else "Patient", width=290 if card else "stretch"
        )
        st.button(
            "New patient", on_click=inputs.reset_patient, icon=":material/person_add:", size="small"
        )
    if has_records():
        render_record_selector(inputs)
    if not _confirm_eligibility(inputs):
        return
    order = get_influence_order(inputs.digest)
    visible_count = len(order) if len(order) <= _VISIBLE_FIELD_COUNT + 1 else _VISIBLE_FIELD_COUNT
    _render_fields(inputs, order[:visible_count])
    if hidden_indices := order[visible_count:]:
        label = f"{format_count(len(hidden_indices), 'more value')}, which matter less"
        expander = st.expander(
            label, key=state.make_widget_key("rest"), on_change="rerun", type="compact"
        )
        if expander.open:
            with expander:
                _render_fields(inputs, hidden_indices)


def describe_missing_input(inputs: SessionInputs) -> str:
    """Return a message naming the input required before a prediction, or "" if there is none."""
    patient, support = inputs.patient, inputs.model.evidence.support
    result, covariates = get_prediction_cache(inputs).result, inputs.model.schema.covariates
    if any(not covariates[index].levels for index in result.unreadable):
        return "A value is not a number. Correct it, or leave it blank."
    if patient.row is not None:
        return ""
    if inputs.model.card and not patient.is_eligible:
        return "Confirm that the patient is one of those that the model is for. If not, stop."
    if inputs.is_blank:
        return "Enter the patient's values. Leave blank any that are unknown."
    shortfall = len(result.missing_covariates) - support.get_missing_limit(len(covariates))
    return (
        f"The model needs at least {format_count(shortfall, 'more value')}."
        if shortfall > 0
        else ""
    )


def render_record_selector(inputs: SessionInputs) -> None:
    patient = inputs.patient
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="record"):
        binding = bind_widget("record", patient.entered_identifier, inputs.load_identifier)
        st.text_input(
            "Record", patient.entered_identifier, autocomplete="off", width=200, **binding
        )
        for label, side, step in (("Previous", "left", -1), ("Next", "right", 1)):
            icon = f":material/chevron_{side}:"
            st.button(
                label, f"step-{side}", None, _step_record, [inputs, step], icon=icon, size="small"
            )
        with display_input_errors():
            if patient.row is None and patient.entered_identifier.strip():
                find_record(require_study(), patient.entered_identifier)
        if inputs.is_edited:
            st.caption("Changed from the record.", width="content")
            st.button("Undo", on_click=inputs.load_row, args=[patient.row], size="small")


def _step_record(inputs: SessionInputs, step: int) -> None:
    row = inputs.patient.row
    inputs.load_row(0 if row is None else (row + step) % len(require_study()))


def _confirm_eligibility(inputs: SessionInputs) -> bool:
    card, patient = inputs.model.card, inputs.patient
    if card is None or patient.row is not None:
        return True
    binding = bind_widget(
        "eligibility", patient.is_eligible, partial(setattr, patient, "is_eligible")
    )
    return st.checkbox(
        "This patient is one of those that the model is for", patient.is_eligible, **binding
    )


def _render_fields(inputs: SessionInputs, indices: list[int]) -> None:
    card, patient = inputs.model.card, inputs.patient
    result = get_prediction_cache(inputs).result
    with st.container(key=f"fields-{indices[0]}", gap="xxsmall"):
        for index in indices:
            covariate = inputs.model.schema.covariates[index]
            captions = [escape_markdown(card.definitions.get(covariate.name, ""))] if card else []
            if warning := _get_field_warning(patient, result, index):
                captions.append(f"**:orange[:material/warning:] {escape_markdown(warning)}**")
            if covariate.levels:
                _render_categorical_field(patient, result, index)
            else:
                _render_numeric_field(patient, covariate, index)
            if any(captions):
                st.caption(" ".join(captions))


def _get_field_warning(patient: PatientInput, result: PatientResult, index: int) -> str:
    covariate, code = result.model.schema.covariates[index], result.codes[index]
    if index in result.unreadable:
        return "The study has no such category." if covariate.levels else "This is not a number."
    if covariate.name in result.implausible_covariates:
        return f"Check the value and its unit. The study had about {covariate.range_text}."
    text = patient.get_text(covariate.name).strip()
    is_unambiguous = covariate.levels or (not np.isnan(code) and _PLAIN_NUMBER.fullmatch(text))
    return "" if is_unambiguous or not text else f"Read as {covariate.format_value(code)}."


def _render_numeric_field(patient: PatientInput, covariate: Covariate, index: int) -> None:
    """Render a text input, since an HTML number input parses "1,5" as 15 and waits for Enter."""

    def set_text(text: str) -> None:
        patient.entered_text[covariate.name] = text

    text = patient.get_text(covariate.name)
    st.text_input(
        escape_markdown(append_unit(covariate.label, covariate.unit)),
        text,
        placeholder="Unknown",
        autocomplete="off",
        live=state.is_locked() or "0ms",  # a multi-user server debounces keystrokes
        **bind_widget(f"line-field-{index}", text, set_text),
    )


def _render_categorical_field(patient: PatientInput, result: PatientResult, index: int) -> None:
    def set_level(level: str) -> None:
        patient.entered_text[covariate.name] = "" if level == missing_label else level

    covariate, code = result.model.schema.covariates[index], result.codes[index]
    levels, label = covariate.levels, escape_markdown(covariate.label)
    is_segmented = len(levels) == 2 and len("".join(levels)) <= _MAX_INLINE_LENGTH
    # The label for a missing value must not collide with one of the covariate's levels.
    candidate_labels = ("?",) * is_segmented + ("Unknown", "Not given", "Blank")
    missing_label = next(
        name for name in candidate_labels if name.lower() not in map(str.lower, levels)
    )
    options = levels if covariate.is_checkbox else (*levels, missing_label)
    selected = missing_label if np.isnan(code) else levels[int(code)]
    if index in result.unreadable:  # the record has a level that the model's schema lacks
        selected = result.unreadable[index]
        options = (*options, selected)
    is_wide = any(len(level) > _MAX_INLINE_LENGTH for level in levels)
    # The style sheet selects a field's layout by its key.
    binding = bind_widget(f"{'block' if is_wide else 'line'}-field-{index}", selected, set_level)
    if is_segmented:
        style_options: dict[str, Any] = {
            "format_func": escape_markdown,
            "width": "stretch",
            "size": "small",
        }
        st.segmented_control(
            label, options, default=selected, required=True, **style_options, **binding
        )
    else:
        st.selectbox(label, options, options.index(selected), **binding)
