"""The Evidence page's tab for leave-one-trial-out validation."""

import streamlit as st

from ite_core.reporting.sections.trials import build_trial_validation_section
from ite_dashboard.components.job import render_job_status
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.section import render_section
from ite_dashboard.jobs import job_manager
from ite_dashboard.jobs.training import run_trial_validation
from ite_dashboard.session import state

_JOB_KIND = "trial-validation"


def render_trial_validation_tab() -> None:
    model = require_model()
    require_study()
    job = render_job_status(_JOB_KIND)
    if job and job.state == "done" and job.result["model"] == model.identity:
        render_section(build_trial_validation_section(model, job.result["rows"]))
    st.caption("This fits the model again without each trial, and checks it on that trial.")
    if st.button("Leave each trial out", disabled=bool(job and job.state == "running")):
        job_manager.start_job(
            _JOB_KIND,
            f"Validation by trial of {model.setup.about.title}"[:200],
            run_trial_validation,
            study_key=state.get_context().study_key,
            identity=model.identity,
            estimator=model.estimator,
            seed=model.seed,
            settings=model.settings,
        )
        st.rerun()
