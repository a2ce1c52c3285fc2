"""The training form, and the status of the training job."""

import streamlit as st

from ite_core._util.text import join_names
from ite_core.estimators.registry import ESTIMATORS
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.job import render_job_status
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.jobs import job_manager, worker_pool
from ite_dashboard.jobs.training import compile_networks, import_libraries, train_estimators
from ite_dashboard.session import loading, state

# Set by hand: on a larger study, precompiling the networks could delay the training itself.
_MAX_PRECOMPILE_CELLS = 300_000


def render_training_panel() -> None:
    controls = st.container()
    job = render_job_status(job_manager.TRAINING_KIND, _open_trained_model)
    if job and job.state != "running" and _is_for_open_study(job):
        _render_job_result(job)
    with controls, display_input_errors():
        if (study := state.get_study()) is None:
            st.info("To train, open a study on the Data page.")
            return
        _render_training_controls(is_running := job is not None and job.state == "running")
        if not is_running:
            worker_pool.prepare_worker(import_libraries)
        # Skip this once a model exists, or every training run would trigger a needless compilation.
        if (
            not is_running
            and state.get_model() is None
            and study.codes.size <= _MAX_PRECOMPILE_CELLS
        ):
            worker_pool.prepare_worker(compile_networks, state.get_context().study_key)


def _render_job_result(job: job_manager.Job) -> None:
    """List the job's models from the workspace, which survives cancellation, crash or restart."""
    for error_message in job.result["problems"] if job.state == "done" else []:
        st.error(escape_markdown(error_message), icon=":material/error:")
    saved_ids = job.result["saved"] if job.state == "done" else None
    saved_entries = [
        entry
        for entry in reversed(Workspace().models.entries())
        if (entry.saved > job.entry.saved if saved_ids is None else entry.id in saved_ids)
    ]
    names = join_names([f"“{entry.name}”" for entry in saved_entries] or ["no model"])
    if job.state == "done" and saved_entries:
        st.success(
            escape_markdown(f"Training finished, and saved {names}."), icon=":material/check:"
        )
    else:
        st.markdown(escape_markdown(f"That run saved {names}."))


def _render_training_controls(is_running: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        estimators = st.multiselect("Estimators", list(ESTIMATORS), ["auto"], key="estimators")
        seed = st.number_input("Seed", 0, 1_000_000, 0, key="seed", width=140)
        if st.button("Train", key="train", type="primary", disabled=is_running or not estimators):
            title = f"Training on {state.get_setup().about.title}"[:200]
            study_key = state.get_context().study_key
            job_manager.start_job(
                job_manager.TRAINING_KIND,
                title,
                train_estimators,
                study_key=study_key,
                estimators=estimators,
                seed=seed,
            )
            st.rerun()
    st.caption(
        "**auto** blends several learners by their held-out error, and suits almost every study. "
        "Choose before you look: trying estimators until one agrees with you undoes the validation."
    )


def _is_for_open_study(job: job_manager.Job) -> bool:
    return job.entry.details["arguments"]["study_key"] == state.get_context().study_key


def _open_trained_model(job: job_manager.Job) -> None:
    if job.result["saved"] and _is_for_open_study(job):
        state.set_context(loading.open_context(job.result["saved"][0]))
