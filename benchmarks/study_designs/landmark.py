"""A registry in which treatment starts late, and is confounded by age and severity.

Hazards are constant, and change when treatment starts. The estimand is the risk of death by the
horizon among those alive at the landmark: treated by then, against untreated then and starting
later at their usual rate.
"""

import numpy as np
import pandas as pd

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core._util.arrays import Floats

LANDMARK, HORIZON = 60, 365
_REFERENCE_ROW_COUNT = 100_000
_NEW_PATIENT_COUNT = 200


def simulate_study(seed: int, row_count: int) -> SimulatedStudy:
    rng = np.random.default_rng(seed)
    table = _simulate_registry(rng, row_count)
    reference = _simulate_registry(rng, _REFERENCE_ROW_COUNT)
    at_risk = reference.loc[reference["days"] > LANDMARK, ["age", "severity", "male"]]
    effects = _compute_effects(at_risk)
    arguments = {
        "treatment": "operated",
        "comparator": 0,
        "outcome": "died",
        "event": 1,
        "better": "lower",
        "time": "days",
        "time_unit": "days",
        "horizon": HORIZON,
        "covariates": list(at_risk),
        "treatment_time": "wait",
        "landmark": LANDMARK,
    }
    patients, patient_effects = at_risk[:_NEW_PATIENT_COUNT], effects[:_NEW_PATIENT_COUNT]
    return SimulatedStudy(table, arguments, float(effects.mean()), patients, patient_effects)


def _compute_rates(patients: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    """Return the daily rates of death if untreated, of death if treated, and of treatment."""
    age, severity = (patients["age"].to_numpy() - 60) / 10, patients["severity"].to_numpy()
    untreated = np.exp(0.3 * age + 0.4 * severity) / 500
    treated = untreated * np.exp(-0.5 - 0.15 * severity)
    return untreated, treated, np.exp(-0.2 * age + 0.3 * severity) / 150


def _simulate_registry(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, row_count).round(),
            "severity": rng.normal(size=row_count).round(2),
            "male": rng.integers(0, 2, row_count),
        }
    )
    untreated, treated, start_rate = _compute_rates(table)
    wait, death = rng.exponential(1 / start_rate), rng.exponential(1 / untreated)
    death = np.where(wait < death, wait + rng.exponential(1 / treated), death)
    time = np.minimum(death, rng.uniform(30, 1500, row_count))
    return table.assign(
        operated=(wait < time).astype(int),
        wait=np.where(wait < time, wait, np.nan),
        days=time,
        died=(death == time).astype(int),
    )


def _compute_effects(patients: pd.DataFrame) -> Floats:
    """Return each patient's risk difference, from the illness-death model's closed form."""
    untreated, treated, start_rate = _compute_rates(patients)
    duration, exit_rate = HORIZON - LANDMARK, untreated + start_rate
    treated_survival, waiting = np.exp(-treated * duration), np.exp(-exit_rate * duration)
    treated_later = start_rate * (treated_survival - waiting) / (exit_rate - treated)
    return waiting + treated_later - treated_survival
