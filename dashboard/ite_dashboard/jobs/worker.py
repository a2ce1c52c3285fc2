"""The process that runs one job. TensorFlow is imported here, and never by the dashboard."""

import json
import sys
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

from ite_core._util.progress import ProgressUpdate
from ite_core._util.startup import defer_garbage_collection


@defer_garbage_collection()
def main() -> None:
    # Lower the priority before the heavy imports, to keep the server responsive.
    with suppress(psutil.AccessDenied):  # the priority is already lower
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    for line in sys.stdin:  # stdin closes after the job directory is sent, or when the server exits
        match json.loads(line):
            case [function_name, *arguments]:
                with suppress(Exception):  # the job will raise the same error, and report it
                    resolve_name(function_name)(*arguments)
            case str(job_directory) if job_directory:
                _run_job(Path(job_directory))


def _run_job(job_directory: Path) -> None:
    from ite_core._util.files import write_atomically
    from ite_core.errors import InputError
    from ite_core.workspace.collection import Collection
    from ite_dashboard.jobs.job_manager import STATUS_FILE

    def write_status(**status: Any) -> None:
        write_atomically(job_directory / STATUS_FILE, json.dumps(status).encode())

    def report_progress(step: ProgressUpdate) -> None:
        with suppress(InputError):  # a failed progress write must not abort the job
            write_status(step=asdict(step))

    details = Collection(job_directory.parent).entry(job_directory.name).details
    try:
        function = resolve_name(details["work"])
        write_status(result=function(report_progress, **details["arguments"]))
    except InputError as error:
        write_status(problem=str(error))
    except Exception as error:
        write_status(problem=describe_exception(error))


def describe_exception(error: Exception) -> str:
    """Return the type and location of `error`, without its message, which may hold patient data."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"It failed with {type(error).__name__} ({location}). That is a fault in the program."


if __name__ == "__main__":
    main()
