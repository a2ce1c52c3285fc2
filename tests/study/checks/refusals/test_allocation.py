"""Tables that contradict their declared allocation are refused, and valid trials are not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated_designs import simulate_cluster_trial, simulate_hospitals

from ite_core import InputError, Study, fit
from ite_core.study.checks.refusals.design_checks import check_design
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.design.balance import BalanceTest


def build_study(table, covariates=("age",), **arguments):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "died", "better": "lower"}
    return Study(table, covariates=covariates, **roles | {"randomised": True} | arguments)


def simulate_trial(probabilities, period, seed=0):
    """Risk falls with `period`, and the treatment has no effect."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(40, 90, len(period)),
            "period": period,
            "arm": rng.binomial(1, probabilities),
            "died": rng.binomial(1, expit(0.3 - 0.8 * period)),
        }
    )


def simulate_stepped_wedge():
    ward, period = np.repeat(np.arange(12), 100), np.tile(np.repeat(np.arange(5), 20), 12)
    table = simulate_trial(1 * (period > ward % 4), period)
    return table.rename(columns={"period": "v2"}).assign(v1=[f"W{index}" for index in ward])


def simulate_changed_allocation():
    period = np.repeat([0, 1, 2], 600)
    return simulate_trial(np.array([0.25, 0.5, 0.8])[period], period)


def convert_to_dates(period):
    days = 90 * period + np.random.default_rng(0).integers(90, size=len(period))
    return (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).dt.strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    "arguments",
    [
        {"cluster": "v1", "covariates": ["age", "v2"]},
        {"cluster": "v1", "covariates": ["age", "v2"], "vouched": ["v2"]},
        {"cluster": "v1"},
        {"cluster": "v1", "randomised": False},
        {},
    ],
    ids=str,
)
def test_stepped_wedge_is_refused_without_strata(arguments):
    with pytest.raises(InputError, match=r"groups in 'v1'.*value of 'v2'.*stepped wedge"):
        build_study(simulate_stepped_wedge(), **arguments)


@pytest.mark.parametrize(
    "encode",
    [convert_to_dates, lambda period: np.array(["Nov", "Dec", "Jan", "Feb", "Mar"])[period]],
)
def test_stepped_wedge_is_refused_by_dates_or_unordered_labels(encode):
    table = simulate_stepped_wedge()
    with pytest.raises(InputError, match="stepped wedge"):
        build_study(table.assign(v2=encode(table.v2)), cluster="v1")


def test_single_period_of_stepped_wedge_is_accepted():
    assert len(build_study(simulate_stepped_wedge().query("v2 == 2"), cluster="v1")) == 240


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"vouched": ["period"]},
        {"covariates": ["age", "period"]},
        {"covariates": ["age", "period"], "vouched": ["period"]},
        {"covariates": ["age", "period"], "vouched": ["period"], "allocation": 0.5},
    ],
    ids=str,
)
def test_changed_allocation_is_refused(arguments):
    with pytest.raises(InputError, match="'period'"):
        build_study(simulate_changed_allocation(), **arguments)


def test_changed_allocation_is_refused_by_an_unnamed_date():
    table = simulate_changed_allocation()
    table["v1"] = convert_to_dates(table.pop("period"))
    with pytest.raises(InputError, match="shares change with 'v1'"):
        build_study(table)


def test_declared_period_removes_the_bias_even_as_a_covariate():
    table = simulate_changed_allocation()
    assert table.groupby("arm").died.mean().diff()[1] < -0.08
    study = build_study(table, ["age", "period"], strata=["period"])
    effect = fit(study, "constant").summary()["average_effects"][0]
    assert study.blueprint.design.sites == ("period",)
    assert -0.1 < effect["low"] < 0 < effect["high"] < 0.1


def test_mediator_is_refused_only_as_a_covariate_of_a_trial():
    table = simulate_trial(np.full(900, 0.5), np.zeros(900, dtype=int))
    table["v1"] = np.random.default_rng(1).binomial(1, np.where(table.arm, 0.38, 0.57))
    with pytest.raises(DesignError, match="'v1' differs between the arms") as raised:
        build_study(table, ["age", "v1"])
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert list(build_study(table).schema.names) == ["age"]
    assert "v1" in build_study(table, ["age", "v1"], randomised=False).schema.names


def test_small_imbalance_is_refused_only_if_it_moves_the_effect():
    table = simulate_trial(np.full(20_000, 0.5), np.zeros(20_000, dtype=int))
    rng = np.random.default_rng(1)
    table["v1"] = rng.binomial(1, np.where(table.arm, 0.46, 0.5))
    assert "v1" in build_study(table, ["age", "v1"]).schema.names
    with pytest.raises(DesignError, match="'v1'"):
        build_study(table.assign(died=rng.binomial(1, 0.1 + 0.5 * table.v1)), ["age", "v1"])


def test_balance_is_tested_within_sites_and_by_clusters():
    assert simulate_hospitals(0, patients=4000, randomised=True).study().blueprint.design.sites
    design = simulate_cluster_trial(0)
    assert "deprivation" in design.study().schema.names
    with pytest.raises(InputError, match="cluster"):
        design.study(cluster=None)


def test_balance_p_value_matches_a_permutation_test():
    rng = np.random.default_rng(0)
    strata = np.repeat([0, 1], 100)
    arm = rng.binomial(1, 0.3 + 0.4 * strata)
    values = rng.normal(strata + 0.15 * arm)
    ranks = pd.Series(values).rank().to_numpy()
    permuted = rng.permuted(np.tile(arm.reshape(2, 100), (20_000, 1, 1)), axis=2)
    sums = permuted.reshape(-1, 200) @ ranks
    expected = np.mean(np.abs(sums - sums.mean()) >= abs(arm @ ranks - sums.mean()))
    actual = BalanceTest(arm, np.arange(200), strata, values[:, None]).compute_p_value(
        values, False
    )
    assert actual == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("arm", [0, 1])
def test_check_design_accepts_a_cohort_with_one_arm(arm):
    table = simulate_trial(np.full(400, 0.5), np.zeros(400, dtype=int))
    cohort = build_study(table).blueprint.apply(table[table.arm == arm])
    check_design(cohort)
    assert set(cohort.arm) == {arm}
