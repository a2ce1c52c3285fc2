from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from ite_core import Study, fit
from ite_core.analysis import StudyAnalysis
from ite_core.outcomes.utility import Utility
from ite_core.shrinkage.markers import select_markers


def simulate_trial(patient_count, arm_count=2, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(patient_count, 5)), columns=list("abcde"))
    return table.assign(arm=rng.integers(arm_count, size=patient_count)), rng


def make_study(table, **overrides):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "y", "better": "lower"}
    return Study(table, covariates=list("abcde"), randomised=True, **roles | overrides)


def compute_rmse(predictions, truth, name="outcome"):
    return np.sqrt(np.nanmean((predictions[f"{name}_effect"] - truth) ** 2))


@pytest.fixture(scope="module")
def mortality_trial():
    """An odds ratio of 0.5 for everyone, and a zero-inflated skewed cost with a ratio of 1.2."""
    table, rng = simulate_trial(6000)
    risks = expit(-2.5 + table.a.to_numpy()[:, None] + np.log([1, 0.5]))
    table["y"] = rng.binomial(1, risks[np.arange(6000), table.arm])
    cost_noise = rng.gamma(1, 1, 6000) * rng.binomial(1, 0.7, 6000)
    table["bill"] = 1000 * np.exp(0.4 * table.b) * 1.2**table.arm * cost_noise
    return table, np.diff(risks)[:, 0], fit(make_study(table, cost="bill"), "linear")


def test_shared_odds_ratio_gives_most_patients_likely_benefit(mortality_trial):
    table, truth, model = mortality_trial
    predictions = model.predict(table)
    assert (predictions.status == "likely benefit").mean() > 0.9
    assert compute_rmse(predictions, truth) < 0.35 * truth.std()
    assert (logit(predictions.outcome_arm) - logit(predictions.outcome_comparator)).std() < 0.05
    assert model.summary()["validation"]["outcome"]["differs"] == "through baseline risk"
    assert not model.summary()["personalised"]["outcome"]


def test_skewed_cost_has_constant_ratio_of_means(mortality_trial):
    table, _, model = mortality_trial
    predictions = model.predict(table)
    np.testing.assert_allclose(
        (predictions.cost_arm / predictions.cost_comparator).dropna(), 1.2, atol=0.15
    )
    assert predictions.cost_comparator.mean() == pytest.approx(
        table.bill[table.arm == 0].mean(), 0.05
    )


def test_benefit_probability_matches_status_and_decreases_with_threshold(mortality_trial):
    table, _, model = mortality_trial
    predictions = model.predict(table).dropna()
    assert (
        (predictions.probability_of_benefit > 0.975) == (predictions.status == "likely benefit")
    ).all()
    assessment, health = model.assess(table[:50]), Utility(model.targets).health
    gain = assessment.estimate_combination(health)[0][0, 0]
    assert assessment.probability(health, gain)[0, 0] == pytest.approx(0.5)
    assert (assessment.probability(health, 0.01) < assessment.probability(health)).all()
    # A risk reduction cannot exceed the baseline risk.
    assert not assessment.probability(health, assessment.expected[:, 0, 0].max()).any()


@pytest.mark.parametrize("raw", [False, True])
def test_interval_limits_keep_risk_within_bounds(raw):
    table, rng = simulate_trial(400)
    table["y"] = rng.binomial(1, expit(-2 + table.a - 2 * table.arm))
    model = fit(make_study(table), "linear")
    predictions = model.predict(table, raw=raw).dropna()
    for limit in (predictions.outcome_effect_low, predictions.outcome_effect_high):
        assert (predictions.outcome_comparator + limit).between(0, 1, "neither").all()


def test_arm_with_zero_events_or_cost_does_not_bias_other_arm():
    table, rng = simulate_trial(800)
    table["y"] = rng.binomial(1, 0.12 * (1 - table.arm))
    table["bill"] = table.arm * rng.lognormal(7, 1, 800)
    predictions = fit(make_study(table, cost="bill"), "linear").predict(table)
    assert predictions.outcome_effect.mean() == pytest.approx(-table.y[table.arm == 0].mean(), 0.1)
    assert predictions.cost_effect.mean() == pytest.approx(table.bill[table.arm == 1].mean(), 0.1)
    assert (predictions.status == "likely benefit").mean() > 0.9


def test_predictions_are_equivariant_to_comparator_and_unit(mortality_trial):
    table, _, model = mortality_trial
    swapped_model = fit(
        make_study(table.assign(bill=table.bill / 100), cost="bill", comparator=1), "linear"
    )
    first, second = (fitted.predict(table[:200]) for fitted in (model, swapped_model))
    np.testing.assert_allclose(first.outcome_effect, -second.outcome_effect, rtol=1e-3)
    np.testing.assert_allclose(first.cost_effect_low, -100 * second.cost_effect_high, atol=0.5)
    probabilities = first.probability_of_benefit + second.probability_of_benefit
    np.testing.assert_allclose(probabilities.dropna(), 1, atol=1e-3)


@pytest.mark.parametrize(
    "shape", [lambda on: on.b > 0.7, lambda on: on.b.abs(), lambda on: (on.b > 0) * (on.c > 0)]
)
def test_basis_recovers_nonlinear_effect_missed_by_estimator(shape):
    table, rng = simulate_trial(3000)
    truth = 0.35 * shape(table) / shape(table).std()
    table["y"] = table.a + table.arm * truth + rng.normal(size=3000)
    model = fit(make_study(table), "linear")
    assert compute_rmse(model.predict(table), truth) < 0.7 * compute_rmse(
        model.predict(table, raw=True), truth
    )
    assert model.summary()["validation"]["outcome"]["differs"] == "beyond baseline risk"


def test_strong_signal_leaves_raw_predictions_unshrunk():
    table, rng = simulate_trial(1500)
    table["y"] = table.arm * table[list("abcde")].sum(axis=1) + 0.3 * rng.normal(size=1500)
    model = fit(make_study(table), "linear")
    predictions, raw = (
        model.predict(table[:100], raw=raw).filter(like="effect") for raw in (False, True)
    )
    np.testing.assert_allclose(
        predictions.dropna(), raw[predictions.notna().all(axis=1)], atol=0.02
    )


def test_marker_can_modify_one_of_four_arms():
    table, rng = simulate_trial(4000, arm_count=4)
    table["y"] = table.a + (table.arm == 2) * 0.4 * table.b + rng.normal(size=4000)
    effect_sds = fit(make_study(table), "linear").predict(table).groupby("arm").outcome_effect.std()
    assert effect_sds[2] > 0.25 > 0.08 > effect_sds[[1, 3]].max()


def test_clusters_widen_the_intervals():
    table, rng = simulate_trial(1200)
    table["ward"] = np.arange(1200) // 40
    table["arm"] = table.ward % 2
    table["y"] = rng.normal(size=30)[table.ward] + rng.normal(size=1200)
    model = fit(make_study(table, cluster="ward"), "linear")
    predictions, average = model.predict(table), model.summary()["average_effects"][0]
    widths = predictions.outcome_effect_high - predictions.outcome_effect_low
    assert widths.min() > 0.9 * (average["high"] - average["low"]) > 1


def test_held_out_predictions_barely_depend_on_fold_outcomes():
    table, rng = simulate_trial(1500)
    table["y"] = table.a + table.arm * 0.3 * table.b + rng.normal(size=1500)
    model = fit(make_study(table), "linear")
    analysis, perturbed = (StudyAnalysis(model, make_study(table)) for _ in range(2))
    scores = analysis.scores
    is_first_fold = scores.fold == 0
    perturbed_values = (
        scores.values + (is_first_fold * scores.arm * (1 + table.c.to_numpy()))[:, None]
    )
    perturbed.scores = replace(scores, values=perturbed_values)
    before, after = (np.diff(each.held_out_predictions[..., 0]) for each in (analysis, perturbed))
    assert (
        np.abs(after - before)[is_first_fold].mean() < 0.02 < 0.15 < np.abs(after - before).mean()
    )


def test_select_markers_requires_ten_patients():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 3)).astype(np.float32)
    features[:, 2] = np.arange(300) < 9
    markers = select_markers(features, features[:, [2]] + 0.01 * rng.normal(size=(300, 1)))
    assert len(markers) > 10 and 2 not in markers.ramps[:, 0]
