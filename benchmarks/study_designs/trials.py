"""Eight trials whose sizes, allocation, case mix, baselines and effects differ.

Each new patient comes from a new setting. Age modifies the effect within trials, and latitude,
which differs only between trials, does not.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core._util.arrays import Floats, Integers

TRIAL_COUNT = 8
_NEW_PATIENT_COUNT, _POPULATION_SIZE = 300, 200_000


def simulate_study(seed: int, row_count: int) -> SimulatedStudy:
    """Simulate a continuous outcome, whose effect has a standard deviation of 0.3 by trial."""
    return _simulate_trials(seed, row_count, is_binary=False)


def simulate_binary_study(seed: int, row_count: int) -> SimulatedStudy:
    """Simulate an event, with the same linear predictor on the logit scale."""
    return _simulate_trials(seed, row_count, is_binary=True)


def _simulate_trials(seed: int, row_count: int, is_binary: bool) -> SimulatedStudy:
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(1, 4, TRIAL_COUNT)
    trials = rng.choice(TRIAL_COUNT, row_count, p=sizes / sizes.sum())
    table, means = _draw_patients(rng, trials, is_binary)
    arm = rng.binomial(1, rng.choice([1 / 2, 2 / 3], TRIAL_COUNT)[trials])
    mean = means[np.arange(row_count), arm]
    outcome = rng.binomial(1, mean) if is_binary else rng.normal(mean)
    patients, patient_means = _draw_patients(rng, np.arange(_NEW_PATIENT_COUNT), is_binary)
    _, population_means = _draw_patients(rng, np.arange(_POPULATION_SIZE), is_binary)
    arguments = {
        "treatment": "arm",
        "comparator": 0,
        "outcome": "outcome",
        "better": "lower",
        "covariates": list(table),
        "randomised": True,
        "trial": "source",
    }
    return SimulatedStudy(
        table.assign(source=[f"T{index + 1}" for index in trials], arm=arm, outcome=outcome),
        arguments,
        float(np.diff(population_means).mean()),
        patients,
        np.diff(patient_means)[:, 0],
    )


def _draw_patients(
    rng: np.random.Generator, settings: Integers, is_binary: bool
) -> tuple[pd.DataFrame, Floats]:
    """Return the covariates of patients in `settings`, and their mean outcome on each arm."""
    case_mix, level, deviation, latitude = rng.normal(size=(4, settings.max() + 1))[:, settings]
    age, severity = rng.normal(size=(2, len(settings)))
    age += 0.5 * case_mix
    baseline = -0.7 + 0.4 * level + 0.4 * age + 0.6 * severity
    linear = np.column_stack([baseline, baseline - 0.5 + 0.2 * age + 0.3 * deviation])
    covariates = {"age": 60 + 8 * age, "severity": severity, "latitude": 35 + 8 * latitude}
    return pd.DataFrame(covariates), expit(linear) if is_binary else linear
