"""A score, a bleed and a skewed cost in one study."""

import io

import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import InputError, Outcome, Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.patients import build_policy_data
from ite_core.decision.study_results import compute_study_results
from ite_core.outcomes.family import Bounded, Family, Risk, Skewed
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.writers.html import render_html
from ite_core.study.setup_file import dump_setup, parse_setup


@pytest.fixture(scope="module")
def study():
    records, rng = make_cohort(4000, spread=0.5, average=0.5), np.random.default_rng(1)
    is_treated = (records.table.arm == "Drug").to_numpy()
    records.table["bleed"] = np.where(rng.random(4000) < 0.1 + 0.2 * is_treated, "Yes", "No")
    records.table["cost"] = rng.exponential(1000 + 500 * is_treated)
    return records.study(cost="cost", others=[Outcome("bleed", better="lower", event="Yes")])


@pytest.fixture(scope="module")
def model(study):
    return load(fit(study, "linear").to_bytes())


def test_each_target_has_expected_family_and_average_effect(model):
    families = {target.name: type(target.family) for target in model.targets}
    assert families == {"outcome": Family, "bleed": Risk, "cost": Skewed}
    effects = {effect["target"]: effect for effect in model.summary()["average_effects"]}
    for name, truth in {"outcome": 0.5, "bleed": 0.2, "cost": 500}.items():
        assert effects[name]["low"] < truth < effects[name]["high"] < 1.4 * truth


def test_net_measures_are_additive_and_weight_reverses_decision(study, model):
    patients = study.table.head(200)
    low_weight, high_weight = (
        model.predict(patients, 900, weights={"bleed": weight}) for weight in (0.5, 20)
    )
    np.testing.assert_allclose(
        low_weight.net_health, low_weight.outcome_effect - 0.5 * low_weight.bleed_effect
    )
    np.testing.assert_allclose(
        low_weight.net_benefit, 900 * low_weight.net_health - low_weight.cost_effect
    )
    assert low_weight.bleed_arm.between(0, 1).all()
    assert (low_weight.status == "likely benefit").mean() > 0.5
    assert (high_weight.status == "likely harm").mean() > 0.8


@pytest.mark.parametrize(
    ("target", "column"),
    [("bleed", "bleed_effect"), ("net-health", "net_health"), ("net-benefit", "net_benefit")],
)
def test_explanation_sums_to_prediction(study, model, target, column):
    patient, arguments = study.table.iloc[0], {"wtp": 900, "weights": {"bleed": 2}}
    explanation = model.explain(patient, target, **arguments)
    total = explanation.baseline + explanation.contributions.sum()
    assert total == pytest.approx(model.predict(patient, **arguments)[column].item(), rel=1e-4)


def test_harm_is_weighted_as_health_not_cost(study, model):
    economics = appraise(model, 900, weights={"bleed": 2})
    effects = {
        effect["target"]: effect["estimate"] for effect in model.summary()["average_effects"]
    }
    health = effects["outcome"] - 2 * effects["bleed"]
    value = economics.value(1)
    assert (value.health.estimate, value.cost.estimate) == pytest.approx((health, effects["cost"]))
    mean_scores = (
        build_policy_data(StudyAnalysis(model, study), economics).scores[:, 1].mean(axis=0)
    )
    assert mean_scores == pytest.approx([health, effects["cost"]])
    results = compute_study_results(StudyAnalysis(model, study), economics)
    assert "bleed" in render_html(build_study_report(model, economics, results))


def test_setup_file_round_trips_secondary_outcomes(study):
    restored = Study.from_setup(study.table, parse_setup(dump_setup(study.setup)))
    assert restored.digest == study.digest


@pytest.mark.parametrize("weights", [{"outcome": 2}, {"bleed": -1}, {"bleed": np.nan}, [1]])
def test_invalid_weight_is_rejected(study, model, weights):
    with pytest.raises(InputError, match="weight"):
        model.predict(study.table.head(), weights=weights)


@pytest.mark.parametrize("family", [Family(), Skewed(), Bounded(0, 5), Risk()])
def test_family_slope_equals_inverse_link_derivative(family):
    mean, step = np.array([0.1, 0.5, 0.9]), 1e-6
    linear = family.apply_link(mean)
    np.testing.assert_allclose(family.invert_link(linear), mean)
    np.testing.assert_allclose(
        (family.invert_link(linear + step) - mean) / step, family.compute_slope(mean), 1e-4
    )


def test_reserved_outcome_name_is_rejected(study):
    table = pd.concat([study.table, study.table.bleed.rename("outcome")], axis=1)
    with pytest.raises(InputError, match="Rename it"):
        Study(
            table,
            treatment="arm",
            comparator="Usual care",
            outcome="score",
            better="higher",
            covariates=["age"],
            others=[Outcome("outcome", "lower", "Yes")],
        )


def test_predict_command_applies_and_records_weight(study, model, tmp_path, capsys):
    model.save(tmp_path / "m.ite")
    study.table.head().to_csv(tmp_path / "some.csv", index=False)
    assert (
        main(
            ["predict", str(tmp_path / "m.ite"), str(tmp_path / "some.csv"), "--weight", "bleed=3"]
        )
        == 0
    )
    scored = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(scored.net_health, scored.outcome_effect - 3 * scored.bleed_effect)
    assert (scored.bleed_weight == 3).all()
