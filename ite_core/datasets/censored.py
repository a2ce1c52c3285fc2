"""A simulated cohort with censoring, a competing event, an accrued cost and known true means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core._util.arrays import Floats
from ite_core.study.study import Study

HORIZON = 3.0  # years
_DRUG_PRICE, _ANNUAL_COST = 2000.0, 1500.0


@dataclass(frozen=True)
class CensoredCohort:
    """Hazards are constant in time. Hazards and true means are shaped (patients, arms)."""

    table: pd.DataFrame
    relapse_hazard: Floats
    death_hazard: Floats

    def make_study(self, **overrides: Any) -> Study:
        roles: dict[str, Any] = {
            "treatment": "arm",
            "comparator": "Usual care",
            "outcome": "status",
            "event": "relapse",
            "competing": ["death"] if self.death_hazard.any() else None,
            "time": "years",
            "time_unit": "years",
            "horizon": HORIZON,
            "fatal": True,  # both causes are terminal here: no cost accrues after either
            "better": "lower",
            "covariates": ["age", "stage", "marker", "sex"],
        }
        return Study(self.table, **roles | overrides)

    def compute_risk(self, time: float = HORIZON) -> Floats:
        """Return the true cumulative incidence of relapse at `time`."""
        return self.relapse_hazard * self._compute_restricted_mean(time)

    def compute_event_free_years(self) -> Floats:
        """Return the horizon minus the area under the true cumulative incidence."""
        relapse_proportion = self.relapse_hazard / (self.relapse_hazard + self.death_hazard)
        return HORIZON - relapse_proportion * (HORIZON - self._compute_restricted_mean(HORIZON))

    def compute_cost(self) -> Floats:
        return np.array([0, _DRUG_PRICE]) + _ANNUAL_COST * self._compute_restricted_mean(HORIZON)

    def _compute_restricted_mean(self, time: float) -> Floats:
        total_hazard = self.relapse_hazard + self.death_hazard
        return -np.expm1(-total_hazard * time) / total_hazard


def simulate_censored(
    patient_count: int, seed: int = 0, censoring: float = 0.3, competing: float = 0.08
) -> CensoredCohort:
    """Simulate a confounded cohort in which the drug's effect increases with `marker`.

    A worse prognosis raises the propensity, and raises the censoring hazard on the drug but lowers
    it on usual care. The default hazards censor half of the patients before the horizon.
    """
    rng = np.random.default_rng(seed)
    age, stage, marker = rng.normal(size=(3, patient_count))
    prognosis = 0.4 * age + 0.6 * stage
    is_treated = rng.random(patient_count) < expit(0.6 * prognosis)
    relapse = 0.2 * np.exp(prognosis[:, None] + np.outer(-0.5 - 0.3 * marker, [0, 1]))
    death = competing * np.exp(0.5 * age[:, None] + np.array([0, 0.2]))
    censoring_hazard = censoring * np.exp(
        np.where(is_treated, 0.4 + 0.6 * prognosis, -0.4 * prognosis)
    )
    received = np.arange(patient_count), is_treated.astype(int)
    hazards = np.stack([relapse[received], death[received], censoring_hazard]).clip(1e-12)
    times = np.vstack([rng.exponential(1 / hazards), np.full(patient_count, 2 * HORIZON)])
    years = times.min(axis=0)
    accrued_cost = _ANNUAL_COST * years.clip(max=HORIZON) * rng.gamma(16, 1 / 16, patient_count)
    table = pd.DataFrame(
        {
            "age": (62 + 9 * age).round(2),
            "stage": stage.round(3),
            "marker": marker.round(3),
            "sex": rng.choice(["F", "M"], patient_count),
            "arm": np.where(is_treated, "Drug", "Usual care"),
            "years": years,
            "status": np.array(["relapse", "death", "censored", "censored"])[times.argmin(axis=0)],
            "cost": (_DRUG_PRICE * is_treated + accrued_cost).round(2),
        }
    )
    return CensoredCohort(table, relapse, death)
