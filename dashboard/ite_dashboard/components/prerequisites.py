"""Guards for the pages that need a model or a study."""

import streamlit as st

from ite_core.model import Model
from ite_core.study.study import Study
from ite_dashboard.jobs import job_manager
from ite_dashboard.session import state


def require_model() -> Model:
    """Return the session's model. If there is none, display instructions and stop the page."""
    if (model := state.get_model()) is None:
        if _is_training():
            _wait_for_training()
        else:
            st.info("This study has no model yet. Train one on the Models page.")
        st.page_link(
            state.get_page_path("models"), label="Go to Models", icon=":material/arrow_forward:"
        )
        st.stop()
    return model


def _is_training() -> bool:
    job = job_manager.get_latest_job(job_manager.TRAINING_KIND)
    is_running = job and job.state == "running"
    return bool(
        job
        and is_running
        and job.entry.details["arguments"]["study_key"] == state.get_context().study_key
    )


@st.fragment(run_every=1)
def _wait_for_training() -> None:
    if not _is_training():
        st.rerun()
    st.info("A model of this study is being trained. This page will show it when it is ready.")


def require_study() -> Study:
    """Return the session's study. If there is none, display instructions and stop the page."""
    if (study := state.get_study()) is None:
        st.info(
            "This needs the study's own patients, which a model file does not hold. "
            "Open the study on the Data page."
        )
        st.stop()
    return study
