"""The Evidence page's tabs for prediction by site, subgroups and sensitivity."""

import re
from contextlib import suppress
from functools import partial

import pandas as pd
import streamlit as st

from ite_core.analysis import StudyAnalysis
from ite_core.decision.population.sensitivity import analyse_sensitivity
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.reporting.sections.prediction import (
    HELD_OUT_LABEL,
    build_prediction_section,
    build_sites_section,
)
from ite_core.reporting.sections.ratios import build_subgroup_sections
from ite_core.reporting.sections.sensitivity import build_sensitivity_section
from ite_core.study.grouping import list_grouping_columns
from ite_core.tables.cells import parse_numbers
from ite_dashboard.components import session_inputs
from ite_dashboard.components.job import render_job_status
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.section import render_section
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.jobs import job_manager
from ite_dashboard.jobs.training import train_alternative_models
from ite_dashboard.session import loading, state

_JOB_KIND = "rivals"
_WIDTH = 320


def render_prediction_tab() -> None:
    model, requests = require_model(), session_inputs.get_inputs().analyses
    if state.get_study() is None:
        render_section(build_prediction_section(model, model.evidence.performances, HELD_OUT_LABEL))
        return
    binding = session_inputs.bind_widget("site", requests.site, partial(setattr, requests, "site"))
    st.selectbox(
        "By site",
        list_grouping_columns(require_study()),
        None,
        model.setup.get_label,
        placeholder="Choose a column",
        width=_WIDTH,
        **binding,
    )
    analysis = _get_analysis()
    render_section(build_prediction_section(model, analysis.performances, HELD_OUT_LABEL))
    if requests.site:
        render_section(build_sites_section(model, *analysis.evaluate_sites(requests.site)))


def render_subgroups_tab() -> None:
    study, requests = require_study(), session_inputs.get_inputs().analyses

    def set_columns(columns: list[str]) -> None:
        requests.by = {column: requests.by.get(column) for column in columns}

    def set_cut_points(column: str, text: str) -> None:
        numbers = parse_numbers(pd.Series(re.findall(r"[^\s,;]+", text), dtype="str"))[0]
        requests.by[column] = numbers.tolist() or None

    binding = session_inputs.bind_widget("by", list(requests.by), set_columns)
    st.multiselect(
        "Subgroups by",
        list_grouping_columns(study),
        list(requests.by),
        study.setup.get_label,
        placeholder="Choose columns that were known before treatment",
        **binding,
    )
    numbers = [
        covariate
        for covariate in study.schema.covariates
        if covariate.name in requests.by and not covariate.levels
    ]
    with st.container(horizontal=True):
        for covariate in numbers:
            name = covariate.name
            cut_points_text = ", ".join(f"{cut_point:g}" for cut_point in requests.by[name] or ())
            binding = session_inputs.bind_widget(
                f"cuts-{name}", cut_points_text, partial(set_cut_points, name)
            )
            st.text_input(
                escape_markdown(f"Cut {covariate.label} at"),
                cut_points_text,
                placeholder="Thirds; or such as 65, 75",
                width=_WIDTH,
                **binding,
            )
    if requests.by:
        subgroups = _get_analysis().estimate_subgroup_effects(requests.by)
        for section in build_subgroup_sections(require_model(), subgroups):
            render_section(section)


def render_sensitivity_tab() -> None:
    model, economics = require_model(), session_inputs.get_inputs().economics
    result = analyse_sensitivity(_get_analysis(), economics, load_alternative_models())
    render_section(build_sensitivity_section(model, economics, result))
    st.caption("Prices and weights are those set on Population or Patient.")
    job = render_job_status(_JOB_KIND)
    if st.button("Fit other estimators and seeds", disabled=bool(job and job.state == "running")):
        context = state.get_context()
        title = f"Other fits of {model.setup.about.title}"[:200]
        job_manager.start_job(
            _JOB_KIND,
            title,
            train_alternative_models,
            study_key=context.study_key,
            estimator=model.estimator,
            seed=model.seed,
        )
        st.rerun()


def load_alternative_models() -> list[Model]:
    """Return the saved models fitted to the open study."""
    models = []
    for entry in loading.list_study_models(require_study()):
        with suppress(InputError):  # the Models page reports a corrupt model
            models.append(loading.open_context(entry.id).model)
    return [model for model in models if model]


def _get_analysis() -> StudyAnalysis:
    return loading.get_study_analysis(require_model(), require_study())
