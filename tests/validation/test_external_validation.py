import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from ite_core import InputError, Study, fit, load
from ite_core.cli.main import main
from ite_core.reporting.text import scope
from ite_core.study.card import Card


def simulate_patients(seed, shift=0.0, effect=-0.7, patient_count=4000):
    """Simulate a cohort in which age confounds a treatment with log odds ratio `effect`."""
    rng = np.random.default_rng(seed)
    age, stage = rng.normal(size=patient_count), rng.integers(3, size=patient_count)
    treated = rng.random(patient_count) < expit(0.6 * age)
    risk = expit(-1 + shift + age + 0.4 * stage + effect * treated)
    return pd.DataFrame(
        {
            "age": 60 + 10 * age,
            "stage": np.array(["I", "II", "III"])[stage],
            "site": rng.choice(["North", "South"], patient_count),
            "arm": np.where(treated, "Drug", "Usual"),
            "died": 1 * (rng.random(patient_count) < risk),
            "cost": rng.normal(5000 + 800 * treated, 500),
        }
    )


@pytest.fixture(scope="module")
def model():
    roles = {"outcome": "died", "better": "lower", "cost": "cost", "covariates": ["age", "stage"]}
    return fit(Study(simulate_patients(0), treatment="arm", comparator="Usual", **roles), "linear")


def test_validate_holds_on_cohort_from_training_distribution(model):
    table = simulate_patients(1)
    result = json.loads(json.dumps(model.validate(table), allow_nan=False))
    assert result["result"] == "holds"
    assert result["observed"] == pytest.approx(table.died.mean(), abs=0.003)
    assert result["calibration_slope"] == pytest.approx(1, abs=0.15)
    effect = result["average_effects"][0]
    assert effect["low"] < effect["predicted"] < effect["high"] < 0
    gains = {gain["against"]: gain for gain in result["following_the_model"]}
    assert gains["Usual"]["estimate"] == pytest.approx(-effect["estimate"], abs=0.01)


def test_recalibrate_corrects_site_with_higher_baseline_risk(model):
    north, south = (
        simulate_patients(2).assign(site="North"),
        simulate_patients(3, shift=1).assign(site="South"),
    )
    result = model.validate(pd.concat([north, south]), by="site")
    gaps = {site["site"]: site["observed"] - site["expected"] for site in result["sites"]}
    assert result["result"] == "miscalibrated"
    assert abs(gaps["North"]) < 0.03 and gaps["South"] > 0.15
    recalibrated = load(model.recalibrate(south, "South").to_bytes())
    recalibrated_result = recalibrated.validate(simulate_patients(4, shift=1))
    assert recalibrated_result["result"] == "holds"
    assert recalibrated_result["expected"] == pytest.approx(
        recalibrated_result["observed"], abs=0.02
    )
    assert (
        recalibrated.identity != model.identity
        and recalibrated.validate(south)["result"] == "own-study"
    )
    original_rows, recalibrated_rows = (
        version.predict(south.head(50)) for version in (model, recalibrated)
    )
    odds_ratios = [
        logit(rows.outcome_arm) - logit(rows.outcome_comparator)
        for rows in (original_rows, recalibrated_rows)
    ]
    np.testing.assert_allclose(*odds_ratios, atol=1e-4)
    assert (recalibrated_rows.outcome_comparator + recalibrated_rows.outcome_effect_low).min() >= 0
    assert recalibrated.explain(south.iloc[0]).prediction == pytest.approx(
        recalibrated_rows.outcome_effect[0]
    )


def test_validate_reports_reversed_effect(model):
    result = model.validate(simulate_patients(5, shift=-0.55, effect=0.3))
    assert result["result"] in ("effect-differs", "miscalibrated")
    assert not result["average_effects"][0]["agrees"]
    assert "is not the one predicted" in result["verdict"]


def test_validate_accepts_cohort_missing_arm_category_and_cost(model):
    table = simulate_patients(6).query("arm == 'Drug' and stage != 'I'").drop(columns="cost")
    result = model.validate(table)
    assert result["expected"] == pytest.approx(model.predict(table).outcome_arm.mean())
    assert (result["average_effects"], list(result["targets"])) == ([], ["outcome"])
    assert (result["differences"][0]["covariate"], result["differences"][0]["cohort"]) == (
        "stage",
        0,
    )


def test_validate_refuses_covariate_in_different_unit(model):
    table = simulate_patients(7)
    result = model.validate(table.assign(age=12 * table.age))
    assert (result["result"], result["observed"], result["refused"]) == (
        "does-not-apply",
        None,
        4000,
    )
    assert "age" in result["verdict"]
    with pytest.raises(InputError, match="too few"):
        model.recalibrate(table.assign(age=12 * table.age))


def test_calibration_slope_is_fault_only_when_predictions_vary(model):
    table = simulate_patients(9)
    shuffled = table.assign(age=table.age.sample(frac=1, random_state=0).to_numpy())
    assert "calibration slope 0." in model.validate(shuffled)["verdict"]
    uninformative_model = fit(
        Study.from_setup(shuffled, replace(model.setup, covariates=("age",), cost=None)), "linear"
    )
    assert (
        uninformative_model.validate(simulate_patients(10).assign(age=shuffled.age))["result"]
        != "miscalibrated"
    )


def test_validate_is_inconclusive_on_small_cohort(model):
    assert model.validate(simulate_patients(8, patient_count=80))["result"] == "inconclusive"


def test_validate_adjusts_observed_risk_for_censoring():
    def simulate_follow_up(seed):
        table, rng = simulate_patients(seed, patient_count=3000), np.random.default_rng(seed + 100)
        event_time = rng.exponential(
            8 * np.exp((60 - table.age) / 15 + 0.4 * (table.arm == "Drug"))
        )
        censoring_time = rng.exponential(7, len(table))
        return table.assign(
            years=np.minimum(event_time, censoring_time), died=1 * (event_time <= censoring_time)
        ), event_time

    roles = {"outcome": "died", "time": "years", "horizon": 5, "better": "lower"}
    study = Study(
        simulate_follow_up(0)[0], treatment="arm", comparator="Usual", covariates=["age"], **roles
    )
    table, event_time = simulate_follow_up(1)
    result = fit(study, "constant").validate(table)
    assert result["observed"] == pytest.approx((event_time <= 5).mean(), abs=0.025)
    assert (
        result["c_statistic"]["low"]
        < roc_auc_score(event_time <= 5, table.age)
        < result["c_statistic"]["high"] + 0.02
    )


def test_validate_command_records_check_in_locked_model(model, tmp_path, capsys):
    model.lock(Card("Drug?", "Adults", "Rash")).save(tmp_path / "m.ite")
    simulate_patients(3, shift=1).to_csv(tmp_path / "south.csv", index=False)
    paths = [str(tmp_path / name) for name in ("m.ite", "south.csv")]
    output_options = ["--name", "South, 2020", "--out", str(tmp_path / "new.ite")]
    assert "not been checked" in " ".join(scope.list_limitations(model))
    assert main(["validate", *paths, *output_options]) == 0
    assert "miscalibrated in this cohort" in capsys.readouterr().out
    assert "Checked on South, 2020" in " ".join(scope.list_limitations(load(tmp_path / "new.ite")))
    assert main(["validate", *paths, *output_options, "--recalibrate"]) == 0
    recalibrated = load(tmp_path / "new.ite")
    assert recalibrated.card.version == "1, recalibrated"
    assert "Recalibrated to South, 2020" in " ".join(scope.list_limitations(recalibrated))
    assert main(["validate", *paths, "--recalibrate"]) == 2
