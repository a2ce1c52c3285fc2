"""The Population page: cost-effectiveness of treating all, some or no patients."""

from functools import partial

import streamlit as st

from ite_core.decision.population.options import Options
from ite_core.decision.study_results import compute_study_results
from ite_core.reporting.sections import cost_effectiveness, targeting
from ite_core.reporting.sections.funding import build_funding_section
from ite_core.reporting.sections.section import Report
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.writers.draws import build_draws_archive
from ite_core.reporting.writers.html import render_html
from ite_core.reporting.writers.word import DOCX_MIME_TYPE, render_docx
from ite_dashboard.components import session_inputs
from ite_dashboard.components.analyses import load_alternative_models
from ite_dashboard.components.download import render_download_button
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.section import render_conclusion, render_section
from ite_dashboard.components.tabs import render_tabs
from ite_dashboard.pages.population.economic_inputs import render_economic_inputs
from ite_dashboard.pages.population.worklist import render_worklist
from ite_dashboard.session import loading, state

st.title("Population")
model, study = require_model(), state.get_study()
conclusion = st.container()
economics, budget = render_economic_inputs(model)
cache_key = repr(
    (
        state.get_digest(),
        economics.wtp,
        economics.prices.tolist(),
        economics.utility.weights,
        budget,
    )
)


def get_policy_options() -> Options:
    """Return the policy options, cached in the session until the economic inputs change."""
    analysis = loading.get_study_analysis(model, require_study())
    if st.session_state.get("policy-terms") != cache_key:
        st.session_state["policy-options"] = Options(model, economics, analysis, budget)
        st.session_state["policy-terms"] = cache_key
    return st.session_state["policy-options"]


def render_everyone_tab() -> None:
    render_section(cost_effectiveness.build_increments_section(model, economics))
    if economics.has_cost:
        render_section(cost_effectiveness.build_uncertainty_section(model, economics))
    render_section(cost_effectiveness.build_means_section(model, economics))


def render_policies_tab() -> None:
    for section in (
        *targeting.build_policy_sections(get_policy_options()),
        targeting.build_variation_section(get_policy_options()),
    ):
        render_section(section)


def render_budget_tab() -> None:
    render_section(targeting.build_budget_section(get_policy_options()))


def render_access_tab() -> None:
    choices, covariates = get_policy_options().rank_allocations(), model.schema.covariates
    left, right = st.columns(2)
    policy = left.selectbox("Policy", list(choices))
    column = right.selectbox(
        "Subgroups by",
        range(len(covariates)),
        format_func=lambda index: covariates[index].label,
        key=state.make_widget_key("subgroups"),
    )
    render_section(
        targeting.build_access_section(get_policy_options(), policy, choices[policy], [column])
    )


def render_report_tab() -> None:
    st.markdown(
        "One file with the model card, participants, validation and economics, at the terms "
        "above. It opens offline and holds no patient's row or identifier."
    )
    if study is None:
        st.info("The study is not open, so the report will have no baseline table or policies.")
    prefix = "simulated-" if model.setup.about.simulated else ""
    stem = f"{prefix}{model.identity}"
    analysis = None if study is None else loading.get_study_analysis(model, study)

    def build_report() -> Report:
        if analysis is None:
            return build_study_report(model, economics)
        results = compute_study_results(
            analysis,
            economics,
            budget,
            session_inputs.get_inputs().analyses,
            load_alternative_models(),
        )
        return build_study_report(model, economics, results)

    render_download_button(
        "Download the report",
        lambda: render_html(build_report()),
        f"report-{stem}.html",
        "text/html",
        type="primary",
    )
    render_download_button(
        "Download it for Word",
        lambda: render_docx(build_report()),
        f"report-{stem}.docx",
        DOCX_MIME_TYPE,
    )
    if economics.has_cost:
        build_archive = partial(build_draws_archive, model, economics)
        render_download_button(
            "Download draws for BCEA and dampack",
            build_archive,
            f"draws-{stem}.zip",
            "application/zip",
        )


with conclusion:
    render_conclusion(
        build_funding_section(model, economics, get_policy_options() if study else None)
    )
tab_renderers = {
    "Everyone": render_everyone_tab,
    "Policies": render_policies_tab,
    **({"Budget": render_budget_tab} if economics.has_cost else {}),
    "Access": render_access_tab,
    "Patients": lambda: render_worklist(economics),
    "Report": render_report_tab,
}
render_tabs(tab_renderers, state.make_widget_key("population-tab"))
