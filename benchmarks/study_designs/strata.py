"""Stepped wedges of 12 wards, and a trial whose allocation changed, each with a time trend."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core._util.arrays import Floats, Integers

WARD_COUNT = 12
PATIENT_COUNT = 200  # new patients, whose effects are known
ARGUMENTS = {
    "treatment": "arm",
    "comparator": 0,
    "outcome": "outcome",
    "better": "higher",
    "covariates": ["severity", "frailty"],
    "randomised": True,
    "strata": ["period"],
}


def simulate_study(seed: int, row_count: int) -> SimulatedStudy:
    """Return a stepped wedge of four steps, with a continuous outcome."""
    return _simulate_continuous_wedge(seed, row_count, step_count=4)


def simulate_single_ward_steps(seed: int, row_count: int) -> SimulatedStudy:
    """Return a stepped wedge in which one ward switches in each period."""
    return _simulate_continuous_wedge(seed, row_count, step_count=WARD_COUNT)


def simulate_binary_wedge(seed: int, row_count: int) -> SimulatedStudy:
    """Return a stepped wedge of four steps, with a binary outcome and an odds ratio of 2."""
    rng = np.random.default_rng(seed)
    table = _draw_wedge(rng, row_count, step_count=4)

    def compute_risk(rows: pd.DataFrame, arm: Integers | int, ward_effects: Floats) -> Floats:
        log_odds = -1 + 0.25 * rows["period"] + 0.5 * rows["severity"] + np.log(2) * arm
        return np.asarray(expit(log_odds + ward_effects))

    def compute_effects(patients: pd.DataFrame) -> Floats:
        """Return each patient's risk difference, averaged over periods and wards."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        differences = [
            weight * (compute_risk(rows, 1, 0.25 * node) - compute_risk(rows, 0, 0.25 * node))
            for rows in (patients.assign(period=period) for period in range(5))
            for node, weight in zip(nodes, weights / weights.sum(), strict=True)
        ]
        return np.asarray(np.sum(differences, axis=0) / 5)

    ward_effects = rng.normal(0, 0.25, WARD_COUNT)[table["ward"]]
    table["outcome"] = rng.binomial(1, compute_risk(table, table["arm"].to_numpy(), ward_effects))
    patients = _draw_patients(rng, PATIENT_COUNT)
    average_effect = float(compute_effects(_draw_patients(rng, 5_000)).mean())
    arguments = ARGUMENTS | {"cluster": "ward"}
    return SimulatedStudy(table, arguments, average_effect, patients, compute_effects(patients))


def simulate_changed_allocation(seed: int, row_count: int) -> SimulatedStudy:
    """Return a trial that gave the treatment to 25%, 50% and then 80% of its patients."""
    rng = np.random.default_rng(seed)
    table = _draw_patients(rng, row_count).assign(period=rng.integers(3, size=row_count))
    table["arm"] = rng.binomial(1, np.array([0.25, 0.5, 0.8])[table["period"]])
    return _add_continuous_outcome(rng, table, 0.6 * table["period"].to_numpy(), {})


def _simulate_continuous_wedge(seed: int, row_count: int, step_count: int) -> SimulatedStudy:
    rng = np.random.default_rng(seed)
    table = _draw_wedge(rng, row_count, step_count)
    ward, period = table["ward"].to_numpy(), table["period"].to_numpy()
    # A ward's level has a permanent part, and a part that is drawn again in each period.
    levels = rng.normal(0, 0.25, (WARD_COUNT, 1)) + rng.normal(0, 0.1, (WARD_COUNT, step_count + 1))
    offsets = 1.2 * period / step_count + levels[ward, period]
    return _add_continuous_outcome(rng, table, offsets, {"cluster": "ward"})


def _draw_patients(rng: np.random.Generator, count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(count, 2)), columns=["severity", "frailty"])


def _draw_wedge(rng: np.random.Generator, row_count: int, step_count: int) -> pd.DataFrame:
    """Return wards of unequal sizes. None is treated in the first period, and all in the last."""
    sizes = rng.uniform(0.6, 1.4, WARD_COUNT)
    ward = rng.choice(WARD_COUNT, row_count, p=sizes / sizes.sum())
    period = rng.integers(step_count + 1, size=row_count)
    arm = 1 * (period > ward % step_count)
    return _draw_patients(rng, row_count).assign(ward=ward, period=period, arm=arm)


def _add_continuous_outcome(
    rng: np.random.Generator, table: pd.DataFrame, offsets: Floats, arguments: dict[str, str]
) -> SimulatedStudy:
    def compute_effects(rows: pd.DataFrame) -> Floats:
        return np.asarray(0.5 + 0.2 * rows["severity"])

    baseline = offsets + 0.5 * table["severity"] - 0.3 * table["frailty"]
    table["outcome"] = rng.normal(baseline + table["arm"] * compute_effects(table))
    patients = _draw_patients(rng, PATIENT_COUNT)
    return SimulatedStudy(table, ARGUMENTS | arguments, 0.5, patients, compute_effects(patients))
