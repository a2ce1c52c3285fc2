"""The Models page: train, save, export and lock models, and score new patients."""

import streamlit as st

from ite_core.model import load
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.saved_entries import render_picker, save_and_open_model
from ite_dashboard.components.upload import render_file_uploader, reset_uploader
from ite_dashboard.pages.models.details import render_model_details
from ite_dashboard.pages.models.lock import render_lock_form
from ite_dashboard.pages.models.score import render_scoring_form
from ite_dashboard.pages.models.train import render_training_panel
from ite_dashboard.session import loading, state

st.title("Models")
st.subheader("Train on this study")
# A separate container keeps later elements' positions stable when the progress bar appears.
with st.container():
    render_training_panel()

st.subheader("Open a model")
left, right = st.columns(2, border=True)
with left:
    names = {entry.id: entry.name for entry in Workspace().models.entries()}
    names |= {name: f"Example: {title}" for name, title in loading.get_example_titles().items()}
    render_picker("Saved models", names, state.get_context().key)
with right, display_input_errors():
    if file := render_file_uploader("Or upload a model file", "model-file"):
        uploaded_model = load(file.getvalue())
        reset_uploader("model-file")
        save_and_open_model(uploaded_model, loading.format_model_name(uploaded_model))

if model := state.get_model():
    details_tab, scoring_tab, locking_tab = st.tabs(
        ["This model", "Score new patients", "Lock for clinicians"]
    )
    with details_tab, display_input_errors():
        render_model_details(model)
    with scoring_tab:
        render_scoring_form(model)
    with locking_tab, display_input_errors():
        render_lock_form(model)
