"""Measure the time and memory of preparing repeated visits, and the bias from imputing gaps.

Run it as `python benchmarks/visits.py [--rows 1000000] [--studies 200] [--fit]`.
"""

import argparse
import resource
import sys
import time

import numpy as np
import pandas as pd

from ite_core import Study, fit, from_visits
from ite_core.tables.preparing import Between, Keep, Merge, Unknown, Visits, prepare

VISIT_YEARS = np.array([0, 0.25, 0.5, 0.75, 1])


def simulate_trial(patient_count: int, seed: int) -> pd.DataFrame:
    """Simulate visits where utility falls in arm 0 and rises in arm 1, a gain of 0.075 QALYs."""
    rng = np.random.default_rng(seed)
    patient_index, years = (
        np.repeat(np.arange(patient_count), len(VISIT_YEARS)),
        np.tile(VISIT_YEARS, patient_count),
    )
    level, slope = rng.normal([[0.6], [-0.1]], [[0.15], [0.1]], (2, patient_count))[
        :, patient_index
    ]
    utility = (
        level
        + years * (slope + 0.15 * (patient_index % 2))
        + rng.normal(0, 0.08, len(patient_index))
    )
    return pd.DataFrame(
        {"id": patient_index, "arm": patient_index % 2, "years": years, "utility": utility}
    )


def mask_visits(table: pd.DataFrame, rate: float, seed: int) -> pd.DataFrame:
    """Mask utilities: dropout is likelier after a low utility, and single visits are skipped."""
    rng = np.random.default_rng(seed)
    previous_utility = table.groupby("id").utility.shift()
    is_dropout = rng.random(len(table)) < rate * np.exp(4 * (0.55 - previous_utility))
    is_skipped = (rng.random(len(table)) < rate / 2) & (table.years > 0)
    return table.assign(
        utility=table.utility.mask(is_dropout.groupby(table.id).cummax() | is_skipped)
    )


def simulate_export(row_count: int) -> pd.DataFrame:
    """Simulate a database export: text identifiers, dates, codes and 20 baseline columns."""
    table, rng = (
        mask_visits(simulate_trial(row_count // len(VISIT_YEARS), 0), 0.03, 0),
        np.random.default_rng(1),
    )
    patient_index = table.id.to_numpy()
    days = np.array(pd.date_range("2018-01-01", periods=1500).strftime("%d/%m/%Y"))
    start = rng.integers(0, 1000, row_count)[patient_index]
    delay = (365 * table.years + (table.years > 0) * rng.integers(-9, 10, row_count)).astype(int)
    return table.drop(columns="years").assign(
        id="P" + table.id.astype("str"),
        randomised=days[start],
        seen=days[start + delay],
        cost=np.where(rng.random(row_count) < 0.02, -99, rng.gamma(2, 400, row_count).round()),
        age=rng.integers(16, 95, row_count)[patient_index],
        site=np.array(list("ABCDEF"))[patient_index % 6],
        died=np.where(rng.random(row_count) < 0.05, rng.random(row_count), np.nan)[patient_index],
        **{f"x{number}": rng.integers(0, 3, row_count)[patient_index] for number in range(20)},
    )


def benchmark_speed(row_count: int) -> None:
    steps = [
        Keep("age", at_least=18),
        Unknown("cost", [-99]),
        Merge("site", {"North": ["A", "B"]}),
        Between("randomised", "seen", "years", "years"),
        Visits("id", "years", "utility", "cost", 0.035, "died"),
    ]
    table, start, cpu_seconds = simulate_export(row_count), time.perf_counter(), time.process_time()
    patient_count = len(prepare(table, steps).table)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_seconds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{row_count:,} rows to {patient_count:,} patients: {seconds:.1f} s "
        f"({cpu_seconds:.1f} s of CPU), and "
        f"{gigabytes:.2f} GB at the peak, the table included"
    )


def estimate_gain(patients: pd.DataFrame) -> tuple[float, float]:
    """Return the least-squares QALY gain, adjusted for baseline utility, and its standard error."""
    complete_cases = patients.dropna(subset="qalys")
    design_matrix = np.column_stack(
        [complete_cases.arm, complete_cases.baseline_utility, np.ones(len(complete_cases))]
    )
    slopes, (residual_sum_of_squares,), *_ = np.linalg.lstsq(design_matrix, complete_cases.qalys)
    return slopes[0], np.sqrt(
        residual_sum_of_squares
        / (len(complete_cases) - 3)
        * np.linalg.inv(design_matrix.T @ design_matrix)[0, 0]
    )


def fit_gain(patients: pd.DataFrame) -> tuple[float, float]:
    """Return a linear model's average effect, and its interval's half-width over 1.96."""
    roles = {"treatment": "arm", "comparator": 0, "outcome": "qalys", "better": "higher"}
    study = Study(patients, covariates=["baseline_utility"], randomised=True, **roles)
    (effect,) = fit(study, "linear").summary()["average_effects"]
    return effect["estimate"], (effect["high"] - effect["low"]) / (2 * 1.96)


def benchmark_accuracy(study_count: int, uses_fit: bool = False) -> None:
    estimate = fit_gain if uses_fit else estimate_gain
    for rate in (0, 0.03, 0.06, 0.15):
        tables = [
            mask_visits(simulate_trial(300, seed), rate, seed + study_count)
            for seed in range(study_count)
        ]
        missing_rate = np.mean([table.utility[table.years > 0].isna().mean() for table in tables])
        estimates = np.array(
            [estimate(from_visits(table, "id", "years", "utility")) for table in tables]
        )
        errors = estimates[:, 0] - 0.075
        coverage = (np.abs(errors) < 1.96 * estimates[:, 1]).mean()
        print(
            f"{missing_rate:.0%} of visits missed: bias {errors.mean():+.4f}, "
            f"covered {coverage:.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--fit", action="store_true", help="use Study and fit, not least squares")
    arguments = parser.parse_args()
    benchmark_speed(arguments.rows)
    if arguments.studies:
        benchmark_accuracy(arguments.studies, arguments.fit)
