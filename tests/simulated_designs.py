"""Simulated studies with sites, clusters or missing targets, and known average effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core import Outcome, Study


@dataclass
class SimulatedDesign:
    table: pd.DataFrame
    roles: dict
    truth: float
    target: str = "outcome"

    def study(self, **overrides):
        return Study(self.table, treatment="arm", comparator=0, **self.roles | overrides)

    def get_average_effect(self, model):
        effects = model.summary()["average_effects"]
        return next(effect for effect in effects if effect["target"] == self.target)


def simulate_hospitals(
    seed, sites=30, patients=1500, numbered=False, binary=False, name="hospital", **roles
):
    """Simulate a null effect confounded by site quality, which raises treatment, score and age."""
    rng = np.random.default_rng(seed)
    site = rng.integers(sites, size=patients)
    quality = rng.normal(size=sites)[site]
    age = rng.normal(size=patients) + 0.3 * quality
    treatment_logit = quality + (0 if roles.get("randomised") else 0.4 * age)
    score = 50 + 5 * quality - 2 * age + rng.normal(0, 5, patients)
    table = pd.DataFrame(
        {
            "arm": 1 * (rng.random(patients) < expit(treatment_logit)),
            "score": score > 55 if binary else score,
            "age": 65 + 10 * age,
            name: site + 101 if numbered else [f"H{number}" for number in site],
        }
    )
    default_roles = {"outcome": "score", "better": "higher", "covariates": ["age", name]}
    return SimulatedDesign(table, default_roles | roles, 0.0)


def simulate_cluster_trial(seed, sites=20, size=60, **roles):
    """Simulate a cluster-randomised trial with practice-level covariates."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), size)
    arm = (rng.permutation(sites) % 2)[site]
    list_size, deprivation, quality = rng.normal(size=(3, sites))[:, site]
    baseline_pressure = rng.normal(150, 12, len(site))
    noise = 2 * quality + rng.normal(0, 10, len(site))
    table = pd.DataFrame(
        {
            "practice": site,
            "arm": arm,
            "pressure": 70 + baseline_pressure / 2 + deprivation - 5 * arm + noise,
            "before": baseline_pressure,
            "list size": 8000 + 2000 * list_size,
            "deprivation": deprivation,
            "area": rng.choice(["North", "South", "East", "West"], sites)[site],
        }
    )
    default_roles = {
        "outcome": "pressure",
        "better": "lower",
        "covariates": ["before", "list size", "deprivation", "area"],
        "cluster": "practice",
        "randomised": True,
    }
    return SimulatedDesign(table, default_roles | roles, -5.0)


def simulate_missing_costs(seed, withdrawn=0.04, untraced=0.0, bleeds=False, patients=2000):
    """Simulate a trial in which cost is missing for most patients who died.

    A proportion `withdrawn` lack every target, and a proportion `untraced` lack only the outcome.
    With `bleeds`, a second outcome is often missing after death, and a bleed makes cost likelier
    to be missing.
    """
    rng = np.random.default_rng(seed)
    arm, age = rng.integers(2, size=patients), rng.normal(size=patients)

    def draw(probability):
        return rng.random(patients) < probability

    died, bled = draw(np.where(arm, 0.15, 0.35)), draw(bleeds * np.where(arm, 0.3, 0.1))
    cost = 5000 + 2000 * arm + 20_000 * died + 8000 * bled + rng.normal(500 * age, 2000)
    has_withdrawn = draw(withdrawn * 2 * expit(age))
    table = pd.DataFrame(
        {
            "arm": arm,
            "age": age,
            "died": np.where(has_withdrawn | draw(untraced), np.nan, died),
            "bled": np.where(has_withdrawn | draw(np.where(died, 0.3, 0.05)), np.nan, bled),
            "whole bill": cost,
            "cost": np.where(
                has_withdrawn | draw(expit(-3 + 3.8 * died + 1.5 * bled)), np.nan, cost
            ),
        }
    )
    roles = {"outcome": "died", "better": "lower", "cost": "cost", "covariates": ["age"]}
    roles |= {"randomised": True, "others": [Outcome("bled", better="lower")] * bleeds}
    return SimulatedDesign(table, roles, -2000.0 + 1600 * bleeds, "cost")
