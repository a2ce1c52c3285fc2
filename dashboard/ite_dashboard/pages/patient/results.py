"""The patient's results: summary, outcomes by arm, utility weights and explanation."""

from datetime import date
from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from ite_core.decision.patient.result import PatientResult
from ite_core.prediction.curves import Curves
from ite_core.reporting.aid import summary
from ite_core.reporting.aid.curves import render_curves
from ite_core.reporting.aid.outcomes import render_net_summaries, render_outcomes
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text import scope
from ite_core.reporting.text.labels import format_event_name
from ite_core.reporting.text.units import format_arm_names
from ite_core.reporting.writers.printout import Consultation, render_note, render_printout
from ite_dashboard.components import session_inputs
from ite_dashboard.components.download import render_download_button
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.patient_entry import describe_missing_input
from ite_dashboard.components.prediction_cache import (
    PatientPredictionCache,
    get_prediction_cache,
)
from ite_dashboard.components.session_inputs import SessionInputs, bind_widget
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.patient.explanation import render_explanation
from ite_dashboard.pages.patient.weights import render_weight_controls
from ite_dashboard.session import state

_NOTE_TEMPLATE = Markup(
    '<div class="note-to-copy"><button data-copy="note">Copy the note</button>'
    '<span role="status"></span><pre id="note">{}</pre></div>'
)


@st.fragment
@display_input_errors()
def render_results() -> None:
    """Render the results as a fragment, so that a slider reruns only this function.

    It takes no arguments, since a fragment rerun could reuse those of a previous patient.
    """
    inputs = session_inputs.get_inputs()
    if missing_input_message := describe_missing_input(inputs):
        st.html(summary.render_prompt(missing_input_message))
        st.html(summary.render_definition_list(scope.describe_purpose(inputs.model)))
    else:
        _render_prediction(inputs, get_prediction_cache(inputs))
    st.caption(
        escape_markdown(
            " ".join(
                [*scope.list_limitations(inputs.model), f"{scope.describe_version(inputs.model)}."]
            )
        )
    )


def _render_prediction(inputs: SessionInputs, cache: PatientPredictionCache) -> None:
    result, model = cache.result, inputs.model
    if not result.supported_arms:
        with st.container(key="answer"):
            st.html(summary.render_refusal(result))
            with _create_action_bar():
                render_export_buttons(Consultation(result, date.today()))
        st.html(summary.render_definition_list(scope.describe_purpose(model)))
        return
    arm = (
        inputs.patient.arm
        if inputs.patient.arm in result.supported_arms
        else result.best_health_arm
    )
    decisive_indices = cache.decisive_indices
    with st.container(key="answer"):
        st.html(summary.render_summary(result, arm, decisive_indices))
        with _create_action_bar():
            _render_arm_selector(inputs, result, arm)
            min_benefit, times = inputs.patient.min_benefit, inputs.times
            render_export_buttons(
                Consultation(result, date.today(), arm, min_benefit, decisive_indices, times)
            )
    with st.container(key="panels"):
        with st.container(key="options", gap="xsmall"):
            for fitted_curves in model.evidence.curves:
                with st.container(
                    key=f"curves-{model.targets[fitted_curves.name].index}", gap="xxsmall"
                ):
                    _render_curves(inputs, result, fitted_curves, arm)
            st.html(render_outcomes(result, arm))
            st.html(render_net_summaries(result, arm))
        with st.container(key="reasons", gap="xsmall"):
            with st.container(key="matters", gap="xxsmall"):
                st.header("What matters")
                render_weight_controls(inputs, result, arm)
            with st.container(key="why", gap="xxsmall"):
                render_explanation(cache, arm)
    _render_details(result)


def _create_action_bar() -> DeltaGenerator:
    return st.container(horizontal=True, gap="xsmall", width="content", vertical_alignment="bottom")


def _render_curves(
    inputs: SessionInputs, result: PatientResult, fitted_curves: Curves, arm: int
) -> None:
    times, measure = inputs.times, fitted_curves.measure
    time = times.get(fitted_curves.name, measure.horizon)
    st.html(render_curves(result, fitted_curves, arm, time))
    st.select_slider(
        escape_markdown(
            f"Time at which to count {format_event_name(inputs.model, fitted_curves.name)}"
        ),
        np.linspace(0, measure.horizon, 4 * len(fitted_curves.ticks) - 3).tolist(),
        time,
        format_func=lambda time: escape_markdown(measure.format_time(time)),
        label_visibility="collapsed",
        **bind_widget(
            f"time-{fitted_curves.name}",
            time,
            lambda time: times.update({fitted_curves.name: time}),
        ),
    )


def _render_arm_selector(inputs: SessionInputs, result: PatientResult, arm: int) -> None:
    if result.supported_arms[1:]:
        st.selectbox(
            "Option to look at",
            result.supported_arms,
            result.supported_arms.index(arm),
            format_func=format_arm_names(inputs.model).__getitem__,
            label_visibility="collapsed",
            width=180,
            **bind_widget("arm", arm, partial(setattr, inputs.patient, "arm")),
        )


def _render_details(result: PatientResult) -> None:
    model = result.model
    expander = st.expander(
        "All the figures, and the study", key=state.make_widget_key("all"), on_change="rerun"
    )
    if expander.open:
        for target in model.targets:
            expander.html(
                summary.render_table(target.label, wording.build_arm_rows(result, target))
            )
        cost_facts = {"Cost": scope.describe_cost_basis(model)} if model.targets.cost else {}
        expander.html(summary.render_definition_list(scope.describe_purpose(model) | cost_facts))


def render_export_buttons(consultation: Consultation) -> None:
    render_download_button(
        "Page to print",
        lambda: render_printout(consultation),
        "treatment-estimate.html",
        "text/html",
        icon=":material/print:",
        size="small",
    )
    if st.button("Note", icon=":material/content_copy:", size="small"):
        _render_note_dialog(render_note(consultation))


@st.dialog("Note for the record", width="medium")
def _render_note_dialog(text: str) -> None:
    st.html(_NOTE_TEMPLATE.format(text))
