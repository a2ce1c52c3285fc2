"""Measure the stability, local error and run time of explanations, against stock LIME.

CFMedNet is fitted here, and `auto` is the bundled model. The last table checks recovery of known
coefficients, additivity of the contributions and determinism across two threads.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from ite_core import Model, Study, fit, load
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import get_model_path, load_model
from ite_core.explain.batch import COMPARED_METHODS, DEFAULT_SAMPLE_COUNT, AttributionBatch
from ite_core.explain.case import ReferenceSample
from ite_core.explain.experiments import SAMPLE_COUNTS, SEED_COUNT, STOCK_LIME, Experiments
from ite_core.explain.quantities import ARM, Quantity

STUDIES = ("thesis", "lindner")
TARGETS = (Quantity(), Quantity(side=ARM))
FIRST_CALL_SCRIPT = """
import sys, time
from ite_core import load
model = load(sys.argv[1])
patient = model.schema.table(model.mixture.values[:, :1].T)
if sys.argv[3] == "predicted":
    model.predict(patient)
start = time.perf_counter()
model.explain(patient, method=sys.argv[2])
print(time.perf_counter() - start)
"""


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=SEED_COUNT)
    parser.add_argument("--workers", type=int, default=2, help="for stability; timing uses one")
    arguments = parser.parse_args()
    models = {(name, "cfmednet"): fit(load_study(name), "cfmednet") for name in STUDIES}
    models |= {(name, "auto"): load_model(name) for name in STUDIES}
    experiments_by_model = {key: make_experiments(key[0], model) for key, model in models.items()}

    runs = [
        (name, estimator, method, size)
        for name, estimator in models
        for method in ("gmm-lime", STOCK_LIME)
        for size in (SAMPLE_COUNTS if estimator == "cfmednet" else [DEFAULT_SAMPLE_COUNT])
    ] + [(name, "cfmednet", "gmm-lime-thesis", DEFAULT_SAMPLE_COUNT) for name in STUDIES]
    jaccard_indices = Parallel(arguments.workers)(
        delayed(measure_stability)(run[0], models[run[:2]].to_bytes(), *run[2:], arguments.seeds)
        for run in runs
    )
    table = pd.DataFrame(jaccard_indices, pd.MultiIndex.from_tuples(runs), ["effect", "arm"])
    print_table(f"Jaccard index of the top five, {arguments.seeds} seeds", table.unstack(2))
    errors = {
        (*key, method): experiments.measure_errors(method)
        for key, experiments in experiments_by_model.items()
        for method in ("gmm-lime", STOCK_LIME, "gmm-lime-thesis")
    }
    print_table("Root mean squared error of the surrogate", pd.concat(errors).unstack(2))
    times = {
        key: time_explanations(models[key], experiments)
        for key, experiments in experiments_by_model.items()
    }
    print_table("Milliseconds a patient (median)", pd.DataFrame(times))
    first_call_times = {
        (name, state): {method: time_first_call(name, method, state) for method in COMPARED_METHODS}
        for name, state in (("thesis", "loaded"), ("thesis", "predicted"))
    }
    print_table("Seconds for the first call in a new process, auto", pd.DataFrame(first_call_times))
    print_table("On 25 known drivers", check_known_coefficients())


def make_experiments(name: str, model: Model) -> Experiments:
    return Experiments(ReferenceSample(model), load_study(name).codes, TARGETS)


def measure_stability(
    name: str, model_bytes: bytes, method: str, sample_count: int, seed_count: int
) -> np.ndarray:
    return make_experiments(name, load(model_bytes)).measure_stability(
        method, sample_count, seed_count
    )


def time_explanations(model: Model, experiments: Experiments) -> dict[str, float]:
    """Return median times in ms. A "whole call" adds row parsing and support checks to a batch."""
    target, tables = (
        TARGETS[0],
        [model.schema.decode(case.patient[None]) for case in experiments.cases],
    )

    def time_median(function: Callable, items: list) -> float:
        function(items[0])
        durations = []
        for item in items:
            start = time.perf_counter()
            function(item)
            durations.append(time.perf_counter() - start)
        return 1000 * float(np.median(durations))

    stock = partial(
        experiments.stock_lime.explain, quantity=target, seed=0, sample_count=DEFAULT_SAMPLE_COUNT
    )
    calls = {
        f"{method}, whole call": time_median(partial(model.explain, method=method), tables)
        for method in COMPARED_METHODS
    }
    batches: dict[str, Callable] = {
        "gmm-lime, batch": lambda case: AttributionBatch(case, "gmm-lime").explain(target),
        "gmm-lime-thesis, batch": lambda case: AttributionBatch(case, "gmm-lime-thesis").explain(
            target
        ),
        "stock-lime, batch": stock,
        "stock-lime, batch, five factors": partial(stock, factors=5),
        "the model alone": lambda _: model.predict_expected(
            np.resize(experiments.background_codes, (DEFAULT_SAMPLE_COUNT, feature_count))
        ),
    }
    feature_count = experiments.background_codes.shape[1]
    times = calls | {
        name: time_median(function, experiments.cases) for name, function in batches.items()
    }
    for name in ("stock-lime, batch", "stock-lime, batch, five factors"):
        times[f"ratio: {name} to gmm-lime's"] = times[name] / times["gmm-lime, batch"]
    return times


def time_first_call(name: str, method: str, state: str) -> float:
    command = [sys.executable, "-c", FIRST_CALL_SCRIPT, str(get_model_path(name)), method, state]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def check_known_coefficients() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.normal(size=(3000, 25))).add_prefix("x")
    slopes, arm = np.linspace(0.5, 2, 25) * (-1) ** np.arange(25), rng.integers(2, size=3000)
    table = covariates.assign(arm=arm, y=arm * (covariates @ slopes) + rng.normal(size=3000))
    roles = {"treatment": "arm", "comparator": 0, "outcome": "y", "better": "higher"}
    model = fit(Study(table, covariates=list(covariates), randomised=True, **roles), "linear")
    patient, other_patient = pd.Series(1.0, covariates.columns), covariates.iloc[0]
    results = {}
    for method in COMPARED_METHODS:
        explain = partial(model.explain, method=method)
        sequential = explain(patient)
        with ThreadPoolExecutor(2) as executor:
            concurrent = list(executor.map(explain, [patient, other_patient] * 4))[::2]
        results[method] = {
            "right signs": (np.sign(sequential.contributions) == np.sign(slopes)).sum(),
            "zeros": (sequential.contributions == 0).sum(),
            "baseline + bars − figure": sequential.baseline
            + sequential.contributions.sum()
            - sequential.prediction,
            "largest change in two threads": max(
                (explanation.contributions - sequential.contributions).abs().max()
                for explanation in concurrent
            ),
        }
    return pd.DataFrame(results)


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format, na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
