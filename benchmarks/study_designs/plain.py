"""A parallel-group trial: the reference for the other designs."""

import numpy as np
import pandas as pd

from benchmarks.study_designs.simulated_study import SimulatedStudy

NEW_PATIENT_COUNT = 200


def simulate_study(seed: int, row_count: int) -> SimulatedStudy:
    rng = np.random.default_rng(seed)
    table, patients = (
        pd.DataFrame(rng.normal(size=(count, 2)), columns=["severity", "frailty"])
        for count in (row_count, NEW_PATIENT_COUNT)
    )
    table["arm"] = rng.integers(0, 2, row_count)
    effects = 0.5 + 0.3 * table["severity"]
    table["score"] = table["frailty"] + table["arm"] * effects + rng.normal(size=row_count)
    arguments = {
        "treatment": "arm",
        "comparator": 0,
        "outcome": "score",
        "better": "higher",
        "covariates": ["severity", "frailty"],
        "randomised": True,
    }
    patient_effects = 0.5 + 0.3 * patients["severity"].to_numpy()
    return SimulatedStudy(table, arguments, 0.5, patients, patient_effects)
