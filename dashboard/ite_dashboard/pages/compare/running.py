"""The tab that runs benchmarks as a background job and saves the results in the workspace."""

from pathlib import Path
from typing import Any

import streamlit as st

from ite_core._util.progress import Progress
from ite_core._util.text import join_names
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.peers import PEERS
from ite_core.benchmark.runner import BenchmarkRequest, run_benchmarks
from ite_core.benchmark.tuning import THESIS_GRID
from ite_core.errors import InputError
from ite_core.estimators.registry import ESTIMATORS
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.job import render_job_status
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.jobs import job_manager
from ite_dashboard.pages.compare import runs

_SETTINGS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "As in the method's paper": {"grid": {"preset": ["paper"]}},
    "As in the thesis, for cfmednet": {"grid": {"preset": ["thesis"]}},
    "Without the method's own term": {"grid": {"preset": ["no-term"]}},
    "Tuned for the effect": {"tune": "effect"},
    "Tuned by the careful search": {"tune": "careful"},
    "Tuned by the review's random search": {"tune": "review"},
    "Tuned on the thesis's grid": {"tune": "thesis"},
    "Every cell of the thesis's grid over γ": {"grid": THESIS_GRID},
}


def render_tab() -> None:
    _remove_orphaned_job()
    job = render_job_status(runs.JOB_KIND)
    if job:
        _render_job_result(job)
    with st.form("run-benchmarks"):
        name, options = _render_run_form()
        is_running = job is not None and job.state == "running"
        is_submitted = st.form_submit_button("Run", type="primary", disabled=is_running, key="run")
    if is_submitted:
        with display_input_errors():
            _start_run(" ".join(name.split()), options)
    runs.render_run_list()


def _remove_orphaned_job() -> None:
    """Remove a finished job whose run was deleted, since its status message would be stale."""
    job = job_manager.get_latest_job(runs.JOB_KIND)
    if job and job.state != "running" and not runs.get_output_directory(job).exists():
        job_manager.remove_job(job)


def _render_job_result(job: job_manager.Job) -> None:
    if job.state == "done":
        st.success(
            escape_markdown(f"“{job.entry.name}” has finished. Its results are under Benchmarks.")
        )
        if job.result:
            st.warning(f"{job.result} of its fits failed. Running it again retries them.")
    request = _build_request(**job.entry.details["arguments"])
    if job.state in ("running", "done") and (untunable_estimators := request.list_untunable()):
        st.info(f"{_format_untunable_message(untunable_estimators)} The defaults are used.")


def _format_untunable_message(estimators: list[str]) -> str:
    return f"This search has nothing to tune in {join_names(estimators, 'or')}."


def _start_run(name: str, options: dict[str, Any]) -> None:
    if not (options["benchmarks"] and options["estimators"]):
        raise InputError("Choose at least one benchmark and one estimator.")
    untunable_estimators = _build_request(out="", **options).list_untunable()
    if len(untunable_estimators) == len(options["estimators"]):
        advice = "Choose another estimator, or Defaults under Settings."
        raise InputError(f"{_format_untunable_message(untunable_estimators)} {advice}")
    run_collection = Workspace().runs
    entry = next(
        (run for run in run_collection.entries() if run.name == name), None
    ) or run_collection.add(name)
    job_manager.start_job(
        runs.JOB_KIND, entry.name, run_benchmark_job, out=str(entry.folder), **options
    )
    st.session_state[runs.LATEST_RUN_KEY] = entry.folder
    st.rerun()


def _render_run_form() -> tuple[str, dict[str, Any]]:
    left, right = st.columns(2)
    benchmarks = left.multiselect(
        "Benchmarks", BENCHMARKS, ["acic-ten"], format_func=lambda name: BENCHMARKS[name].title
    )
    peers = [name for name, peer in PEERS.items() if peer.is_installed]
    estimators = right.multiselect("Estimators", [*ESTIMATORS, *peers], ["linear"], key="entrants")
    left, middle, right = st.columns(3)
    replications = left.text_input(
        "Replications", placeholder="All", help="1-20, or 1-77:7 for every seventh", key="numbers"
    )
    settings = middle.selectbox("Settings", _SETTINGS, key="settings")
    name = right.text_input(
        "Name", "My run", help="An earlier run's name adds to it or resumes it."
    )
    data_directory = st.text_input(
        "Data folder on this machine",
        help="For IHDP, Jobs, Hill's surface and ACIC's 77 settings. The others are bundled.",
        key="data-folder",
    )
    download = st.checkbox("Download IHDP and Jobs from GitHub. Jobs is for non-commercial use.")
    return name, _SETTINGS[settings] | {
        "benchmarks": benchmarks,
        "estimators": estimators,
        "replications": replications.strip(),
        "data": data_directory.strip(),
        "download": download,
    }


def _build_request(out: str, data: str, **options: Any) -> BenchmarkRequest:
    return BenchmarkRequest(
        out=Path(out), data=Path(data).expanduser() if data else None, **options
    )


def run_benchmark_job(progress: Progress, **options: Any) -> int:
    request = _build_request(**options)
    with runs.mark_unfinished(request.out):
        return run_benchmarks(request, progress=progress)
