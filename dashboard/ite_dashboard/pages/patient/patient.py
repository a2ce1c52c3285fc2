"""The Patient page: one patient's covariate form, next to their predictions."""

from datetime import date

import streamlit as st

from ite_dashboard.components import session_inputs
from ite_dashboard.components.patient_entry import render_patient_form
from ite_dashboard.pages.patient.results import render_results

inputs = session_inputs.get_inputs()
card = inputs.model.card
if card and card.overdue(date.today()):
    st.warning(
        f"This model was due for review by {card.review_date}. Ask its analyst for a new version.",
        icon=":material/warning:",
    )
with st.container(key="patient-page"):
    with st.container(key="patient-form", gap="xsmall"):
        render_patient_form(inputs)
    with st.container(key="patient-results"):
        render_results()
