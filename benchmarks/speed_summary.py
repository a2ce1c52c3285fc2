"""The main speed benchmarks: against peer libraries, in the browser, and at a million patients."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import browser_timing
import numpy as np
import pandas as pd
import psutil
from grid import PEER, SIZES, fit_and_predict, time_csv_read
from timing import (
    get_peak_gigabytes,
    make_acic_study,
    run_in_subprocess,
    simulate_timing_cohort,
    simulate_weak_effect,
    time_cold_fit,
    time_command,
    time_fit_command,
)

from ite_core import fit
from ite_core.workspace.store import Workspace

_PAUSE_SECONDS = 10  # idle time on the Models page before Train is clicked


def benchmark_peers(directory: Path) -> pd.DataFrame:
    """Seconds in a new process. The peer is EconML's forest on ACIC, and else the X-learner."""
    make_study = partial(make_acic_study, cost=False)
    study, data_path = make_study(), directory / "acic.csv"
    study.table.drop(columns="cost").to_csv(data_path, index=False)
    with _restrict_to_one_core():
        rows = {
            "ACIC, one core": [
                run_in_subprocess(time_cold_fit, make_study, name)[0] for name in ("auto", "forest")
            ],
            "ACIC, one core, whole commands": [
                time_fit_command(study, data_path, directory / "acic.ite"),
                time_command("python", Path(__file__).with_name("light_forest.py"), data_path),
            ],
        }
    for size in SIZES:
        results = [
            run_in_subprocess(fit_and_predict, size, name)["API fit"] for name in ("auto", PEER)
        ]
        rows["{:,} by {}".format(*size)] = results
    table = pd.DataFrame(rows, index=["auto", "peer"]).T
    return table.assign(ratio=table.auto / table.peer)


@contextmanager
def _restrict_to_one_core() -> Iterator[None]:
    """Restrict this process, and subprocesses started within the block, to one CPU core."""
    process = psutil.Process()
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        yield
    process.cpu_affinity(cores)


def benchmark_latency(directory: Path) -> pd.DataFrame:
    """Seconds, for models that are trained in the browser on 500 patients."""
    columns = {}
    for covariate_count in (10, 200):
        study, results = simulate_timing_cohort(500, covariate_count).study, {}
        for pause_seconds in (0, _PAUSE_SECONDS):
            workspace = Workspace(Path(tempfile.mkdtemp(dir=directory)))
            study_id = workspace.save_study(study).id
            with browser_timing.run_dashboard(workspace.root) as server:
                page = server.open_tab(f"/models?open={study_id}", "h1")
                page.wait_for_timeout(1000 * pause_seconds)
                seconds = browser_timing.time_training(page) + browser_timing.open_page(
                    page, "Patient"
                )
                results[f"Train after {pause_seconds} s, to a drawn Patient page"] = seconds
                if pause_seconds:
                    browser_timing.open_page(page, "Explain")
                    results["Across the cohort"] = browser_timing.open_tab(
                        page, "Across the cohort"
                    )
        model_path = workspace.get_model_path(workspace.models.entries()[0].id)
        simulate_timing_cohort(50_000, covariate_count).study.table.to_csv(
            data_path := directory / "new.csv", index=False
        )
        predict_seconds = min(
            time_command("ite", "predict", model_path, data_path) for _ in range(3)
        )
        results["ite predict, 50,000"] = predict_seconds
        results["The same, over only reading"] = predict_seconds / min(
            time_csv_read(data_path) for _ in range(3)
        )
        columns[f"{covariate_count} covariates"] = results
    return pd.DataFrame(columns)


def benchmark_million_patients(directory: Path) -> pd.DataFrame:
    """A weak, curved effect among 30 covariates. Errors are on new patients."""
    sizes = (100_000, 1_000_000)
    table = pd.DataFrame(
        {f"{size:,}": run_in_subprocess(_measure_accuracy, size) for size in sizes}
    )
    return table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0])


def _measure_accuracy(patient_count: int) -> dict[str, float]:
    study, test_cohort = simulate_weak_effect(patient_count).study, simulate_weak_effect(3000)
    start = time.perf_counter()
    model = fit(study)
    seconds = time.perf_counter() - start
    predictions, true_effects = (
        model.predict(test_cohort.study.table),
        np.diff(test_cohort.truth[..., 0]).ravel(),
    )
    low, high = predictions.outcome_effect_low, predictions.outcome_effect_high
    return {
        "Seconds": seconds,
        "Peak GB": get_peak_gigabytes(),
        "Root PEHE": ((predictions.outcome_effect - true_effects) ** 2).mean() ** 0.5,
        "Coverage": ((low <= true_effects) & (true_effects <= high)).mean(),
    }
