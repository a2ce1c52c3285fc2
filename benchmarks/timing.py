"""Timers and simulated cohorts shared by the speed benchmarks."""

import resource
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from browser_timing import SCRIPTS_DIRECTORY
from scipy.special import expit

from ite_core import Study, fit
from ite_core.benchmark.peers import PEERS
from ite_core.datasets import acic
from ite_core.datasets.simulation import Simulation
from ite_core.study.setup_file import dump_setup


def time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def time_command(program: str, *arguments: Any) -> float:
    argv = [SCRIPTS_DIRECTORY / program, *map(str, arguments)]
    return time_call(subprocess.run, argv, check=True, capture_output=True)


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process, to include start-up costs and isolate its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_fit_command(study: Study, data_path: Path, model_path: Path) -> float:
    (setup_path := data_path.with_name("setup.json")).write_text(dump_setup(study.setup))
    return time_command("ite", "fit", data_path, "--setup", setup_path, "--out", model_path)


def get_peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def time_cold_fit(make_study: Callable[[], Study], estimator: str = "auto") -> tuple[float, float]:
    """Return the duration of the fit in seconds and the peak memory in gigabytes."""
    study = make_study()
    fit_peer = partial(PEERS["econml-forest"].predict, study, study.table[:100], 0)
    seconds = time_call(fit_peer if estimator == "forest" else partial(fit, study, estimator))
    return seconds, get_peak_gigabytes()


def make_acic_study(cost: bool) -> Study:
    x, draw = acic.load_covariates(), acic.load_instance(1)
    score = np.where(draw.z == 1, draw.y1, draw.y0)
    return Study(
        x.assign(arm=draw.z, score=score, cost=50 * score + 400 * draw.z + x.x_1),
        treatment="arm",
        comparator=0,
        outcome="score",
        better="higher",
        cost="cost" if cost else None,
        covariates=list(x),
    )


def simulate_timing_cohort(patient_count: int, covariate_count: int, seed: int = 0) -> Simulation:
    """Simulate a cohort with two targets. No constant was tuned on this design."""
    rng = np.random.default_rng([patient_count, covariate_count, seed])
    x, arm = _simulate_covariates_and_arm(patient_count, covariate_count, rng)
    baseline = np.column_stack([np.sin(x[0]) + x[1] * x[4], 3000 * np.exp(0.3 * x[0])])
    effects = np.column_stack([0.3 + np.tanh(x[2] + x[5] / 2), 900 + 400 * x[3]])
    truth = np.stack([baseline, baseline + effects], axis=1)
    score, cost = truth[np.arange(patient_count), arm].T
    table = pd.DataFrame(x.T).add_prefix("x")
    observed = {
        "arm": np.array(["Usual care", "Drug"])[arm],
        "score": (score + rng.normal(size=patient_count)).round(3),
        "cost": (cost * rng.gamma(16, 1 / 16, patient_count)).round(),
    }
    study = Study(
        pd.concat([table, pd.DataFrame(observed)], axis=1),
        treatment="arm",
        comparator="Usual care",
        outcome="score",
        better="higher",
        cost="cost",
        covariates=list(table),
    )
    return Simulation(study, truth)


def simulate_weak_effect(patient_count: int) -> Simulation:
    """Simulate an effect with a sixth of the noise's SD, so error still falls at a million rows."""
    rng = np.random.default_rng([patient_count, 0])
    x, arm = _simulate_covariates_and_arm(patient_count, 30, rng)
    baseline = np.sin(x[0]) + x[1] * x[4]
    effect = 0.1 + 0.2 * np.tanh(x[2] + x[5] / 2) + 0.15 * np.sin(2 * x[3]) * (x[1] > 0)
    table = pd.DataFrame(x.T).add_prefix("x")
    study = Study(
        table.assign(arm=arm, score=baseline + arm * effect + rng.normal(size=patient_count)),
        treatment="arm",
        comparator=0,
        outcome="score",
        better="higher",
        covariates=list(table),
    )
    return Simulation(study, np.column_stack([baseline, baseline + effect])[..., None])


def _simulate_covariates_and_arm(
    patient_count: int, covariate_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(covariate_count, patient_count)).round(2)
    x[4::3] = x[4::3] > 0.5
    return x, (rng.random(patient_count) < expit(x[0] / 2)).astype(int)
