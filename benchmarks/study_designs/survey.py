"""Samples that over-represent the outcome, and standardisation to a shifted caseload.

`python -m benchmarks.study_designs.survey` measures standardisation.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core import Study, fit
from ite_core._util.arrays import Floats
from ite_core.sampling.estimate import Z_95

COVARIATES = ["severity", "frailty", "noise"]
NEW_PATIENT_COUNT, CASELOAD_SIZE, TRUTH_SIZE = 200, 500, 400_000
POPULATION_MULTIPLE = 10  # of the expected sample size
HORIZON = 2.0
CASELOAD_SHIFT = np.array([0.7, 0.3, 0.0])
ARGUMENTS = {
    "treatment": "arm",
    "comparator": 0,
    "outcome": "died",
    "better": "lower",
    "covariates": COVARIATES,
}


def draw_patients(rng: np.random.Generator, count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(count, len(COVARIATES))), columns=COVARIATES)


def compute_risks(patients: pd.DataFrame, arm: Floats | int, intercept: float = -3.2) -> Floats:
    severity, frailty = patients["severity"].to_numpy(), patients["frailty"].to_numpy()
    return expit(intercept + 0.8 * severity + 0.5 * frailty - arm * (0.6 + 0.2 * frailty))


def compute_effects(patients: pd.DataFrame, intercept: float = -3.2) -> Floats:
    return compute_risks(patients, 1, intercept) - compute_risks(patients, 0, intercept)


def draw_cohort(rng: np.random.Generator, count: int, intercept: float = -3.2) -> pd.DataFrame:
    table = draw_patients(rng, count)
    table["arm"] = rng.binomial(1, expit(0.5 * table["severity"]))
    table["died"] = rng.binomial(1, compute_risks(table, table["arm"].to_numpy(), intercept))
    return table


def sample_by_outcome(rng: np.random.Generator, table: pd.DataFrame) -> pd.DataFrame:
    """Sample deaths about eight times as often, by a factor that depends on arm and frailty."""
    probabilities = np.where(
        table["died"], 0.4 + 0.3 * table["arm"], 0.05 + 0.06 * (table["frailty"] > 0)
    )
    return table.assign(weight=1 / probabilities)[rng.random(len(table)) < probabilities]


def simulate_study(seed: int, row_count: int) -> SimulatedStudy:
    """Simulate a confounded binary outcome, in a sample of about `row_count` rows."""
    rng = np.random.default_rng(seed)
    table = sample_by_outcome(rng, draw_cohort(rng, POPULATION_MULTIPLE * row_count))
    patients = draw_patients(rng, NEW_PATIENT_COUNT)
    average_effect = float(compute_effects(draw_patients(rng, TRUTH_SIZE)).mean())
    arguments = ARGUMENTS | {"sample_weight": "weight"}
    return SimulatedStudy(table, arguments, average_effect, patients, compute_effects(patients))


def simulate_censored_study(seed: int, row_count: int) -> SimulatedStudy:
    """Simulate the same risks by `HORIZON`, with censoring, sampled by the observed status."""
    rng = np.random.default_rng(seed)
    table = draw_cohort(rng, POPULATION_MULTIPLE * row_count)
    rates = -np.log1p(-compute_risks(table, table["arm"].to_numpy())) / HORIZON
    event_times = rng.exponential(1 / rates)
    censoring_times = rng.exponential(4 * np.exp(-0.3 * table["severity"])).clip(max=1.2 * HORIZON)
    table["years"] = np.minimum(event_times, censoring_times)
    table["died"] = (event_times <= censoring_times).astype(int)
    binary = simulate_study(seed, 1)
    arguments = {**binary.arguments, "time": "years", "event": 1, "horizon": HORIZON}
    return SimulatedStudy(
        sample_by_outcome(rng, table),
        arguments | {"measure": "risk"},
        binary.average_effect,
        binary.patients,
        binary.patient_effects,
    )


def measure_standardisation(seed: int, row_count: int, estimator: str) -> dict[str, float]:
    """Compare a standardised effect, and the study's own, with the caseload's true effect."""
    rng, intercept = np.random.default_rng(seed), -1.5
    model = fit(Study(draw_cohort(rng, row_count, intercept), **ARGUMENTS), estimator)
    caseload, population = (
        0.8 * draw_patients(rng, count) + CASELOAD_SHIFT for count in (CASELOAD_SIZE, TRUTH_SIZE)
    )
    truth = compute_effects(population, intercept).mean()
    effect, study_effect = (
        version.averages.estimate_effect(1, model.targets.main)
        for version in (model.standardise(caseload), model)
    )
    return {
        "error": effect.estimate - truth,
        "standard_error": (effect.high - effect.low) / (2 * Z_95),
        "coverage": effect.low <= truth <= effect.high,
        "unstandardised_coverage": study_effect.low <= truth <= study_effect.high,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--estimator", default="linear")
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=2000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.studies)
    results = pd.DataFrame(
        [measure_standardisation(seed, options.rows, options.estimator) for seed in seeds]
    )
    print(results.astype(float).agg(["mean", "std"]))


if __name__ == "__main__":
    main()
