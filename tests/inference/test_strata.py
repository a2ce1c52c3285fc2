"""Declared strata remove a time trend, in a stepped wedge and under a changed allocation."""

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit, load
from ite_core.study.checks.refusals.errors import RefusalError
from ite_core.study.design.balance import BalanceTest

WEDGE = {"cluster": "ward", "strata": ["period"]}


def build_study(table, **arguments):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    return Study(table, **roles | {"covariates": ["age"], "randomised": True} | arguments)


def estimate_effect(model):
    return model.summary()["average_effects"][0]


def simulate_wedge(ward_sd=0.3):
    """The effect is 1, and each period adds 1."""
    rng = np.random.default_rng(0)
    ward, period = np.repeat(np.arange(12), 100), np.tile(np.repeat(np.arange(5), 20), 12)
    arm = 1 * (period > ward % 4)
    score = rng.normal(arm + period + rng.normal(0, ward_sd, 12)[ward])
    age = rng.integers(40, 90, len(ward))
    return pd.DataFrame({"ward": ward, "period": period, "age": age, "arm": arm, "score": score})


def simulate_changed_allocation(row_count=1200):
    """The treatment has no effect, and each period adds 1."""
    rng = np.random.default_rng(0)
    period = rng.integers(3, size=row_count)
    arm = rng.binomial(1, np.array([0.2, 0.5, 0.8])[period])
    age = rng.integers(40, 90, row_count)
    return pd.DataFrame({"period": period, "age": age, "arm": arm, "score": rng.normal(period)})


def test_stepped_wedge_answers_a_patient_without_a_period(tmp_path):
    table = simulate_wedge()
    model = fit(build_study(table, **WEDGE), "linear")
    effect = estimate_effect(model)
    assert 0.5 < effect["low"] < 1 < effect["high"] < 1.5
    assert "within each period" in model.evidence.averages.population
    model.save(tmp_path / "wedge.ite")
    patient = load(tmp_path / "wedge.ite").predict(pd.DataFrame({"age": [60]})).iloc[0]
    assert 0 < patient.outcome_effect_low < 1 < patient.outcome_effect_high


@pytest.mark.parametrize("covariates", [["age"], ["age", "period", "ward"]], ids=str)
def test_baseline_period_removes_large_ward_effects(covariates):
    study = build_study(simulate_wedge(ward_sd=2), covariates=covariates, **WEDGE)
    effect = estimate_effect(fit(study, "constant"))
    assert 0 < effect["low"] < 1 < effect["high"] < 2


def test_changed_allocation_matches_the_stratified_difference():
    table = simulate_changed_allocation()
    means = table.pivot_table("score", "period", "arm")
    expected = np.average(means[1] - means[0], weights=table.groupby("period").size())
    model = fit(build_study(table, strata=["period"]), "constant")
    assert estimate_effect(model)["estimate"] == pytest.approx(expected, abs=0.02)
    for cohort in (table, table.query("period == 1").drop(columns="period")):
        effect = model.validate(cohort)["average_effects"][0]
        assert effect["low"] < 0 < effect["high"]


def test_censoring_that_differs_by_period_does_not_confound():
    table, rng = simulate_changed_allocation(2400), np.random.default_rng(1)
    event_time = rng.exponential(np.array([0.5, 1.5, 6])[table.period])
    censoring_time = rng.exponential(np.array([1, 4, 20])[table.period]).clip(max=3)
    table = table.assign(
        died=1 * (event_time < censoring_time), years=np.minimum(event_time, censoring_time)
    )
    outcome = {"outcome": "died", "better": "lower", "time": "years", "event": 1, "horizon": 1}
    model = fit(build_study(table, strata=["period"], **outcome), "constant")
    effect = estimate_effect(model)
    assert -0.1 < effect["low"] < 0 < effect["high"] < 0.1
    assert model.curves(pd.DataFrame({"age": [60]})).event_free.between(0, 1).all()
    is_cut = (table.period == 2) & (table.years > 0.8)
    table.loc[is_cut, ["died", "years"]] = 0, 0.8
    with pytest.raises(InputError, match=r"'period'.*no one was followed"):
        build_study(table, strata=["period"], **outcome)


@pytest.mark.parametrize(
    ("simulate", "expected"),
    [
        (simulate_wedge, {"cluster": "ward", "strata": ("period",)}),
        (simulate_changed_allocation, {"strata": ("period",)}),
    ],
)
def test_refusal_carries_the_arguments_that_resolve_it(simulate, expected):
    with pytest.raises(RefusalError, match=r"strata=\['period'\]") as raised:
        build_study(simulate())
    assert raised.value.remedy == expected
    assert build_study(simulate(), **raised.value.remedy).blueprint.design.sites == ("period",)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"randomised": False}, "order was randomised"),
        ({}, {"strata": ["ward", "period"]}, "had the same arm"),
        ({}, {"cluster": None}, "cluster='ward'"),
        ({"arm": lambda table: (table.ward + table.period) % 2}, {"cluster": None}, "whole groups"),
        ({}, {"cluster": "period", "strata": ["ward"]}, "the sites are the cluster"),
        ({"arm": lambda table: 1 * (table.period > 2)}, {}, "had the same arm"),
        ({"arm": lambda table: table.arm * (1 + (table.period > 2))}, {}, "lack an arm"),
        ({"period": lambda table: table.period.mask(table.index < 3)}, {}, "blank for 3"),
    ],
)
def test_strata_without_a_valid_comparison_are_refused(changes, arguments, message):
    with pytest.raises(InputError, match=message):
        build_study(simulate_wedge().assign(**changes), **WEDGE | arguments)


def test_digest_covers_the_strata():
    table = simulate_changed_allocation()
    merged = table.assign(period=table.period.mask(table.index == 0, 9))
    assert len({build_study(rows, strata=["period"]).digest for rows in (table, merged)}) == 2


def test_balance_test_permutes_whole_wards():
    rng = np.random.default_rng(0)
    arm = 1 * (np.arange(5) > np.arange(40)[:, None] % 4)
    values = rng.normal(size=(40, 1)) + rng.normal(0.4 * arm, 0.3)
    ranks = pd.Series(values.ravel()).rank().to_numpy()
    sums = np.array([rng.permutation(arm).ravel() @ ranks for _ in range(4000)])
    expected = np.mean(np.abs(sums - sums.mean()) >= abs(arm.ravel() @ ranks - sums.mean()))
    wards, periods = np.indices(arm.shape).reshape(2, -1)
    test = BalanceTest(arm.ravel(), np.arange(200), periods, values.reshape(-1, 1), wards)
    assert test.compute_p_value(values.ravel(), False) == pytest.approx(expected, abs=0.02)
