"""Background jobs, each in its own process.

A job's state is stored in the workspace, so it survives a page refresh and a server restart.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import psutil
from pydantic import BaseModel, ValidationError

from ite_core._util.files import write_atomically
from ite_core._util.progress import ProgressUpdate
from ite_core.errors import InputError
from ite_core.workspace.collection import Collection, Entry
from ite_core.workspace.store import Workspace
from ite_dashboard.jobs import worker_pool

TRAINING_KIND = "training"  # the job kind that pages without a model wait for
STATUS_FILE = "status.json"
_START_LOCK = threading.Lock()


class _JobStatus(BaseModel):
    """The contents of `STATUS_FILE`. Each write sets exactly one field."""

    step: ProgressUpdate = ProgressUpdate("Starting", 0.0)
    result: Any = None
    problem: str = ""
    cancelled: bool = False


@dataclass(frozen=True)
class Job:
    entry: Entry
    state: Literal["running", "done", "failed", "cancelled"]
    step: ProgressUpdate
    result: Any = None  # the job function's return value, if state is "done"
    error_message: str = ""  # the plain-text error message, if state is "failed"


def start_job(kind: str, title: str, function: Callable[..., Any], **arguments: Any) -> None:
    """Run `function(progress, **arguments)` in a worker, replacing the last job of this `kind`.

    `function` must be defined at module level, and take and return JSON-serialisable data. Only
    one job of each kind runs at a time, since a job can use gigabytes of memory.
    """
    with _START_LOCK:
        if previous_job := get_latest_job(kind):
            if previous_job.state == "running":
                raise InputError(
                    f"“{previous_job.entry.name}” is still running. Wait, or cancel it."
                )
            remove_job(previous_job)
        worker, job_directory = worker_pool.acquire_worker(), ""
        try:
            details = {
                "kind": kind,
                "pid": worker.process.pid,
                "token": worker.token,
                "arguments": arguments,
                "work": worker_pool.get_qualified_name(function),
            }
            job_directory = str(_get_job_collection().add(title, details).folder)
        finally:
            # The worker blocks until it receives its directory, so every listed job has a process.
            worker.release(job_directory)


def get_latest_job(kind: str) -> Job | None:
    entry = next(
        (job for job in _get_job_collection().entries() if job.details.get("kind") == kind), None
    )
    if entry is None:
        return None
    # Check liveness before reading the status, or a job that ends in between would appear dead.
    is_alive = _find_process(entry) is not None
    status = _read_status(entry, is_alive)
    if "result" in status.model_fields_set:
        return Job(entry, "done", status.step, status.result)
    if status.cancelled:
        return Job(entry, "cancelled", status.step)
    if is_alive and not status.problem:
        return Job(entry, "running", status.step)
    crash_message = (
        f"The worker stopped at “{status.step.stage}” without finishing. It may have run out of "
        "memory or been shut down. What it had already saved is kept: start again for the rest."
    )
    return Job(entry, "failed", status.step, error_message=status.problem or crash_message)


def _read_status(entry: Entry, is_alive: bool) -> _JobStatus:
    try:
        return _JobStatus.model_validate_json((entry.folder / STATUS_FILE).read_bytes())
    except FileNotFoundError:
        return _JobStatus()
    except OSError, ValidationError:
        # A live worker will rewrite the file, and on Windows may be replacing it right now.
        corruption_message = "The record of this run is damaged. What it had saved is kept."
        return _JobStatus(problem="" if is_alive else corruption_message)


def cancel_job(job: Job) -> None:
    """Kill the job's processes and mark it cancelled, keeping any output already saved."""
    _kill_worker(job)
    write_atomically(job.entry.folder / STATUS_FILE, b'{"cancelled": true}')


def remove_job(job: Job) -> None:
    _kill_worker(job)
    _get_job_collection().delete(job.entry.id)


def _kill_worker(job: Job) -> None:
    if job.state == "running" and (worker := _find_process(job.entry)):
        with suppress(psutil.Error):
            process_tree = [worker, *worker.children(recursive=True)]
            for process in process_tree:
                process.kill()
            psutil.wait_procs([worker], timeout=5)


def _find_process(entry: Entry) -> psutil.Process | None:
    """Return the job's live process, or None. The token guards against PID reuse."""
    with suppress(psutil.Error, KeyError):
        process = psutil.Process(entry.details["pid"])
        if entry.details["token"] in process.cmdline():
            return process
    return None


def _get_job_collection() -> Collection:
    return Collection(Workspace().root / "jobs")
