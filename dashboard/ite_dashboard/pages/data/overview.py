"""An overview of the open study: description, data check and summary tables."""

import pandas as pd
import streamlit as st

from ite_core._util.text import format_count
from ite_core.reporting.charts.study import TAIL_FRACTION, plot_observed_values
from ite_core.reporting.text.rounding import format_number
from ite_core.study.baseline import baseline_table, participant_flow, target_table
from ite_core.study.check import check_study
from ite_core.study.checks.findings import Finding
from ite_core.study.guide import read_back
from ite_core.study.setup_file import dump_setup
from ite_core.study.study import Study
from ite_dashboard.components.saved_entries import render_delete_button
from ite_dashboard.components.section import render_figure, render_table
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data import draft as drafts
from ite_dashboard.pages.data.steps import render_step
from ite_dashboard.session import state

_MAX_ROWS_WITHOUT_SCROLLING = 25


def render_study_overview(study: Study, key: str) -> None:
    about = study.setup.about
    findings, flow_table, outcome_table, baseline = _summarise_study(key, study.digest, study)
    st.subheader(escape_markdown(about.title))
    if about.description:
        st.markdown(escape_markdown(about.description))
    st.markdown(escape_markdown(read_back(study.setup, study.arms)))
    _render_actions(study, key)
    if effects := study.prepared.effects:
        with st.expander(f"Prepared by {format_count(len(effects), 'step')}"):
            for index, effect in enumerate(effects):
                render_step(index, effect)
    st.subheader("Data check")
    render_findings(findings)
    render_table(flow_table)
    st.subheader("Results as observed")
    with st.container(key="charts-observed"):
        for target, column in zip(study.targets, st.columns(len(study.targets)), strict=True):
            with column:
                name = target.name
                render_figure(
                    plot_observed_values(study, target),
                    f"observed-{name}",
                    f"The {name} in each arm",
                )
    render_table(outcome_table)
    st.caption(
        "These are crude, with no allowance for who got which arm. A histogram's end bins also "
        f"hold the {TAIL_FRACTION:.1%} of patients beyond them."
    )
    st.subheader("Baseline characteristics")
    with st.container(height="content" if len(baseline) <= _MAX_ROWS_WITHOUT_SCROLLING else 700):
        render_table(baseline)
    if about.credit or about.terms:
        st.caption(escape_markdown(f"{about.credit} {about.terms}"))


def render_findings(findings: list[Finding]) -> None:
    if warnings := [finding for finding in findings if finding.level == "warning"]:
        st.warning(f"**Look at these before you trust the results**\n{_format_bullets(warnings)}")
    else:
        st.success("The data check found nothing that needs a decision.", icon=":material/check:")
    if notices := [finding for finding in findings if finding.level == "notice"]:
        st.markdown(_format_bullets(notices))


def _format_bullets(findings: list[Finding]) -> str:
    return "\n".join(f"- {escape_markdown(finding.text)}" for finding in findings)


def _render_actions(study: Study, key: str) -> None:
    with st.container(horizontal=True):
        if state.get_model() is None and st.button("Train a model", type="primary"):
            st.switch_page(state.get_page_path("models"))
        st.button(
            "Change the set-up",
            icon=":material/edit:",
            help="The changed study is saved beside this one.",
            on_click=drafts.start_draft,
            args=(study.source, study.setup.about.title, study.setup),
        )
        st.download_button(
            "Download the set-up",
            dump_setup(study.setup),
            "setup.json",
            on_click="ignore",
            icon=":material/download:",
            help="`ite fit FILE --setup setup.json --out MODEL` reruns it.",
        )
        render_delete_button(key)


@st.cache_resource(max_entries=4, show_spinner="Checking the data")
def _summarise_study(
    key: str, digest: str, _study: Study
) -> tuple[list[Finding], pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    outcome_table = target_table(_study).dropna(axis=1, how="all").astype(object).map(_format_cell)
    flow_table = participant_flow(_study).map(_format_cell)
    return check_study(_study), flow_table, outcome_table, baseline_table(_study)


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, int | float):
        return format_number(value, 0 if abs(value) >= 100 else None)
    return str(value)
