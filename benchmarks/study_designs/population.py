"""A strongly confounded cohort, whose effect grows with the propensity."""

import numpy as np
import pandas as pd
from scipy.special import expit, roots_hermitenorm

from benchmarks.study_designs.simulated_study import SimulatedStudy
from ite_core._util.arrays import Floats

NEW_PATIENT_COUNT = 200
COVARIATES = ["severity", "frailty", "age"]


def compute_propensity(risk: Floats) -> Floats:
    return expit(1.5 * risk - 1.5)


def compute_effect(risk: Floats) -> Floats:
    return 0.5 + 0.5 * risk


def simulate_study(seed: int, row_count: int, population: str = "treated") -> SimulatedStudy:
    rng = np.random.default_rng(seed)
    table, patients = (
        pd.DataFrame(rng.normal(size=(count, len(COVARIATES))), columns=COVARIATES)
        for count in (row_count, NEW_PATIENT_COUNT)
    )
    risk, patient_risk = (frame.to_numpy() @ [0.8, 0.6, 0] for frame in (table, patients))
    table["arm"] = rng.binomial(1, compute_propensity(risk))
    baseline = 0.5 * table["age"] - 1.5 * risk + 0.2 * table["severity"] ** 2
    table["score"] = baseline + table["arm"] * compute_effect(risk) + rng.normal(size=row_count)
    arguments = {
        "treatment": "arm",
        "comparator": 0,
        "outcome": "score",
        "better": "higher",
        "covariates": COVARIATES,
        "population": population,
    }
    nodes, weights = roots_hermitenorm(80)  # `risk` is standard normal
    propensity = compute_propensity(nodes)
    tilt = {"treated": propensity, "overlap": propensity * (1 - propensity)}[population]
    average_effect = float(np.average(compute_effect(nodes), weights=weights * tilt))
    return SimulatedStudy(table, arguments, average_effect, patients, compute_effect(patient_risk))


def simulate_overlap_study(seed: int, row_count: int) -> SimulatedStudy:
    return simulate_study(seed, row_count, "overlap")
