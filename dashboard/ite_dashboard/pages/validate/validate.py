"""The Validate page: external validation of the model on a new cohort."""

import pandas as pd
import streamlit as st

from ite_core._util.text import join_names
from ite_core.reporting.sections.external_validation import build_cohort_sections
from ite_core.reporting.text.validation_history import describe_validation_history
from ite_core.validation.declarations import CohortDeclarations
from ite_core.validation.external_validation import Validation
from ite_core.validation.verdict import Verdict
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.prerequisites import require_model
from ite_dashboard.components.saved_entries import save_and_open_model
from ite_dashboard.components.section import render_section
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.components.upload import join_uploaded_files, render_table_uploader
from ite_dashboard.pages.validate.caseload import render_caseload_form
from ite_dashboard.pages.validate.cohort_declarations import render_declarations_form
from ite_dashboard.session import state

_ALERT_BY_VERDICT = {"holds": st.success, "inconclusive": st.info, "own-study": st.info}

st.title("Validate")
model = require_model()


@st.fragment
@display_input_errors()
def render_save_form(
    table: pd.DataFrame, validation: Validation, verdict: Verdict, declarations: CohortDeclarations
) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(
            "Name this cohort", placeholder="Such as its place and years", width=320
        )
        is_record_clicked = st.button("Record this check on the model")
        is_recalibrate_clicked = st.button("Recalibrate to this cohort")
    st.caption(
        "Either saves a new copy of the model, and clinicians see the record. Recalibrating moves "
        "baseline risk to this cohort's and keeps relative effects: check it on other patients."
    )
    if is_record_clicked or is_recalibrate_clicked:
        validated_model = model.with_check(name, validation, verdict)
        title = (
            f"{model.setup.about.title[:60]}: "
            f"{'recalibrated to' if is_recalibrate_clicked else 'checked on'} {name}"
        )
        if is_recalibrate_clicked:
            validated_model = validated_model.recalibrate(table, name, **vars(declarations))
        save_and_open_model(validated_model, title)


setup = model.setup
st.markdown(escape_markdown(describe_validation_history(model)))
columns = join_names([f"“{name}”" for name in (setup.treatment, setup.outcome)])
label = escape_markdown(f"A new cohort, with the model's inputs, {columns}")
if upload := render_table_uploader(label, state.make_widget_key("cohort-file")):
    table = join_uploaded_files(upload[0], setup.steps, state.make_widget_key("cohort-file"))
    conclusion = st.container()
    site_column = st.selectbox(
        "By site", list(table.columns), None, placeholder="Choose a column", width=320
    )
    declarations = render_declarations_form(table, setup)
    with st.spinner("Checking the model"):
        validation, verdict = model.evaluate_cohort(table, site_column, declarations)
    headline, *details = map(escape_markdown, verdict.sentences)
    with conclusion:
        _ALERT_BY_VERDICT.get(verdict.code, st.warning)(f"**{headline}** {' '.join(details)}")
    for section in build_cohort_sections(model, validation):
        render_section(section)
    if verdict.code != "own-study":
        st.subheader("Keep this")
        render_save_form(table, validation, verdict, declarations)
render_caseload_form(model)
