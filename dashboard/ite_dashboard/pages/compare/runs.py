"""Benchmark runs in the workspace: their status, selection and deletion."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from ite_core.benchmark.results import SHIPPED_RESULTS, list_benchmarks
from ite_core.workspace.collection import Entry
from ite_core.workspace.store import Workspace
from ite_dashboard.components.saved_entries import render_delete_button
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.jobs import job_manager

JOB_KIND = "benchmark"
LATEST_RUN_KEY = "latest-run"  # session-state key of the directory of the last run started

_UNFINISHED_FILE = "unfinished"


@contextmanager
def mark_unfinished(run_directory: Path) -> Iterator[None]:
    """Keep a marker file in `run_directory` until the block succeeds.

    The job's status cannot serve, since the next job replaces it.
    """
    (run_directory / _UNFINISHED_FILE).touch()
    yield
    (run_directory / _UNFINISHED_FILE).unlink()


def get_output_directory(job: job_manager.Job) -> Path:
    return Path(job.entry.details["arguments"]["out"])


def _get_run_state(run: Entry) -> str:
    job = job_manager.get_latest_job(JOB_KIND)
    if job and job.state != "done" and get_output_directory(job) == run.folder:
        return job.state
    is_incomplete = (run.folder / _UNFINISHED_FILE).exists() or not list_benchmarks(run.folder)
    return "stopped early" if is_incomplete else "finished"


def select_results_directory() -> Path:
    """Render a selectbox, and return the directory of the shipped results or of a saved run."""
    names = {SHIPPED_RESULTS: "Shipped with the product"} | {
        run.folder: f"{run.name} ({_get_run_state(run)})"
        for run in Workspace().runs.entries()
        if list_benchmarks(run.folder)
    }
    directories, latest_directory = list(names), st.session_state.get(LATEST_RUN_KEY)
    default_index = directories.index(latest_directory) if latest_directory in directories else 0
    return st.selectbox("Results", directories, default_index, names.__getitem__)


def render_run_list() -> None:
    if saved_runs := Workspace().runs.entries():
        st.subheader("Your runs")
    for run in saved_runs:
        with st.container(horizontal=True, vertical_alignment="center"):
            state = _get_run_state(run)
            st.markdown(f"**{escape_markdown(run.name)}**: {state}")
            if state != "running":
                render_delete_button(run.id)
