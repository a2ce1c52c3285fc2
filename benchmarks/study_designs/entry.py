"""A registry in which entry depends on the arm and on covariates, and only survivors enter."""

import numpy as np
import pandas as pd

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core._util.arrays import Floats

HORIZON = 1000.0
_SHAPE = 0.8  # of the Weibull hazards, which fall with time
_COMPETING_HAZARD = 0.25  # cumulative, at the horizon
_PATIENT_COUNT = 200


def _draw_covariates(rng: np.random.Generator, count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "age": rng.normal(65, 10, count).round(),
            "severe": rng.integers(0, 2, count),
            "marker": rng.normal(0, 1, count).round(2),
        }
    )


def _compute_hazard(patients: pd.DataFrame, treated: Floats | float) -> Floats:
    """Return the event's cumulative hazard at the horizon."""
    age, severe = (patients["age"].to_numpy() - 65) / 10, patients["severe"].to_numpy()
    return 0.5 * np.exp(0.4 * age + 0.6 * severe - treated * (0.2 + 0.4 * severe))


def _compute_effects(patients: pd.DataFrame, competing_hazard: float, measure: str) -> Floats:
    hazard = np.array([_compute_hazard(patients, treated) for treated in (0, 1)])[..., None]
    times = np.ones(1) if measure == "risk" else (np.arange(100) + 0.5) / 100
    total = hazard + competing_hazard
    incidence = (hazard / total * -np.expm1(-total * times**_SHAPE)).mean(axis=2)
    return (incidence[1] - incidence[0]) * (1 if measure == "risk" else -HORIZON)


def simulate_study(
    seed: int, row_count: int, competing_hazard: float = 0.0, measure: str = "risk"
) -> SimulatedStudy:
    """Simulate entrants. The average effect is over their covariates, counted from time 0."""
    rng, count = np.random.default_rng(seed), 3 * row_count
    table = _draw_covariates(rng, count)
    age, severe = (table["age"].to_numpy() - 65) / 10, table["severe"].to_numpy()
    treated = 1 * (rng.logistic(size=count) < 0.4 * age + 0.5 * severe - 0.2)
    hazard = _compute_hazard(table, treated)
    total = hazard + competing_hazard
    event_time = HORIZON * (rng.exponential(size=count) / total) ** (1 / _SHAPE)
    cause = np.where(rng.random(count) < hazard / total, 1, 2)
    is_late = rng.logistic(size=count) < 1.5 * treated + 0.4 * age + 0.5 * severe - 1
    entry = is_late * rng.uniform(0, 500 + 400 * treated + 200 * severe)
    censoring_time = entry + rng.uniform(200, 2500, count)
    table = table.assign(
        arm=treated,
        joined=entry,
        days=np.minimum(event_time, censoring_time),
        status=cause * (event_time <= censoring_time),
    )[event_time > entry].head(row_count)
    arguments = {
        "treatment": "arm",
        "comparator": 0,
        "outcome": "status",
        "event": 1,
        "competing": [2] if competing_hazard else None,
        "time": "days",
        "horizon": HORIZON,
        "measure": measure,
        "better": "lower" if measure == "risk" else "higher",
        "covariates": ["age", "severe", "marker"],
        "entry": "joined",
    }
    patients = _draw_covariates(rng, _PATIENT_COUNT)
    return SimulatedStudy(
        table.reset_index(drop=True),
        arguments,
        float(_compute_effects(table, competing_hazard, measure).mean()),
        patients,
        _compute_effects(patients, competing_hazard, measure),
    )


def simulate_competing_study(seed: int, row_count: int) -> SimulatedStudy:
    """Simulate a restricted mean time, with a competing event that also prevents entry."""
    return simulate_study(seed, row_count, _COMPETING_HAZARD, "time")
