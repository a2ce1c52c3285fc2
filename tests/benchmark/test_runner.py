import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from ite_core import InputError
from ite_core.benchmark import leaderboard
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.entries import BenchmarkEntry
from ite_core.benchmark.metrics import RESOURCE_METRICS
from ite_core.benchmark.results import ResultRecord, load_records, read_fits
from ite_core.benchmark.runner import BenchmarkRequest, run_benchmarks
from ite_core.benchmark.workers import DaskExecutor, LocalExecutor
from ite_core.cli.main import main


@pytest.fixture(scope="module")
def run_tasks(in_process_executor):
    """Return a function that runs benchmarks and lists each executed (label, replication)."""

    def run(out, data, estimators=("linear",), benchmarks=("ihdp-a",), **options):
        in_process_executor.tasks.clear()
        run_benchmarks(
            BenchmarkRequest(benchmarks, estimators, out, data, **options), in_process_executor
        )
        return [
            (task.record.entry.label, vars(task).get("replication"))
            for task in in_process_executor.tasks
        ]

    return run


def read_estimates(directory, benchmark="ihdp-a"):
    fits = read_fits(load_records(benchmark, directory).values())
    return fits.drop(columns=list(RESOURCE_METRICS)).sort_values(
        ["label", "replication"], ignore_index=True
    )


@pytest.fixture(scope="module")
def completed_run_directory(run_tasks, tmp_path_factory, data_directory):
    out = tmp_path_factory.mktemp("finished")
    run_tasks(out, data_directory)
    return out


def test_constant_baseline_is_included_and_ranks_below_linear(completed_run_directory):
    fits = read_fits(load_records("ihdp-a", completed_run_directory).values())
    board = leaderboard.build_leaderboard(fits, "ihdp-a", "root_pehe")
    assert list(board.index) == ["linear", "constant"]
    assert board.estimate["constant"] == pytest.approx(0.5, abs=0.06)  # the SD of x1
    linear_errors, constant_errors = (
        fits[fits.label == name].root_pehe.to_numpy() for name in board.index
    )
    paired = leaderboard.summarise_differences(fits, "root_pehe", "constant").loc["linear"]
    assert (paired.low, paired.high) == pytest.approx(
        stats.ttest_rel(linear_errors, constant_errors).confidence_interval()
    )
    assert paired.high < 0


def test_jobs_benchmark_includes_treat_all(run_tasks, tmp_path, data_directory):
    run_tasks(tmp_path, data_directory, benchmarks=["jobs"])
    rows = pd.read_csv(data_directory / "library" / "JOBS" / "jobs_test_0.csv")
    fits = read_estimates(tmp_path, "jobs").set_index("label")
    assert fits.policy_risk["treat-all"] == pytest.approx(1 - rows.yf[rows.t == 1].mean(), abs=1e-4)
    assert fits.root_pehe.isna().all()


def test_intervals_cover_when_replications_share_rows():
    """Check coverage of the population mean by one sample's test-row means over 100 splits."""
    rng, coverage = np.random.default_rng(0), {}
    samples = rng.normal(size=(200, 3212))
    splits = [rng.permutation(3212)[:321] for _ in range(100)]
    means = pd.DataFrame([samples[:, test].mean(axis=1) for test in splits])
    for benchmark in ("jobs", "ihdp-a"):
        summary = leaderboard.summarise_columns(means, benchmark)
        coverage[benchmark] = ((summary.low < 0) & (summary.high > 0)).mean()
    assert coverage["ihdp-a"] < 0.6 and 0.9 < coverage["jobs"] < 0.99


def test_run_reports_trial_progress_and_untunable_estimators(
    tmp_path, data_directory, tunable_estimator, in_process_executor
):
    steps = []
    request = BenchmarkRequest(
        ["ihdp-a"],
        [tunable_estimator, "linear"],
        tmp_path,
        data_directory,
        replications="1",
        tune="effect",
        trials=4,
    )
    run_benchmarks(request, in_process_executor, steps.append)
    last_step = [step for step in steps if step.losses][-1]
    assert "Trial 4 of 4" in last_step.stage and last_step.fraction == 1
    assert {path.suffix for path in (tmp_path / "ihdp-a").iterdir()} == {".csv", ".json"}
    assert request.list_untunable() == ["linear"]


def test_record_resumes_after_new_setting_is_added(tmp_path):
    record = ResultRecord(tmp_path, "ihdp-a", BenchmarkEntry("tarnet"))
    record.open_results({"seed": 0, "settings": {"steps": 5}})
    record.open_results({"seed": 0, "settings": {"steps": 5, "shortcuts": True}})
    with pytest.raises(InputError, match="default settings"):
        record.open_results({"seed": 0, "settings": {"steps": 6, "shortcuts": True}})


def test_leaderboard_marks_missed_targets_and_partial_runs(completed_run_directory):
    fits = read_fits(load_records("ihdp-a", completed_run_directory).values())
    fits["estimator"] = fits.label.map({"linear": "tarnet", "constant": "cfr-wass"})
    fits["root_pehe"] = np.where(fits.label == "linear", 0.39, 0.41)
    verdicts = leaderboard.build_leaderboard(fits, "ihdp-a", "root_pehe").verdict
    assert list(verdicts) == [
        "met so far (12 of 100 run)",
        "missed by 0.010 so far (12 of 100 run)",
    ]


def test_resume_runs_only_missing_tasks_after_truncated_row(
    run_tasks, tmp_path, data_directory, completed_run_directory
):
    out = shutil.copytree(completed_run_directory, tmp_path / "out")
    path = out / "ihdp-a" / "linear.csv"
    path.write_bytes(path.read_bytes()[:-30])
    assert run_tasks(out, data_directory) == [("linear", 12)]
    pd.testing.assert_frame_equal(read_estimates(out), read_estimates(completed_run_directory))
    assert run_tasks(out, data_directory, replications="3", redo=True) == [("linear", 3)]
    assert read_estimates(out).label.value_counts().to_dict() == {"constant": 12, "linear": 1}
    assert "different replications" in leaderboard.list_warnings(read_estimates(out))[0]
    assert not leaderboard.list_warnings(read_estimates(completed_run_directory))


def test_resume_rejects_different_data_or_seed(
    tmp_path, data_directory, completed_run_directory, write_ihdp, capsys
):
    write_ihdp(tmp_path / "other", [1], seed=1)
    initial_estimates = read_estimates(completed_run_directory)
    command = [
        "benchmark",
        "ihdp-a",
        "--estimators",
        "linear",
        "--out",
        str(completed_run_directory),
    ]
    assert main([*command, "--data", str(tmp_path / "other")]) == 2
    assert "other data" in capsys.readouterr().err
    assert main([*command, "--data", str(data_directory), "--seed", "1"]) == 2
    assert main([*command, "--data", str(data_directory), "--redo", "--replications", "99"]) == 2
    pd.testing.assert_frame_equal(read_estimates(completed_run_directory), initial_estimates)


def test_failed_fit_is_recorded_and_retried(run_tasks, tmp_path, write_ihdp, capsys):
    write_ihdp(tmp_path, [1, 2])
    (tmp_path / "ihdp_npci_train_1.csv").write_text("treatment\n1\n")
    out = tmp_path / "out"
    run_tasks(out, tmp_path, ["constant"])
    assert list(read_estimates(out).error.notna()) == [True, False]
    assert main(["benchmark", "--show", "--out", str(out)]) == 0
    assert "constant failed in 1" in capsys.readouterr().out
    write_ihdp(tmp_path, [1])
    assert run_tasks(out, tmp_path, ["constant"]) == [("constant", 1)]
    assert read_estimates(out).error.isna().all()


def test_tuning_that_selects_defaults_reuses_untuned_fits(
    run_tasks, tmp_path, data_directory, tunable_estimator
):
    options = {"tune": "careful", "trials": 3, "replications": "2", "grid": {"balance": [0.0]}}
    executed_tasks = run_tasks(tmp_path, data_directory, [tunable_estimator], **options)
    untuned_label = "shrinking+balance=0"
    assert executed_tasks == [
        (f"{untuned_label}+tuned-careful", None),
        ("constant", 2),
        (untuned_label, 2),
    ]
    assert run_tasks(tmp_path, data_directory, [tunable_estimator], **options) == []
    errors = read_estimates(tmp_path).set_index("label").root_pehe
    assert errors[untuned_label] == errors[f"{untuned_label}+tuned-careful"]


def test_tuned_settings_are_fitted_and_grid_yields_curve(
    run_tasks, tmp_path, data_directory, tunable_estimator
):
    run_tasks(tmp_path, data_directory, [tunable_estimator], tune="careful", replications="2")
    run_tasks(
        tmp_path,
        data_directory,
        [tunable_estimator],
        grid={"balance": [100.0, 0.01]},
        replications="2",
    )
    fits = read_estimates(tmp_path)
    curve = leaderboard.summarise_by_balance(load_records("ihdp-a", tmp_path), fits)
    assert list(curve.balance) == [0.01, 100]
    tuned_error = fits.set_index("label").root_pehe["shrinking+tuned-careful"]
    assert max(curve.estimate.iloc[0], tuned_error) < curve.estimate.iloc[1] / 2


@pytest.mark.parametrize(
    "options",
    [
        "nowhere",
        "--estimators nobody",
        "--set a",
        "--workers 0",
        "--metrics x",
        "--seed -1",
        "acic",
        "--estimators tarnet --tune wildly",
        "--estimators tarnet --set activation=../x",
        "--show",
    ],
)
def test_invalid_options_are_rejected_before_writing_output(options, tmp_path):
    assert main(["benchmark", *options.split(), "--out", str(tmp_path / "out")]) == 2
    assert not (tmp_path / "out").exists()


def test_worker_crash_fails_one_task_and_workers_are_single_threaded(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    tasks = [partial(os._exit, 1), partial(os.getenv, "OMP_NUM_THREADS"), os.getpid, os.getpid]
    crash, thread_count, first_pid, second_pid = (
        result for _, result in LocalExecutor(1).run_tasks([tasks])
    )
    assert isinstance(crash, Exception)
    assert thread_count == "1"
    assert first_pid == second_pid != os.getpid()


# Blocks after four results, so that the kill always interrupts an unfinished run.
BLOCKING_COMMAND = """
import sys
from ite_core.benchmark.workers import LocalExecutor
from ite_core.cli.main import main

def run_then_block(self, queues, run=LocalExecutor.run_tasks):
    for count, result in enumerate(run(self, queues), 1):
        yield result
        if count == 4:
            print("blocked", flush=True)
            sys.stdin.read()

LocalExecutor.run_tasks = run_then_block
main()
"""


@pytest.mark.slow
def test_killed_command_stops_workers_and_resumes(
    run_tasks, tmp_path, data_directory, completed_run_directory
):
    options = ["ihdp-a", "--estimators", "linear", "--data", data_directory, "--out", tmp_path]
    arguments = [sys.executable, "-c", BLOCKING_COMMAND, "benchmark", *options, "--workers", "2"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        try:
            assert any(b"blocked" in line for line in command.stdout)
            children = psutil.Process(command.pid).children()
        finally:
            command.kill()
    assert len(children) >= 2
    deadline = time.monotonic() + 30
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
    # Of 24 tasks, four had finished, and each worker may have finished the one that it was running.
    assert 18 <= len(run_tasks(tmp_path, data_directory)) <= 20
    pd.testing.assert_frame_equal(read_estimates(tmp_path), read_estimates(completed_run_directory))


@pytest.mark.slow
def test_dask_results_are_unchanged_by_killed_worker(
    tmp_path, data_directory, completed_run_directory
):
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)

        def kill_midway(step):
            if step.stage.startswith("Fitting: 4 of"):
                worker.kill()

        request = BenchmarkRequest(["ihdp-a"], ["linear"], tmp_path, data_directory)
        assert run_benchmarks(request, DaskExecutor(cluster.scheduler_address), kill_midway) == 0
        assert not worker.is_running()
    pd.testing.assert_frame_equal(read_estimates(tmp_path), read_estimates(completed_run_directory))


def test_runner_labels_resumes_and_guards_estimator_objects(run_tasks, tmp_path, data_directory):
    def run(*estimators):
        return run_tasks(tmp_path, data_directory, estimators, replications="1")

    assert set(run(Ridge(), ("flat", Ridge(1e9)))) >= {("Ridge", 1), ("flat", 1)}
    fits = read_estimates(tmp_path).set_index("label")
    assert fits.error.isna().all()
    assert (
        fits.loc["Ridge", BENCHMARKS["ihdp-a"].metric]
        != fits.loc["flat", BENCHMARKS["ihdp-a"].metric]
    )
    assert run(Ridge()) == []
    with pytest.raises(InputError, match="holds results for Ridge"):
        run(Ridge(2.0))
    for estimators in ([Ridge(), Ridge(2.0)], [("linear", Ridge())], [("my/ridge", Ridge())]):
        with pytest.raises(InputError, match="taken or invalid"):
            run(*estimators)
