"""Run the searches and fits that are missing from a results directory."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ite_core._util.progress import Progress, ProgressUpdate, ignore_progress
from ite_core._util.sampling import check_seed
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.entries import BenchmarkEntry, EstimatorChoice, expand_groups, make_entries
from ite_core.benchmark.published import REVIEW_BENCHMARKS
from ite_core.benchmark.results import ResultRecord
from ite_core.benchmark.search_progress import watch_searches
from ite_core.benchmark.sources import Files
from ite_core.benchmark.tasks import FitTask, SearchTask
from ite_core.benchmark.tuning import DEFAULT_TRIAL_COUNT
from ite_core.benchmark.workers import DaskExecutor, LocalExecutor
from ite_core.errors import InputError

_MAX_ERROR_LENGTH = 200


@dataclass(frozen=True)
class BenchmarkRequest:
    """The options of a benchmark run. Those not listed here are as for `ite benchmark`.

    Parameters
    ----------
    benchmarks
        The names of the benchmarks.
    estimators
        Names, objects that `fit` accepts, or (label, object) pairs. An object's default label is
        its class name.
    out : pathlib.Path
        The results directory.
    """

    benchmarks: Sequence[str]
    estimators: Sequence[EstimatorChoice]
    out: Path
    data: Path | None = None
    download: bool = False
    replications: str | None = None
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tune: str | None = None
    trials: int = DEFAULT_TRIAL_COUNT
    tune_on: str | None = None
    seed: int = 0
    redo: bool = False

    def list_untunable(self) -> list[str]:
        """Return the estimators for which tuning was requested but that have no search space."""
        entries = make_entries(self.estimators, self.grid, self.tune, self.trials)
        return sorted({entry.estimator for entry in entries if self.tune and not entry.protocol})


def resolve_benchmark_names(names: Sequence[str]) -> list[str]:
    groups = {"review": REVIEW_BENCHMARKS, "all": tuple(BENCHMARKS)}
    selected = expand_groups(names, groups)
    if unknown_names := [name for name in selected if name not in BENCHMARKS]:
        valid_names = ", ".join([*BENCHMARKS, *groups])
        raise InputError(f"There is no benchmark {unknown_names[0]!r}. Choose from {valid_names}.")
    return selected


def run_benchmarks(
    request: BenchmarkRequest,
    workers: LocalExecutor | DaskExecutor | None = None,
    progress: Progress = ignore_progress,
) -> int:
    """Run the searches, then the fits, that are missing from the results directory.

    Parameters
    ----------
    request
        The benchmarks, estimators and results directory.
    workers
        The executor. The default has one local process for each core.
    progress
        A callback that receives a `ProgressUpdate` after each fit.

    Returns
    -------
    int
        The number of failed fits, which a rerun retries.

    Raises
    ------
    InputError
        If `request` is invalid, or its directory holds results from other data or settings.
    """
    run = _BenchmarkRun(request, workers or LocalExecutor(), progress)
    return run.fit_all(run.tune_all())


class _BenchmarkRun:
    def __init__(
        self, request: BenchmarkRequest, workers: LocalExecutor | DaskExecutor, progress: Progress
    ) -> None:
        """Validate the whole request before deleting any results."""
        self.request, self.workers, self.progress = request, workers, progress
        check_seed(request.seed)
        names = resolve_benchmark_names(request.benchmarks)
        entries = make_entries(request.estimators, request.grid, request.tune, request.trials)
        progress(ProgressUpdate("Finding the data", 0.0))
        self.files = {name: self._find_replications(name, request.replications) for name in names}
        self.tuning_files = {
            name: self._find_replications(
                name, request.tune_on or self._get_first_replication(name)
            )
            for name in names
            if request.tune
        }
        self._hash: Callable[[Path], bytes] = cache(_hash_file)
        self.digests = {
            name: {
                number: self._compute_digest(files) for number, files in replication_files.items()
            }
            for name, replication_files in self.files.items()
        }
        requested = [ResultRecord(request.out, name, entry) for entry in entries for name in names]
        if request.redo:
            for record in requested:
                record.delete_results()
        self.records = [
            ResultRecord(request.out, name, BenchmarkEntry(baseline))
            for name in names
            for baseline in BENCHMARKS[name].baselines
        ] + requested
        for record in self.records:
            self._open_record(record)

    def _find_replications(self, name: str, selection: str | None) -> dict[int, Files]:
        data_directory = self.request.data and self.request.data.resolve()
        return BENCHMARKS[name].find_replications(selection, data_directory, self.request.download)

    def _get_first_replication(self, name: str) -> str:
        """Return the default tuning replication, which does not depend on those selected."""
        numbers = (
            BENCHMARKS[name].replication_numbers
            if self.request.download
            else self._find_replications(name, None)
        )
        return str(min(numbers))

    def _compute_digest(self, files: Files) -> str:
        return hashlib.sha256(b"".join(map(self._hash, files))).hexdigest()[:8]

    def _open_record(self, record: ResultRecord) -> None:
        recipe = {"seed": self.request.seed, "settings": record.entry.resolve_settings()}
        if record.entry.protocol:
            replication_files = self.tuning_files[record.benchmark]
            recipe["trials"] = self.request.trials
            recipe["tuned_on"] = {
                number: self._compute_digest(files) for number, files in replication_files.items()
            }
        record.open_results(recipe)
        digests, fits = self.digests[record.benchmark], record.read_fits()
        stored_digests = fits[fits.error.isna()].set_index("replication").data
        if any(digests.get(number, digest) != digest for number, digest in stored_digests.items()):
            raise record.make_conflict_error("other data")

    def tune_all(self) -> dict[tuple[str, str], Exception]:
        """Run the pending searches; return the exceptions of failed ones by benchmark and label."""
        searches = [
            SearchTask(
                record, self.tuning_files[record.benchmark], self.request.trials, self.request.seed
            )
            for record in self.records
            if record.entry.protocol and "tuning" not in record.read_metadata()
        ]
        search_errors = {}
        with watch_searches([task.record for task in searches], self.progress):
            for task, result in self._run_tasks(searches, ignore_progress):
                if isinstance(result, Exception):
                    search_errors[_get_record_key(task.record)] = result
                else:
                    task.record.update_metadata(tuning=result)
        return search_errors

    def fit_all(self, search_errors: dict[tuple[str, str], Exception]) -> int:
        tasks, failure_count = [], 0
        for record in {
            _get_record_key(fit_record): fit_record
            for fit_record in map(ResultRecord.resolve_fit_record, self.records)
        }.values():
            self._open_record(record)
            for task in self._list_missing_fits(record):
                if error := search_errors.get(_get_record_key(record)):
                    failure_count += self._store_result(task, error)
                else:
                    tasks.append(task)
        outcomes = self._run_tasks(tasks, self.progress)
        return failure_count + sum(self._store_result(*outcome) for outcome in outcomes)

    def _list_missing_fits(self, record: ResultRecord) -> list[FitTask]:
        fits, targets = record.read_fits(), BENCHMARKS[record.benchmark].targets
        completed = set(fits.replication[fits.error.isna() & (fits.target == targets[-1])])
        settings = record.read_metadata().get("tuning", {}).get("settings", record.entry.settings)
        return [
            FitTask(record, number, files, settings, self.request.seed)
            for number, files in self.files[record.benchmark].items()
            if number not in completed
        ]

    def _run_tasks(
        self, tasks: Sequence[FitTask | SearchTask], progress: Progress
    ) -> Iterator[tuple[Any, Any]]:
        queues: dict[str, list[FitTask | SearchTask]] = {}
        for task in tasks:
            queues.setdefault(task.record.entry.estimator, []).append(task)
        progress(ProgressUpdate("Fitting", 0.0))
        with closing(self.workers.run_tasks(list(queues.values()))) as outcomes:
            for completed_count, (task, result) in enumerate(outcomes, 1):
                yield task, result
                description = f"{task.record.entry.label} on {task.record.benchmark}"
                progress(
                    ProgressUpdate(
                        f"Fitting: {completed_count} of {len(tasks)}, {description}",
                        completed_count / len(tasks),
                    )
                )

    def _store_result(self, task: FitTask, result: Any) -> bool:
        """Append `result` to the task's record, and return whether the fit failed."""
        record, number = task.record, task.replication
        is_failure = isinstance(result, BaseException)
        if is_failure:
            error = " ".join(f"{type(result).__name__}: {result}".split())[:_MAX_ERROR_LENGTH]
            metrics = {target: {"error": error} for target in BENCHMARKS[record.benchmark].targets}
        else:
            metrics = result["metrics"]
            if number == min(self.files[record.benchmark]):
                _store_sample(record, number, result["sample"])
        key_columns = {"replication": number, "data": self.digests[record.benchmark][number]}
        record.append_rows(
            key_columns | {"target": target} | row for target, row in metrics.items()
        )
        return is_failure


def _store_sample(record: ResultRecord, number: int, sample: dict[str, Any]) -> None:
    if sample and number < record.read_metadata().get("sampled", number + 1):
        record.update_metadata(sampled=number, sample=sample)


def _get_record_key(record: ResultRecord) -> tuple[str, str]:
    return record.benchmark, record.entry.label


def _hash_file(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the data folder.") from None
