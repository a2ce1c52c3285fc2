"""Small cohorts with known effects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core import Study


@dataclass
class SyntheticCohort:
    table: pd.DataFrame
    effect: np.ndarray  # true effect of Drug on the outcome; on cost it is 500 + 100 * effect

    def study(self, **overrides):
        roles = {
            "treatment": "arm",
            "comparator": "Usual care",
            "outcome": "score",
            "better": "higher",
            "covariates": ["age", "pressure", "sex", "stage"],
        }
        return Study(self.table, **roles | overrides)


def make_cohort(patient_count, spread=0.0, seed=0, confounding=0.8, average=1.0):
    """Simulate a cohort confounded by age, with effect `average + spread * z(pressure)`."""
    rng = np.random.default_rng(seed)
    age, pressure, noise, cost_noise = rng.normal(size=(4, patient_count))
    stage = rng.integers(3, size=patient_count)
    is_treated = rng.random(patient_count) < expit(confounding * age)
    effect = average + spread * pressure
    score = age + stage / 2 + effect * is_treated + noise
    table = pd.DataFrame(
        {
            "id": [f"patient-{row:05}" for row in range(patient_count)],
            "age": (60 + 10 * age).round(3),
            "pressure": (130 + 15 * pressure).round(3),
            "sex": rng.choice(["F", "M"], patient_count),
            "stage": np.array(["I", "II", "III"])[stage],
            "arm": np.where(is_treated, "Drug", "Usual care"),
            "score": score,
            "cost": 2000 + 500 * is_treated + 100 * score + 30 * cost_noise,
        }
    )
    return SyntheticCohort(table, effect)


def replace_blueprint(model, **fields):
    """Return a copy of `model` with the given blueprint fields, such as `arms`, replaced."""
    return replace(model, blueprint=replace(model.blueprint, **fields))
