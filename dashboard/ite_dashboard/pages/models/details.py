"""The open model's training details and file actions."""

from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from ite_core.model import Model
from ite_core.reporting.charts.training import plot_loss_curves, plot_stack_weights
from ite_core.reporting.text.model_text import list_model_text
from ite_dashboard.components.saved_entries import render_delete_button, save_and_open_model
from ite_dashboard.components.section import render_figure
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state

_CHARTS: dict[str, tuple[Callable[[Any], go.Figure], str]] = {
    "weights": (plot_stack_weights, "Each learner's weight in the blend, from its held-out error."),
    "losses": (plot_loss_curves, "The networks' loss during training."),
}


def render_model_details(model: Model) -> None:
    lock_note = f" Locked for clinicians as version {model.card.version}." if model.card else ""
    patient_count = model.evidence.flow.patient_counts.sum()
    st.markdown(
        escape_markdown(
            f"Model {model.identity}: {model.estimator} with seed {model.seed}, fitted on "
            f"{model.created} to {patient_count:,} patients and {len(model.schema.names)} "
            f"covariates.{lock_note}"
        )
    )
    render_stored_text(model)
    with st.container(horizontal=True):
        _render_file_actions(model)
    if chart_names := [name for name in _CHARTS if model.details.get(name)]:
        with st.container(key="charts-training"):
            for name, column in zip(chart_names, st.columns(len(chart_names)), strict=True):
                build_chart, caption = _CHARTS[name]
                with column:
                    render_figure(build_chart(model.details[name]), name, caption)
                    st.caption(caption)
    if model.settings:
        settings = ", ".join(f"{name} = {value}" for name, value in model.settings.items())
        st.caption(escape_markdown(f"Settings: {settings}."))


def _render_file_actions(model: Model) -> None:
    st.download_button(
        "Download",
        model.to_bytes,
        f"model-{state.get_digest()[:16]}.ite",
        on_click="ignore",
        icon=":material/download:",
        help="The file holds no identifier and no patient's row.",
    )
    with st.popover("Save as", icon=":material/save:", key=state.make_widget_key("save-as")):
        name = st.text_input(
            "Name", model.setup.about.title, key=state.make_widget_key("model-name")
        )
        if st.button("Save", key="save-model"):
            save_and_open_model(model, name)
    render_delete_button(state.get_context().key)


def render_stored_text(model: Model) -> None:
    st.markdown("**Text in the model file**")
    st.caption(
        "Whoever gets the file can read this. Your rules are kept whole, however few patients met "
        "them. To remove a label, recode it in the table and train again."
    )
    with st.container(height=220, gap="xxsmall"):
        for heading, texts in list_model_text(model).items():
            st.markdown(f"**{heading}:** {escape_markdown(' · '.join(texts))}")
