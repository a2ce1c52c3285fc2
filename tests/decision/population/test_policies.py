from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from ite_core import Study, fit
from ite_core.analysis import StudyAnalysis
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
from ite_core.decision.population import rules
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.decision_curves import compute_decision_curves
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.options import Options
from ite_core.decision.population.patients import build_policy_data, population
from ite_core.decision.population.policies import evaluate_current_practice, fit_rule_policy
from ite_core.decision.population.rules import SplitCondition, learn_rule, list_candidate_splits
from ite_core.decision.population.worklist import build_worklist
from ite_core.reporting.sections import targeting
from ite_core.reporting.sections.funding import build_funding_section
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.text.units import UnitFormatter
from ite_core.reporting.writers.html import render_html
from ite_core.sampling.estimate import Estimate


def test_learn_rule_matches_brute_force_search(monkeypatch):
    monkeypatch.setattr(rules, "_MIN_SPLIT_GAIN", 0)
    rng = np.random.default_rng(0)
    codes, rewards = rng.integers(2, size=(400, 4)).astype(float), rng.normal(size=(400, 3))
    candidates = [SplitCondition(column, 1) for column in range(4)]
    split_results = [question.evaluate_rows(codes) for question in candidates]
    max_reward = max(
        sum(rewards[leaf].sum(axis=0).max() for leaf in (a & b, a & ~b, ~a & c, ~a & ~c))
        for a, b, c in product(split_results, repeat=3)
    )
    assigned_arms = learn_rule(candidates, codes, rewards).assign_arms(codes)
    assert rewards[np.arange(400), assigned_arms].sum() == pytest.approx(max_reward)


def test_rule_text_includes_units_and_missing_value_branch(case):
    study = case().study
    age, stage = study.schema.covariates
    schema = replace(study.schema, covariates=(replace(age, unit="years", missing_count=1), stage))
    is_late_stage = np.array(stage.levels)[study.codes[:, 1].astype(int)] == "III"
    rewards = np.column_stack(
        [0 * is_late_stage, np.where(is_late_stage & (study.codes[:, 0] >= 60), 1.0, -1.0)]
    )
    candidates = [SplitCondition(0, 60), *list_candidate_splits(schema, study.codes)[-3:]]
    rule = learn_rule(candidates, study.codes, rewards)
    (treatment_line,) = (
        line for line in rule.words(schema, study.arm_names) if line.endswith("Drug.")
    )
    assert (
        "age is 60 years or more or unknown" in treatment_line and "stage is III" in treatment_line
    )
    assert rule.assign_arms(np.array([[np.nan, stage.levels.index("III")]])) == [1]


@pytest.mark.parametrize("arm_count", [2, 3])
def test_policy_intervals_cover_truth_and_model_approaches_oracle(case, arm_count):
    trial = case(arms=arm_count)
    options = trial.options(prices={"Drug": 300})
    order = [["Usual", "Drug", "Surgery"].index(name) for name in trial.model.arm_names]
    true_net_benefit = trial.truth[:, order] @ [5000, -1] - options.economics.prices
    practice = evaluate_current_practice(options.patients, options.economics)
    for policy in (options.targeting.policy, options.model_policy, practice):
        assert (
            policy.value.objective.low
            < (policy.allocation * true_net_benefit).sum(1).mean()
            < policy.value.objective.high
        )
    best_single_arm_value = true_net_benefit.mean(axis=0).max()
    policy_value = (options.model_policy.allocation * true_net_benefit).sum(axis=1).mean()
    assert policy_value - best_single_arm_value > 0.95 * (
        true_net_benefit.max(axis=1).mean() - best_single_arm_value
    )
    assert options.model_policy.gain.low > 0


def test_fold_predictions_ignore_outcomes_of_same_fold(case):
    trial = case()
    analysis, perturbed_analysis = (StudyAnalysis(trial.model, trial.study) for _ in range(2))
    held_out_scores, economics = analysis.scores, appraise(trial.model)
    fold = held_out_scores.fold == 0
    perturbed_analysis.scores = replace(
        held_out_scores,
        values=held_out_scores.values - np.outer(fold & (held_out_scores.arm == 1), [2.5, 0]),
    )
    before, after = (build_policy_data(each, economics) for each in (analysis, perturbed_analysis))
    # Folds share only the blend weight, so under 1% of the perturbation leaks across them.
    np.testing.assert_allclose(after.predicted[fold], before.predicted[fold], atol=0.025)
    assert (after.predicted - before.predicted)[~fold, 1, 0].mean() < -0.25
    change = (
        fit_rule_policy(before, economics).policy.allocation
        != fit_rule_policy(after, economics).policy.allocation
    ).any(axis=1)
    assert change.any() and not change[fold].any()


def test_constant_effect_gives_no_rule_or_gain(case):
    options = case(health_varies=False, cost_varies=False).options(wtp=20_000)
    assert options.targeting is None and not options.targeted_policies
    (section,) = targeting.build_policy_sections(options)
    assert "the same arm" in section.findings[0]
    assert (
        "fund Drug for everyone"
        in build_funding_section(options.model, options.economics, options).findings[0]
    )


def test_heterogeneous_target_with_zero_weight_gives_no_policy(case):
    trial = case(cost_varies=False)
    assert trial.patients.is_personalised.tolist() == [True, False]
    assert trial.options(wtp=0).targeting is None


def test_rule_splits_on_cost_modifiers_if_only_cost_varies(case):
    trial = case()
    patients = replace(trial.patients, is_personalised=np.array([False, True]))
    assert fit_rule_policy(patients, appraise(trial.model)).rule.columns == {1}


def test_binary_split_text_names_value(case):
    age, stage = case().study.schema.covariates
    schema = replace(
        case().study.schema, covariates=(replace(age, label="female", low=0, high=1), stage)
    )
    assert [SplitCondition(0, 1).format_condition(schema, answer) for answer in (True, False)] == [
        "female is 0",
        "female is 1",
    ]


@pytest.fixture(scope="module")
def priced_trial():
    """One odds ratio for all and no recorded cost. The drug is priced at 2,000."""
    rng, patient_count = np.random.default_rng(0), 20_000
    frailty, arm = rng.normal(size=patient_count), rng.integers(2, size=patient_count)
    risks = expit(-3 + 1.5 * frailty[:, None] - [0, 0.4])
    table = pd.DataFrame(
        {
            "frailty": frailty,
            "arm": arm,
            "died": 1 * (rng.random(patient_count) < risks[np.arange(patient_count), arm]),
        }
    )
    roles = {"outcome": "died", "better": "lower", "covariates": ["frailty"], "allocation": 0.5}
    study = Study(table, treatment="arm", comparator=0, **roles)
    model = fit(study, "constant")
    options = Options(
        model, appraise(model, 80_000, {"1": 2000}), population(model, study), Budget()
    )
    return options, frailty, risks[:, 0] - risks[:, 1]


def test_budget_funds_highest_risks_under_constant_odds_ratio(priced_trial):
    options, frailty, risk_reduction = priced_trial
    funded, is_top_quartile = options.funded(500_000), frailty > np.quantile(frailty, 0.75)
    assert (funded.shares[1], funded.value.cost.estimate) == pytest.approx((0.25, 500))
    assert (funded.allocation[:, 1].round() == is_top_quartile).mean() > 0.97
    assert (
        funded.value.health.low
        < risk_reduction @ is_top_quartile / len(is_top_quartile)
        < funded.value.health.high
    )
    assert options.funded(1e9).value == options.economics.value(1)


def test_risk_policy_treats_patients_with_positive_net_benefit(priced_trial):
    options, _, risk_reduction = priced_trial
    assert (options.risk_policy.allocation[:, 1] == (80_000 * risk_reduction > 2000)).mean() > 0.85
    assert options.risk_policy.gain.low > 0
    assert (
        "whom the model picks"
        in build_funding_section(options.model, options.economics, options).findings[0]
    )
    assert "Mean cost" in render_html(build_study_report(options.model, options.economics))


def test_decision_curves_match_manual_calculation(priced_trial):
    patients = priced_trial[0].patients
    curves, gains = compute_decision_curves(patients), patients.scores[:, 1, 0]
    for index in (0, 8, 20):
        threshold, is_selected = (
            curves.thresholds[index],
            patients.predicted[:, 1, 0] > curves.thresholds[index],
        )
        highest_risk_rows = np.argsort(-patients.baseline)[: is_selected.sum()]
        expected = [
            (gains[rows] - threshold).sum() / len(gains)
            for rows in (slice(None), is_selected, highest_risk_rows)
        ]
        assert [
            curves.treat_all[index],
            curves.by_model[index],
            curves.by_risk[index],
        ] == pytest.approx(expected)


def test_worklist_ranks_estimates_from_predict(case):
    trial = case()
    ranked = build_worklist(
        trial.model.assess(trial.table),
        appraise(trial.model, 4000, {"Drug": 300}),
        1,
        "net_benefit",
    )
    predicted = trial.model.predict(trial.table, 4000).iloc[ranked.index]
    np.testing.assert_allclose(ranked.net_benefit, predicted.net_benefit - 300, atol=1e-6)
    assert ranked.net_benefit.is_monotonic_decreasing
    assert ranked.patient.tolist() == predicted.patient.tolist()


def test_policies_maximise_health_without_cost(case):
    trial = case(cost=None)
    options = trial.options()
    is_treated = options.model_policy.allocation[:, 1] == 1
    assert (is_treated == (trial.truth[:, 1, 0] > 0)).mean() > 0.95
    assert list(targeting.build_policy_sections(options)[0].table) == [
        "Policy",
        "Treated",
        "Health gained",
    ]


@pytest.fixture(scope="module")
def lindner_patients():
    return population(load_model("lindner"), load_study("lindner"))


@pytest.mark.parametrize("price", [1500, 4000, 7000])
def test_gain_is_the_interval_against_the_named_arm(lindner_patients, price):
    model = lindner_patients.model
    economics = appraise(model, 100_000, {"Abciximab": price})
    options = Options(model, economics, lindner_patients, Budget())
    net_benefit = options.patients.scores @ [100_000, -1]
    findings = " ".join(targeting.build_policy_sections(options)[0].findings)
    assert options.targeted_policies
    for policy in options.targeted_policies.values():
        gains = (policy.allocation * net_benefit).sum(axis=1, keepdims=True) - net_benefit
        limits = stats.t.interval(0.95, len(gains) - 1, gains.mean(axis=0), stats.sem(gains))
        expected = np.array(limits)[:, economics.find_best_arm(100_000)]
        assert [policy.gain.low, policy.gain.high] == pytest.approx(expected)
        assert UnitFormatter(model).format_money_interval(policy.gain) in findings
        assert policy.unbeaten_arms == np.flatnonzero(limits[0] <= 0).tolist()


def test_gain_over_the_best_arm_alone_is_not_recommended(case):
    options = case().options()
    policy = options.model_policy
    gains = [Estimate(900, -100, 1900)] * 2
    gains[policy.best_arm] = Estimate(800, 600, 1000)
    vars(options)["model_policy"] = replace(policy, gains=tuple(gains))
    headline = build_funding_section(options.model, options.economics, options).findings[0]
    assert "for everyone" in headline
    finding = targeting.build_policy_sections(options)[0].findings[0]
    assert "gains $800 ($600 to $1,000)" in finding and "$900 (−$100 to $1,900)" in finding


def test_rule_without_splits_is_not_targeting(case, monkeypatch):
    trial = case()

    def fit_rule_only_in_folds(candidates, codes, rewards):
        is_whole_study = len(codes) == len(trial.patients)
        return learn_rule([] if is_whole_study else candidates, codes, rewards)

    monkeypatch.setattr("ite_core.decision.population.policies.learn_rule", fit_rule_only_in_folds)
    assert fit_rule_policy(trial.patients, appraise(trial.model)) is None
