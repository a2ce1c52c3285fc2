"""The Evidence page: average effects, model validation and sensitivity analyses."""

import streamlit as st

from ite_core.decision.reliability import assess_reliability
from ite_core.reporting.sections.evidence import build_evidence_sections
from ite_core.reporting.sections.reliability import build_reliability_section
from ite_dashboard.components import analyses
from ite_dashboard.components.prerequisites import require_model
from ite_dashboard.components.section import render_conclusion, render_section
from ite_dashboard.components.tabs import render_tabs
from ite_dashboard.components.trial_validation import render_trial_validation_tab
from ite_dashboard.session import state

st.title("Evidence")
model = require_model()
render_conclusion(build_reliability_section(model, assess_reliability(model)))


def render_effects_tab() -> None:
    for section in build_evidence_sections(model):
        render_section(section)


tab_renderers = {
    "Effects": render_effects_tab,
    "Prediction": analyses.render_prediction_tab,
    "Subgroups": analyses.render_subgroups_tab,
    "What would change the decision?": analyses.render_sensitivity_tab,
}
if model.evidence.trials:
    tab_renderers["Each trial left out"] = render_trial_validation_tab
render_tabs(tab_renderers, state.make_widget_key("evidence-tab"))
