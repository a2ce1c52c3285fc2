import numpy as np
from cohorts import make_cohort
from scipy.special import expit

from ite_core import fit


def test_constant_effect_has_low_false_positive_rate():
    models = [fit(make_cohort(400, seed=seed).study(), "linear") for seed in range(60)]
    assert sum(model.summary()["personalised"]["outcome"] for model in models) <= 5


def test_heterogeneous_effect_is_detected():
    models = [fit(make_cohort(1200, spread=1, seed=seed).study(), "linear") for seed in range(8)]
    assert all(model.summary()["personalised"]["outcome"] for model in models)


def test_heterogeneity_is_detected_when_treated_risk_is_constant():
    simulation = make_cohort(1500, confounding=0)
    age, treated = (simulation.table.age - 60) / 10, simulation.table.arm == "Drug"
    risk = np.where(treated, 0.4, expit(1.5 * age - 0.5))
    simulation.table["score"] = np.random.default_rng(3).binomial(1, risk)
    assert fit(simulation.study(better="lower"), "linear").summary()["personalised"]["outcome"]


def test_intervals_cover_undetected_heterogeneity():
    coverages = []
    for seed in range(30):
        simulation = make_cohort(300, spread=0.35, seed=seed, average=0.4)
        predictions = (
            fit(simulation.study(), "linear")
            .predict(simulation.table)
            .assign(truth=simulation.effect)
        )
        predictions = predictions.dropna()
        coverages.append(
            predictions.truth.between(
                predictions.outcome_effect_low, predictions.outcome_effect_high
            ).mean()
        )
    assert np.mean(coverages) >= 0.9


def test_effect_proportional_to_baseline_is_attributed_to_risk():
    simulation = make_cohort(3000, confounding=0)
    baseline = (simulation.table.age - 60) / 10 + simulation.table.stage.str.len() / 2
    simulation.table["score"] += (simulation.table.arm == "Drug") * 0.4 * baseline
    summary = fit(simulation.study(), "linear").summary()
    assert summary["personalised"]["outcome"]
    assert summary["validation"]["outcome"]["differs"] == "through baseline risk"
    assert summary["validation"]["outcome"]["patients"] == 3000


def test_fixed_price_on_skewed_cost_is_not_heterogeneous():
    simulation = make_cohort(4000, confounding=0)
    costs = np.random.default_rng(1).gamma(2, 500, 4000) * np.exp((simulation.table.age - 60) / 15)
    simulation.table["cost"] = costs + 1000 * (simulation.table.arm == "Drug")
    assert not fit(simulation.study(cost="cost"), "linear").summary()["personalised"]["cost"]
