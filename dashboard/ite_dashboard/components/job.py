"""The status display of a background job."""

from collections.abc import Callable

import streamlit as st

from ite_core.reporting.charts.training import plot_loss_curves
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.section import render_figure
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.jobs import job_manager


def render_job_status(
    kind: str, on_done: Callable[[job_manager.Job], None] | None = None
) -> job_manager.Job | None:
    """Render the progress or error of the latest job of this `kind`, and return the job.

    The page reruns when the job ends. If it succeeds while this session is polling, `on_done` is
    called first.
    """
    job = job_manager.get_latest_job(kind)
    if job and job.state == "running":
        _poll_job(kind, on_done)
    elif job and job.state != "done":
        if job.state == "failed":
            st.error(
                escape_markdown(f"{job.entry.name}: {job.error_message}"), icon=":material/error:"
            )
        else:
            st.info(escape_markdown(f"{job.entry.name}: cancelled. What it had saved is kept."))
        if st.button("Dismiss", key=f"dismiss-{kind}"):
            job_manager.remove_job(job)
            st.rerun()
    return job


@st.fragment(run_every=0.25)
@display_input_errors()
def _poll_job(kind: str, on_done: Callable[[job_manager.Job], None] | None) -> None:
    job = job_manager.get_latest_job(kind)
    if job is None or job.state != "running":
        if job and job.state == "done" and on_done:
            on_done(job)
        st.rerun()
    with st.container(border=True):
        st.markdown(f"**{escape_markdown(job.entry.name)}**")
        st.progress(min(max(job.step.fraction, 0.0), 1.0), escape_markdown(job.step.stage))
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Cancel", key=f"cancel-{kind}"):
                job_manager.cancel_job(job)
                st.rerun()
            st.caption("This carries on if you refresh, leave the page or stop the dashboard.")
        if job.step.losses:
            x_label = "Checkpoint" if kind == job_manager.TRAINING_KIND else "Trial"
            render_figure(
                plot_loss_curves(job.step.losses, x_label), f"losses-{kind}", "Loss curves so far"
            )
