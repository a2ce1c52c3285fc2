"""Reproduce the results in docs/survival.md.

python benchmarks/survival.py forest [--draws 5] [--rscript PATH]   # needs R with grf and MASS
python benchmarks/survival.py coverage [--cohorts 100]
python benchmarks/survival.py recognition [--cohorts 100]
"""

import argparse
import io
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from ite_core import InputError, Study, fit
from ite_core.datasets.censored import simulate_censored

_TRAIN_ROW_COUNT, _TEST_ROW_COUNT = 2000, 500
# Draws one of the designs of Cui et al. (2023), and fits grf's forest with its defaults.
_GRF_SCRIPT = f"""
arguments <- commandArgs(TRUE); set.seed(as.integer(arguments[2]))
data <- grf::generate_causal_survival_data(
  {_TRAIN_ROW_COUNT + _TEST_ROW_COUNT}, 15, dgp = arguments[1])
rows <- 1:{_TRAIN_ROW_COUNT}
seconds <- system.time(forest <- grf::causal_survival_forest(
  data$X[rows, ], data$Y[rows], data$W[rows], data$D[rows], horizon = data$Y.max))[["elapsed"]]
write.csv(data.frame(x = data$X, arm = data$W, time = data$Y, event = data$D, horizon = data$Y.max,
  truth = data$cate, forest = predict(forest, data$X)$predictions, seconds), row.names = FALSE)
"""


def compare_with_grf(draw_count: int, rscript: str) -> pd.DataFrame:
    rows = [
        {"design": design} | _evaluate_draw(design, seed, rscript)
        for design in ("type1", "type2", "type3", "type4")
        for seed in range(101, 101 + draw_count)
    ]
    means = pd.DataFrame(rows).groupby("design").mean()
    return means.assign(ratio=means.error / means.forest_error)


def _evaluate_draw(design: str, seed: int, rscript: str) -> dict[str, float]:
    command = [rscript, "-e", _GRF_SCRIPT, design, str(seed)]
    table = pd.read_csv(io.BytesIO(subprocess.run(command, check=True, capture_output=True).stdout))
    train, test = table[:_TRAIN_ROW_COUNT], table[_TRAIN_ROW_COUNT:].reset_index()
    start = time.perf_counter()
    study = Study(
        train.drop(columns=["truth", "forest"]),
        treatment="arm",
        comparator=0,
        outcome="event",
        time="time",
        horizon=table.horizon[0],
        measure="time",
        better="higher",
        covariates=list(table.filter(like="x.")),
    )
    model = fit(study)
    seconds = time.perf_counter() - start
    predictions = model.predict(test)
    return {
        "error": np.sqrt(((predictions.outcome_effect - test.truth) ** 2).mean()),
        "forest_error": np.sqrt(((test.forest - test.truth) ** 2).mean()),
        "covered": test.truth.between(
            predictions.outcome_effect_low, predictions.outcome_effect_high
        ).mean(),
        "seconds": seconds,
        "forest_seconds": table.seconds[0],
    }


def measure_coverage(cohort_count: int, estimator: str) -> pd.DataFrame:
    """Return the ATE's bias and coverage in cohorts of 1,000, half censored before the horizon."""
    population, rows = simulate_censored(1_000_000, seed=cohort_count), []
    truths = {
        "risk": population.compute_risk(),
        "time": population.compute_event_free_years(),
        "cost": population.compute_cost(),
    }
    effects = {name: np.diff(truth.mean(axis=0))[0] for name, truth in truths.items()}
    for seed in range(cohort_count):
        cohort = simulate_censored(1000, seed)
        studies = cohort.make_study(cost="cost"), cohort.make_study(measure="time", better="higher")
        (risk, cost), (years,) = (
            fit(study, estimator).summary()["average_effects"] for study in studies
        )
        for name, effect in {"risk": risk, "time": years, "cost": cost}.items():
            is_covered = effect["low"] <= effects[name] <= effect["high"]
            error = effect["estimate"] - effects[name]
            rows.append(
                {"target": name, "truth": effects[name], "bias": error, "covered": is_covered}
            )
    return pd.DataFrame(rows).groupby("target").mean()


def measure_censoring_detection(cohort_count: int) -> pd.DataFrame:
    """Return how often `Study` refuses each kind of outcome column when names are uninformative."""
    rows = []
    for seed in range(cohort_count):
        for kind, (values, flag, table) in _simulate_columns(np.random.default_rng(seed)).items():
            table = table.assign(u=values, v=flag.astype(int))
            refusals = {f"outcome is the {role}": _is_refused(table, name) for role, name in _ROLES}
            rows.append({"column": kind} | refusals)
    return pd.DataFrame(rows).groupby("column", sort=False).mean()


_ROLES = (("column", "u"), ("flag", "v"))


def _simulate_columns(rng: np.random.Generator) -> dict[str, tuple]:
    patient_count = 800
    prognosis, other, noise = rng.normal(size=(3, patient_count))
    table = pd.DataFrame({"a": prognosis, "b": other, "w": rng.integers(2, size=patient_count)})
    hazard = np.exp(0.6 * prognosis - 0.4 * table.w.to_numpy())
    died = rng.random(patient_count) < 1 - np.exp(-0.25 * hazard)
    draw_times: Callable[[float], np.ndarray] = lambda mean: rng.exponential(mean, patient_count)  # noqa: E731

    def censor(event_time: np.ndarray, censoring_time: np.ndarray) -> tuple:
        return np.ceil(np.minimum(event_time, censoring_time)), event_time <= censoring_time

    staggered_times = rng.uniform(700, 1800, patient_count)
    columns = {
        "censored as the study closes": censor(draw_times(1500) / hazard, staggered_times),
        "the same, with rare events": censor(draw_times(12_000) / hazard, staggered_times),
        "censored throughout": censor(draw_times(500) / hazard, draw_times(800)),
        "censored evenly, rising hazard": censor(
            900 * (draw_times(1) / hazard) ** (1 / 1.5), rng.uniform(0, 2000, patient_count)
        ),
        "dropout and a fixed end": censor(draw_times(900) / hazard, draw_times(1500).clip(max=730)),
        "complete to a fixed end": censor(draw_times(900) / hazard, np.full(patient_count, 365)),
        "log-normal cost": (np.exp(8 + 0.3 * prognosis + 0.9 * noise - 0.4 * died), died),
        "gamma cost": (rng.gamma(2, 1000 * hazard**0.5), died),
        "stay": (1 + rng.negative_binomial(2, 1 / (1 + 4 * hazard**0.5)), died),
        "count": (rng.poisson(2 * hazard), died),
        "score with dropout": (np.where(other > 1, np.nan, 50 - 8 * prognosis + 9 * noise), died),
    }
    return {kind: (*pair, table) for kind, pair in columns.items()}


def _is_refused(table: pd.DataFrame, outcome: str) -> bool:
    with suppress(InputError):
        Study(
            table,
            treatment="w",
            comparator=0,
            outcome=outcome,
            better="lower",
            covariates=["a", "b"],
        )
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("forest", "coverage", "recognition"))
    parser.add_argument("--draws", type=int, default=5, help="of each design")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--estimator", default="linear", help="for coverage")
    arguments = parser.parse_args()
    parts = {
        "forest": lambda: compare_with_grf(arguments.draws, arguments.rscript),
        "coverage": lambda: measure_coverage(arguments.cohorts, arguments.estimator),
        "recognition": lambda: measure_censoring_detection(arguments.cohorts),
    }
    print(parts[arguments.part]().round(3).to_string())


if __name__ == "__main__":
    main()
