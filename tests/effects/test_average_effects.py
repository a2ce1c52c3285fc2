from dataclasses import replace

import numpy as np
import pytest
from cohorts import make_cohort
from scipy.special import expit

from ite_core import InputError, fit
from ite_core.analysis import StudyAnalysis
from ite_core.effects.average_effects import estimate_average_effects
from ite_core.inference.scores import Nuisances, compute_aipw_scores
from ite_core.outcomes.family import Risk
from ite_core.outcomes.target import Targets


def fit_average_effects(study, estimator="linear"):
    return fit(study, estimator).summary()["average_effects"]


def test_intervals_cover_the_truth_under_confounding():
    actual = [
        fit_average_effects(make_cohort(400, seed=seed).study(), "constant")[0]
        for seed in range(40)
    ]
    assert np.mean([effect["low"] < 1 < effect["high"] for effect in actual]) >= 0.875
    assert np.mean([effect["high"] - effect["low"] for effect in actual]) < 0.6


def test_propensity_corrects_misspecified_outcome_model():
    simulation = make_cohort(6000, confounding=0)
    table, rng = simulation.table, np.random.default_rng(1)
    is_extreme = (table.age - 60).abs() > 8
    treated = rng.random(6000) < np.where(is_extreme, 0.75, 0.25)
    table["arm"] = np.where(treated, "Drug", "Usual care")
    table["score"] = 3 * is_extreme + treated + rng.normal(size=6000)
    assert table.score[treated].mean() - table.score[~treated].mean() > 2.3
    assert fit_average_effects(simulation.study(), "constant")[0]["estimate"] == pytest.approx(
        1, abs=0.2
    )


def test_known_allocation_matches_reference_aipw():
    study = make_cohort(500, confounding=0).study(allocation={"Drug": 0.5, "Usual care": 0.5})
    model = fit(study, "linear")
    scores = StudyAnalysis(model, study).scores
    np.testing.assert_allclose(scores.propensity, 0.5)
    expected, values = scores.predictions[..., 0], scores.values[:, 0]
    means = [
        expected[:, a].mean() + (values - expected[:, a])[scores.arm == a].mean() for a in (0, 1)
    ]
    assert model.summary()["average_effects"][0]["estimate"] == pytest.approx(means[1] - means[0])


def test_weights_correct_outcome_dependent_missing_costs():
    simulation = make_cohort(5000, confounding=0)
    table = simulation.table
    observation_probability = np.where(table.arm == "Drug", expit(table.score - 1), 1)
    table.loc[np.random.default_rng(2).random(5000) > observation_probability, "cost"] = np.nan
    crude = table.groupby("arm").cost.mean()
    assert crude["Drug"] - crude["Usual care"] > 650
    summary = fit(simulation.study(cost="cost"), "linear").summary()
    assert summary["average_effects"][1]["estimate"] == pytest.approx(600, abs=20)
    assert [arm["missing"]["cost"] for arm in summary["arms"]] == [0, table.cost.isna().sum()]


def test_duplicate_rows_in_cluster_do_not_narrow_interval():
    simulation = make_cohort(300)
    original = fit_average_effects(simulation.study())[0]
    simulation.table = simulation.table.loc[simulation.table.index.repeat(4)]
    copied = fit_average_effects(simulation.study(cluster="id"))[0]
    assert copied["high"] - copied["low"] == pytest.approx(
        original["high"] - original["low"], rel=0.25
    )


def test_three_arm_effects_are_recovered():
    simulation = make_cohort(1500, confounding=0)
    is_third_arm = (simulation.table.arm == "Drug") & (simulation.table.index % 2 == 0)
    simulation.table.loc[is_third_arm, "arm"] = "Surgery"
    simulation.table.loc[is_third_arm, "score"] -= 3
    model = fit(simulation.study(), "linear")
    actual = {effect["arm"]: effect["estimate"] for effect in model.summary()["average_effects"]}
    assert actual == pytest.approx({"Drug": 1, "Surgery": -2}, abs=0.2)
    assert model.predict(simulation.table.head(2)).arm.tolist() == ["Drug", "Surgery"] * 2


def test_arm_without_events_has_nonzero_interval():
    simulation = make_cohort(300, confounding=0)
    simulation.table["score"] = (simulation.table.arm != "Drug") & (
        simulation.table.index % 20 == 0
    )
    model = fit(simulation.study(better="lower"), "linear")
    assert model.evidence.averages.estimate_combination(np.array([[0], [1]])).high > 0.01
    risks = model.predict(simulation.table, raw=True)[["outcome_comparator", "outcome_arm"]]
    assert ((risks >= 0) & (risks <= 1)).all(axis=None)


def test_covariate_that_determines_arm_is_rejected():
    simulation = make_cohort(400)
    simulation.table["pills"] = 30.0 * (simulation.table.arm == "Drug")
    with pytest.raises(InputError, match="give away the arm"):
        fit(simulation.study(covariates=["age", "pills"]), "linear")


def test_balance_and_e_values_follow_their_formulas():
    simulation = make_cohort(3000)
    simulation.table["score"] = simulation.table.score > 2
    evidence = fit(simulation.study(), "linear").evidence
    ages = simulation.table.groupby("arm").age.mean()
    standardised_difference = (ages["Drug"] - ages["Usual care"]) / simulation.table.groupby(
        "arm"
    ).age.var().mean() ** 0.5
    assert evidence.balance.before[0] == pytest.approx(standardised_difference, rel=1e-3)
    assert evidence.balance.after[0] < 0.1 < standardised_difference
    ratio = evidence.averages.means[1, 0] / evidence.averages.means[0, 0]
    sensitivity = evidence.sensitivities[0]
    assert sensitivity.estimate == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)))
    assert 1 < sensitivity.interval < sensitivity.estimate


def test_rare_event_interval_covers_when_comparator_risk_is_underestimated():
    """Risks of 6 and 1 in 100. A limit cut at the comparator's own estimate would miss often."""
    study, rng = make_cohort(300, confounding=0).study(), np.random.default_rng(0)
    targets = Targets((replace(study.targets.main, family=Risk()),))
    constant_nuisances = Nuisances(
        study.arm * 0,
        np.full((300, 2), 0.5),
        np.ones((300, 1)),
        np.zeros((300, 2, 1)),
        np.zeros((300, 1)),
    )
    scores, covered_count = (
        replace(compute_aipw_scores(study, constant_nuisances), targets=targets),
        0,
    )
    for _ in range(300):
        events = rng.random(300) < np.array([0.06, 0.01])[study.arm]
        actual = estimate_average_effects(
            replace(scores, values=1.0 * events[:, None]), 300
        ).estimate_effect(1, targets.main)
        covered_count += actual.low < -0.05 < actual.high
    assert covered_count >= 0.92 * 300
