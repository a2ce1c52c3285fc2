import json

import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import InputError, fit
from ite_core.cli.main import main
from ite_core.explain.batch import COMPARED_METHODS, METHODS
from ite_core.explain.explainer import Explainer
from ite_core.explain.quantities import NET_BENEFIT, SIDES, Quantity
from ite_core.reporting.text.explanations import ExplanationFormatter

TARGETS = [Quantity(name, side).name for name in ("outcome", "cost", NET_BENEFIT) for side in SIDES]


@pytest.mark.parametrize("method", METHODS)
def test_baseline_plus_contributions_equals_prediction(model, patient, method):
    row = model.predict(patient, wtp=300).iloc[0]
    expected_by_target = {
        "net-benefit": row.net_benefit,
        "outcome": row.outcome_effect,
        "cost": row.cost_effect,
    }
    for side in ("arm", "comparator"):
        outcome, cost = row[f"outcome_{side}"], row[f"cost_{side}"]
        expected_by_target |= {f"outcome-{side}": outcome, f"cost-{side}": cost}
        expected_by_target[f"net-benefit-{side}"] = 300 * outcome - cost
    assert expected_by_target.keys() == set(TARGETS)
    for target, expected in expected_by_target.items():
        result = model.explain(patient, target, method, wtp=300, samples=200)
        assert result.prediction == pytest.approx(expected)
        assert result.baseline + result.contributions.sum() == pytest.approx(expected)
        assert result.status == row.status


def test_baseline_equals_study_mean_for_any_method_and_seed(model, study, patient):
    baselines = [
        model.explain(patient, "outcome", method, seed).baseline
        for seed, method in enumerate(METHODS)
    ]
    complete = study.codes[~np.isnan(study.codes).any(axis=1)]
    average = np.diff(model.predict_expected(complete)[..., 0]).mean()
    assert np.ptp(baselines) < 1e-12
    assert baselines[0] == pytest.approx(average, abs=0.03)


@pytest.mark.parametrize("method", COMPARED_METHODS)
def test_contributions_are_linear_in_target(model, patient, method):
    contributions = {
        name: model.explain(patient, name, method, wtp=40).contributions for name in TARGETS
    }
    assert np.allclose(
        contributions["net-benefit"], 40 * contributions["outcome"] - contributions["cost"]
    )
    assert np.allclose(
        contributions["cost"], contributions["cost-arm"] - contributions["cost-comparator"]
    )


@pytest.mark.parametrize("method", METHODS)
def test_changing_wtp_reuses_model_evaluations(model, patient, stub_model_factory, method):
    stub_model, received_codes = stub_model_factory(model, lambda codes: codes[:, 1] ** 2)
    explainer = Explainer(stub_model, patient)
    explainer.explain(Quantity(), method)
    call_count = len(received_codes)
    assert explainer.explain(Quantity(NET_BENEFIT, wtp=7), method).contributions.any()
    assert len(received_codes) == call_count


def test_net_benefit_contribution_flips_sign_when_lower_is_better(patient):
    model = fit(make_cohort(1500, spread=1.0).study(better="lower", cost="cost"), "linear")
    effect, benefit = model.explain(patient), model.explain(patient, "net-benefit", wtp=1000)
    assert effect.contributions["pressure"] > 0 > benefit.contributions["pressure"]
    assert "Most against Drug: “pressure” (150)" in ExplanationFormatter(
        model, Quantity()
    ).describe_prediction(effect)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("raw", [False, True])
def test_constant_effect_has_zero_contributions(patient, method, raw):
    model = fit(make_cohort(400).study(), "constant")
    result = model.explain(patient, method=method, raw=raw)
    assert not result.contributions.any() and not result.is_drawable
    assert result.baseline == result.prediction
    assert "nothing personal" in result.notes[0]
    assert model.explain(patient, "outcome-arm", method).top(1).index[0] in ("age", "stage")


def test_unestablished_heterogeneity_has_small_contributions_and_note(patient):
    model = fit(make_cohort(400).study(), "linear")
    result = model.explain(patient)
    assert result.contributions.abs().max() < 0.05 * result.prediction
    assert "established nothing personal" in result.notes[0]


def test_constant_odds_ratio_is_attributed_to_baseline_risk(patient):
    simulation = make_cohort(600)
    simulation.table["score"] = (simulation.table.score > 2).astype(int)
    model = fit(simulation.study(), "constant")
    result = model.explain(patient | {"age": 45})
    assert result.top(1)["age"] < 0
    assert "baseline risk" in result.notes[0]


def test_raw_explains_unshrunk_predictions(patient):
    model = fit(make_cohort(80, spread=0.6).study(), "linear")
    assert not model.evidence.personalised[0]
    result = model.explain(patient, raw=True)
    assert result.prediction == pytest.approx(model.predict(patient, raw=True).outcome_effect[0])
    assert result.contributions["pressure"] > 0
    assert "not established" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("overrides", [{"age": 1e30}, {"stage": "IX"}])
def test_cannot_say_explanation_is_not_drawable(model, patient, method, overrides):
    result = model.explain(patient | overrides, method=method)
    assert result.status == "cannot say" and not result.is_drawable
    assert np.isfinite(result.contributions).all()
    assert not any(
        map(str.isdigit, ExplanationFormatter(model, Quantity()).describe_prediction(result))
    )


def test_explain_requires_arm_with_three_arms(patient):
    simulation = make_cohort(2400, spread=1.0, confounding=0)
    is_placebo = (simulation.table.arm == "Usual care") & (simulation.table.index % 2 == 0)
    simulation.table.loc[is_placebo, "arm"] = "Placebo"
    model = fit(simulation.study(), "linear")
    contributions = {
        arm: model.explain(patient, arm=arm).contributions for arm in ("Drug", "placebo")
    }
    assert contributions["Drug"]["pressure"] > 1 > 0.4 > abs(contributions["placebo"]["pressure"])
    for target, arm in (("outcome", None), ("outcome", "Usual care"), ("cost", "Drug")):
        with pytest.raises(InputError, match=r"'Drug', 'Placebo'|no cost"):
            model.explain(patient, target, arm=arm)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"target": "benefit"}, "no target"),
        ({"method": "magic"}, "no method"),
        ({"target": "net-benefit"}, "Give wtp"),
        ({"target": "net-benefit", "wtp": -1}, "from 0 up"),
        ({"samples": 10**7}, "samples"),
        ({"seed": -1}, "seed"),
        ({"patient": pd.DataFrame({"age": [1, 2]})}, "one patient"),
        ({"patient": [1, 2]}, "as a row"),
        ({"patient": {"age": 50}}, "no column 'pressure'"),
    ],
)
def test_explain_rejects_invalid_arguments(model, patient, overrides, message):
    with pytest.raises(InputError, match=message):
        model.explain(**{"patient": patient} | overrides)


def test_explain_command_prints_table_or_json(model, patient, tmp_path, capsys):
    model.save(tmp_path / "model.ite")
    pd.DataFrame([patient | {"age": 400}, patient]).to_csv(tmp_path / "new.csv", index=False)
    command = ["explain", str(tmp_path / "model.ite"), str(tmp_path / "new.csv")]

    def run_command(*options):
        assert main([*command, *options]) == 0
        return capsys.readouterr().out

    payload = json.loads(run_command("--row", "2", "--json", "--method", "shap"))
    expected = model.explain(patient, method="shap").contributions.to_dict()
    assert payload["contributions"] == pytest.approx(expected)
    assert "  pressure: 150\n" in run_command("--row", "2")
    assert "pressure" not in run_command("--row", "1")
    assert main(command) == main([*command, "--row", "3"]) == 2
