"""The Validate page's form that standardises the model to a local caseload."""

import streamlit as st

from ite_core.model import Model
from ite_core.reporting.sections.caseload import build_caseload_section
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.saved_entries import save_and_open_model
from ite_dashboard.components.section import render_section
from ite_dashboard.components.upload import join_uploaded_files, render_table_uploader
from ite_dashboard.session import state


@display_input_errors()
def render_caseload_form(model: Model) -> None:
    st.subheader("Your own caseload")
    st.caption(
        "Without outcomes, you can still make the averages, costs and budgets describe your own "
        "patients. This does not check the model, and no patient's figures change."
    )
    key = state.make_widget_key("caseload-file")
    upload = render_table_uploader("A caseload, with the model's inputs", key, is_new_patients=True)
    if not upload:
        return
    table = join_uploaded_files(upload[0], model.setup.steps, key)
    name = st.text_input("Name this caseload", placeholder="Such as its place and years", width=320)
    standardised = model.standardise(table, name.strip() or "your caseload")
    render_section(build_caseload_section(standardised))
    if st.button("Save the standardised model", disabled=not name.strip()):
        save_and_open_model(standardised, f"{model.setup.about.title[:60]}: standardised to {name}")
