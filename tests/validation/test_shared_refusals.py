"""Whatever `Study` refuses as a cause of bias, `validate` and `recalibrate` refuse too."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ite_core import InputError, Study, fit, load
from ite_core.cli.main import main
from ite_core.reporting.text.validation_history import describe_validation_history

HORIZON = 5
COMMON_ARGUMENTS = {
    "treatment": "arm",
    "comparator": 0,
    "better": "lower",
    "covariates": ["age", "x"],
}
CENSORED_ARGUMENTS = {"outcome": "died", "event": 1, "time": "years", "horizon": HORIZON}
SETUPS = {
    "registry": COMMON_ARGUMENTS | CENSORED_ARGUMENTS,
    "censored_trial": COMMON_ARGUMENTS | CENSORED_ARGUMENTS | {"randomised": True, "cluster": "id"},
    "multicentre": COMMON_ARGUMENTS | {"outcome": "died", "covariates": ["age", "x", "site"]},
    "binary_trial": COMMON_ARGUMENTS | {"outcome": "died", "randomised": True},
    "cluster_trial": COMMON_ARGUMENTS | {"outcome": "died", "randomised": True, "cluster": "ward"},
    "count_trial": COMMON_ARGUMENTS | {"outcome": "count", "cost": "cost", "randomised": True},
}


def simulate_cohort(setup_name, rng, row_count=900):
    table = pd.DataFrame(
        {
            "id": np.arange(row_count),
            "arm": rng.integers(0, 2, row_count),
            "age": rng.normal(65, 10, row_count).round(),
            "x": rng.normal(size=row_count).round(2),
        }
    )
    event_time = rng.exponential(8 * np.exp(-0.4 * table.x))
    if "time" in SETUPS[setup_name]:
        censoring_time = rng.uniform(1, 12, row_count)
        years = np.minimum(event_time, censoring_time).round(3) + 0.001
        return table.assign(years=years, died=1 * (event_time <= censoring_time))
    if setup_name == "count_trial":
        return table.assign(count=rng.poisson(2, row_count), cost=rng.normal(5000, 500, row_count))
    if setup_name == "multicentre":
        table["site"] = [f"S{index}" for index in rng.integers(0, 12, row_count)]
    if setup_name == "cluster_trial":
        table = table.assign(ward=table.id % 12, arm=table.id % 2)
    return table.assign(died=1 * (event_time <= HORIZON))


def apply_censoring(table, censoring_time):
    died = table.died * (table.years <= censoring_time)
    return table.assign(years=np.minimum(table.years, censoring_time), died=died)


def shorten_follow_up(table, rng):
    return apply_censoring(table, rng.uniform(1, rng.uniform(2, 4), len(table)))


def shorten_one_arm(table, rng):
    return apply_censoring(table, np.where(table.arm, rng.uniform(1, 3, len(table)), np.inf))


def add_immortal_time(table, rng):
    wait = rng.exponential(rng.uniform(2, 5), len(table))
    return table.assign(arm=1 * (wait < table.years), v1=np.where(wait < table.years, wait, np.nan))


def add_delayed_entry(table, rng):
    is_late = rng.random(len(table)) < 0.2 + 0.6 * table.arm
    entry = np.where(is_late, rng.uniform(0.1, 4, len(table)), 0).round(3)
    return table.assign(entry=entry)[entry < table.years]


def split_into_intervals(table, rng):
    step = rng.choice([1, 2])
    rows = table.loc[table.index.repeat(np.ceil(table.years / step))]
    start = step * rows.groupby("id").cumcount()
    return apply_censoring(rows.assign(v1=start), start + step).reset_index(drop=True)


def add_unequal_exposure(table, rng):
    years = np.minimum(rng.exponential(np.where(table.arm, 4, 2)), 3).round(2) + 0.01
    return table.assign(followup_years=years, count=rng.poisson(years))


def add_ignored_censoring(table, rng):
    event_time = rng.exponential(5, len(table))
    censoring_time = rng.uniform(0, np.where(table.arm, 3, 9))
    days = np.ceil(365 * np.minimum(event_time, censoring_time))
    return table.assign(followup_days=days, died=1 * (event_time <= censoring_time))


def add_mediator(table, rng):
    mediator = table.x - rng.uniform(0.6, 1) * table.arm
    return table.assign(x=mediator, died=rng.binomial(1, expit(2 * mediator)))


def add_stepped_wedge(table, rng):
    period = table.id // 12 % 5
    died = rng.binomial(1, expit(0.5 - 0.5 * period))
    return table.assign(period=period, arm=1 * (period > table.ward % 4), died=died)


def blank_censoring_times(table, rng):
    return table.assign(years=table.years.mask((table.died == 0) & (rng.random(len(table)) < 0.5)))


def blank_censoring_status(table, rng):
    return table.assign(died=table.died.mask(table.died == 0))


def assign_arm_by_site(table, rng):
    site = rng.integers(0, 12, len(table))
    return table.assign(site=[f"S{index}" for index in site], arm=site % 2)


def add_cost_outlier(table, rng):
    return table.assign(
        cost=table.cost.mask(table.id == rng.integers(len(table)), rng.uniform(1e8, 1e9))
    )


def add_missing_code(table, rng):
    is_coded = rng.random(len(table)) < 0.04
    return table.assign(count=table["count"].mask(is_coded, rng.choice([99, 999, -9])))


def add_ambiguous_zero(table, rng):
    return table.assign(cost=table.cost.astype(str).mask(rng.random(len(table)) < 0.1, "None"))


FAULTS = {
    shorten_follow_up: "registry",
    shorten_one_arm: "censored_trial",
    add_immortal_time: "registry",
    add_delayed_entry: "registry",
    split_into_intervals: "censored_trial",
    add_unequal_exposure: "count_trial",
    add_ignored_censoring: "binary_trial",
    add_mediator: "binary_trial",
    add_stepped_wedge: "cluster_trial",
    blank_censoring_times: "registry",
    blank_censoring_status: "registry",
    assign_arm_by_site: "multicentre",
    add_cost_outlier: "count_trial",
    add_missing_code: "count_trial",
    add_ambiguous_zero: "count_trial",
}


@cache
def fit_model(setup_name):
    table = simulate_cohort(setup_name, np.random.default_rng(0))
    return load(fit(Study(table, **SETUPS[setup_name]), "constant").to_bytes())


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("add_fault", FAULTS, ids=lambda function: function.__name__)
def test_cohort_is_refused_for_same_cause_as_study(add_fault, seed):
    setup_name, rng = FAULTS[add_fault], np.random.default_rng(seed)
    table, model = add_fault(simulate_cohort(setup_name, rng), rng), fit_model(setup_name)
    with pytest.raises(InputError) as study_error:
        Study(table, **SETUPS[setup_name])
    for check in (model.validate, model.recalibrate):
        with pytest.raises(InputError) as cohort_error:
            check(table)
        assert str(study_error.value) in str(cohort_error.value)


@pytest.mark.parametrize("setup_name", SETUPS)
def test_cohort_without_fault_is_accepted(setup_name):
    table = simulate_cohort(setup_name, np.random.default_rng(1))
    assert fit_model(setup_name).validate(table)["result"] in ("holds", "inconclusive")


def test_registry_checks_trial_model_once_declared(tmp_path, monkeypatch, capsys):
    rng, model = np.random.default_rng(1), fit_model("binary_trial")
    table = simulate_cohort("binary_trial", rng)
    table["arm"] = rng.binomial(1, expit(table.x))
    monkeypatch.chdir(tmp_path)
    model.save("model.ite")
    table.to_csv("cohort.csv", index=False)
    assert main(["validate", "model.ite", "cohort.csv"]) == 2
    assert "--no-randomised" in capsys.readouterr().err
    options = ["--no-randomised", "--recalibrate", "--name", "Registry", "--out", "local.ite"]
    assert main(["validate", "model.ite", "cohort.csv", *options]) == 0
    assert load("local.ite").recalibrations[0].cohort == "Registry"


def test_recalibrate_excludes_patients_in_unfollowed_region():
    rng, model = np.random.default_rng(1), fit_model("registry")
    complete = simulate_cohort("registry", rng, 3000)
    table = apply_censoring(complete, np.where(complete.x > 0.5, rng.uniform(1, 2, 3000), np.inf))
    assert model.validate(table)["unfollowed"] == pytest.approx((table.x > 0.5).sum(), rel=0.1)
    patient = {"age": 65, "x": -0.5}
    actual = model.recalibrate(table).predict(patient).outcome_comparator[0]
    assert actual == pytest.approx(1 - np.exp(-HORIZON / 8 * np.exp(-0.2)), abs=0.04)


def test_recorded_check_counts_only_patients_with_estimates():
    model = fit_model("binary_trial")
    table = simulate_cohort("binary_trial", np.random.default_rng(1))
    table.loc[:82, "age"] = np.arange(150, 233)
    checked = load(model.with_check("Elsewhere", *model.evaluate_cohort(table)).to_bytes())
    assert "(817 of 900 patients" in describe_validation_history(checked)
