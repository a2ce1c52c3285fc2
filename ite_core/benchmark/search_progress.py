"""Relay the progress of searches that run in worker processes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

from ite_core._util.progress import Progress, ProgressUpdate
from ite_core.benchmark.results import ResultRecord

_POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def watch_searches(records: Sequence[ResultRecord], progress: Progress) -> Iterator[None]:
    """Poll the progress files that workers write, since a worker cannot call `progress`."""
    stop_event, latest_steps = Event(), dict[int, ProgressUpdate]()

    def poll_once() -> None:
        for index, record in enumerate(records):
            if (step := record.read_progress()) and step != latest_steps.get(index):
                latest_steps[index] = step
                fraction = sum(latest_step.fraction for latest_step in latest_steps.values()) / len(
                    records
                )
                stage = f"Tuning {record.entry.estimator} on {record.benchmark}. {step.stage}"
                progress(ProgressUpdate(stage, fraction, step.losses))

    def poll_until_stopped() -> None:
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            poll_once()

    def clear_progress() -> None:
        for record in records:
            record.write_progress(None)

    clear_progress()  # remove stale files from a killed run
    watcher = Thread(target=poll_until_stopped, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop_event.set()
        watcher.join()
        poll_once()
        clear_progress()
