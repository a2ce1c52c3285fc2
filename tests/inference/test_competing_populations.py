"""Cumulative incidence in a weighted or tilted population, against its closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ite_core import Study, fit

HORIZON, COMPETING_RATE = 2.0, 0.2


def compute_rate(severity, arm):
    return 0.2 * np.exp(0.5 * severity - arm * (0.5 + 0.5 * severity))


def compute_incidence(severity, arm):
    rate = compute_rate(severity, arm)
    return rate / (rate + COMPETING_RATE) * -np.expm1(-(rate + COMPETING_RATE) * HORIZON)


@pytest.mark.parametrize("population", ["treated", "overlap", "weighted"])
def test_competing_risk_difference_covers_the_populations_effect(population):
    rng, row_count = np.random.default_rng(0), 8000
    severity = rng.normal(size=row_count)
    propensity = expit(severity - 0.7)
    arm = rng.binomial(1, propensity)
    rates = [
        np.full(row_count, 0.1),
        compute_rate(severity, arm),
        np.full(row_count, COMPETING_RATE),
    ]
    times = rng.exponential(1 / np.array(rates))
    table = pd.DataFrame({"severity": severity, "arm": arm, "years": times.min(axis=0)})
    table["status"] = np.array(["censored", "relapse", "died"])[times.argmin(axis=0)]
    weights = {
        "treated": propensity,
        "overlap": propensity * (1 - propensity),
        "weighted": np.where(severity > 0, 4.0, 1.0),
    }[population]
    design = {"sample_weight": "weight"} if population == "weighted" else {"population": population}
    study = Study(
        table.assign(weight=weights),
        treatment="arm",
        comparator=0,
        outcome="status",
        event="relapse",
        competing="died",
        time="years",
        horizon=HORIZON,
        better="lower",
        covariates=["severity"],
        **design,
    )
    effect = fit(study, "linear").summary()["average_effects"][0]
    effects = compute_incidence(severity, 1) - compute_incidence(severity, 0)
    assert effect["low"] < np.average(effects, weights=weights) < effect["high"]
    if population != "overlap":  # whose effect is too near the unweighted one to exclude it
        assert effect["high"] < effects.mean()
