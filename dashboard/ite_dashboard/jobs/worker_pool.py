"""Server-side handles of worker processes. An idle worker can preload before it receives a job."""

import json
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_IDLE_TIMEOUT = 600  # seconds; set by hand, since an idle worker holds memory
_LOCK = threading.Lock()
_idle_workers: list[Worker] = []  # one at most


class Worker:
    """A process that waits for a job directory, and exits on an empty one or with the server."""

    def __init__(self) -> None:
        self.token = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ite_dashboard.jobs.worker", self.token],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            # Isolate it from the Ctrl-C that stops the server. Windows uses only `creationflags`.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._sent_messages: list[Any] = []

    def send_message(self, message: Any) -> None:
        """Write `message` to the worker's stdin, unless it has already been sent."""
        if self.process.stdin and message not in self._sent_messages:
            self._sent_messages.append(message)
            with suppress(OSError):  # the worker has died, which the job's status will report
                self.process.stdin.write(f"{json.dumps(message)}\n".encode())

    def release(self, job_directory: str = "") -> None:
        self.send_message(job_directory)
        threading.Thread(target=self.process.communicate, daemon=True).start()


def get_qualified_name(function: Callable[..., object]) -> str:
    """Return the `module:name` reference by which a worker resolves a module-level `function`."""
    return f"{function.__module__}:{function.__name__}"


def prepare_worker(function: Callable[..., None], *arguments: Any) -> None:
    """Run `function(*arguments)` in the idle worker, starting one if there is none."""
    with _LOCK:
        if not _idle_workers:
            _idle_workers.append(worker := Worker())
            timer = threading.Timer(_IDLE_TIMEOUT, _stop_idle_worker, [worker])
            timer.daemon = True
            timer.start()
        _idle_workers[0].send_message([get_qualified_name(function), *arguments])


def acquire_worker() -> Worker:
    """Remove and return the idle worker if it is alive, or else start a new one."""
    with _LOCK:
        worker = _idle_workers.pop() if _idle_workers else None
    return worker if worker and worker.process.poll() is None else Worker()


def _stop_idle_worker(worker: Worker) -> None:
    with _LOCK:
        if worker in _idle_workers:
            _idle_workers.pop().release()
