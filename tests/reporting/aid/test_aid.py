import re
from dataclasses import replace

import numpy as np
import pytest
from pages import extract_html_text
from scipy import stats

from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
from ite_core.reporting.aid.factors import render_factors
from ite_core.reporting.aid.outcomes import OutcomePanel, render_outcomes
from ite_core.reporting.aid.summary import render_refusal
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text import trade_off
from ite_core.reporting.text.answer import (
    describe_benefit_probability,
    describe_event_free_counts,
    describe_min_benefit_probability,
    describe_number_needed_to_treat,
    describe_result,
)
from ite_core.reporting.text.explanations import ExplanationFormatter
from ite_core.reporting.text.target_display import build_target_display


def replace_effects(result, gain, cost, wtp=50_000):
    """Return the two-arm `result` with effects `gain` and `cost`, and a diagonal covariance."""
    expected = np.array([[[3.0, 20_000], [3.0 + gain, 20_000 + cost]]])
    covariance = np.diag(np.square([0.01, 100.0]))[None, None]
    assessment = replace(result.assessment, expected=expected, covariance=covariance)
    return replace(result, assessment=assessment, utility=replace(result.utility, wtp=wtp))


def test_result_sentence_hedges_if_interval_includes_zero(cohort, make_record_result):
    result = make_record_result(*cohort)
    assert describe_result(replace_effects(result, 0.1, 9000), 1) == (
        "For people like this, New treatment is likely to raise quality-adjusted life years from "
        "3.000 to 3.100 QALYs, but costs $9,000 more."
    )
    assert "may lower" in describe_result(replace_effects(result, -0.01, 50), 1)
    assert "and may cost $50 more" in describe_result(replace_effects(result, -0.01, 50), 1)


def test_benefit_probability_matches_predict_and_t_distribution(
    strokes_and_bleeds, cohort, make_record_result
):
    result = make_record_result(*strokes_and_bleeds)
    weighted = replace(result, utility=replace(result.utility, weights={"bleed": 2.0}))
    probability = result.model.predict(
        result.patient, weights={"bleed": 2.0}
    ).probability_of_benefit[0]
    assert describe_benefit_probability(weighted, 1).endswith(
        f"for people like this, is {probability:.0%}."
    )
    assert describe_min_benefit_probability(
        result, 1, round(100 * result.estimate_health_gain(1).estimate, 3)
    ).endswith("is 50%.")
    fixed_result = replace_effects(make_record_result(*cohort), 0.1, 0)
    # The threshold is one standard error away, under a t distribution with the same 95% interval.
    expected = stats.t.sf(stats.t.ppf(0.975, 6) / stats.norm.ppf(0.975), 6)
    assert fixed_result.compute_benefit_probability(1, 0.11) == pytest.approx(expected)
    assert describe_min_benefit_probability(fixed_result, 1, 0.11).endswith(
        f"at least 0.11 QALYs is {expected:.0%}."
    )
    assert describe_min_benefit_probability(fixed_result, 1, 0).endswith("over 99%.")


def test_advice_distinguishes_cost_from_health_effect(cohort, make_record_result):
    result = make_record_result(*cohort)
    harmful = replace_effects(result, -0.1, -9000)
    assert wording.describe_quadrant(harmful, 1) == "saves money but harms"
    assert "leads only on cost" in trade_off.describe_cost_caveat(harmful)
    assert wording.describe_quadrant(replace_effects(result, -0.01, -9000), 1).startswith(
        "possibly"
    )
    costly = replace_effects(result, 0.1, 9000)
    assert (
        trade_off.describe_preference(costly)
        == "At $50,000 per QALY gained, Usual care is preferred."
    )
    assert "health is likely better with New treatment" in trade_off.describe_cost_caveat(costly)
    assert (
        "New treatment above about $90,000 per QALY gained"
        in trade_off.describe_price_thresholds(costly, 1e4)
    )
    assert "at every price" in trade_off.describe_price_thresholds(
        replace_effects(result, 0.1, -9000), 1e4
    )


def test_icon_array_sentence_and_nnt_match_predict(deaths, make_patient_result):
    result = make_patient_result(deaths[1], age=60, site="A")
    risks = deaths[1].predict(result.patient).iloc[0]
    baseline_count, averted_count = (
        round(100 * risks.outcome_comparator),
        -round(100 * risks.outcome_effect),
    )
    assert describe_result(result, 1).endswith(
        f"“score: Dead” from {baseline_count} to {baseline_count - averted_count} in 100."
    )
    dots = re.search(r'class="dots.*?</div>', render_outcomes(result, 1), re.DOTALL)[0]
    counts = [dots.count(prefix) for prefix in ("<i", '<i class="both"', '<i class="one"')]
    assert counts == [100, baseline_count - averted_count, averted_count]
    nnt = round(-1 / risks.outcome_effect)
    assert f"One fewer for every {nnt} people" in describe_number_needed_to_treat(
        build_target_display(result), 1
    )


def test_binary_outcomes_share_denominator(strokes_and_bleeds, make_record_result):
    result = make_record_result(*strokes_and_bleeds)
    assert re.search(
        r"lower the risk of stroke .*, but .* raise the risk of bleeding",
        describe_result(result, 1),
    )
    assert "number needed to harm" in extract_html_text(render_outcomes(result, 1))
    model = result.model
    assert len({build_target_display(result, target).denominator for target in model.targets}) == 1
    question = trade_off.format_weight_question(model, model.targets["bleed"])
    assert question == "One case of bleeding is as bad as how many cases of stroke?"


def test_interval_plot_is_invariant_to_outcome_direction(
    cohort, negated_cohort, make_record_result
):
    positions = [
        OutcomePanel(result, build_target_display(result), 1).interval_rows[0].position.estimate
        for result in (make_record_result(*cohort), make_record_result(*negated_cohort))
    ]
    assert positions[0] == pytest.approx(positions[1]) and positions[0] > 50


def test_refusal_omits_imputation_warning(cohort, make_patient_result):
    text = extract_html_text(render_refusal(make_patient_result(cohort[1])))
    assert text == f"Cannot say {wording.REFUSAL_MESSAGE} Too many values are unknown."


def test_explanation_omits_missing_covariate_and_uses_display_unit(make_record_result):
    study, model = load_study("lindner"), load_model("lindner")
    result = make_record_result(study, model)
    explanation = model.explain(result.patient.assign(ejecfrac=np.nan), "outcome-comparator")
    formatter = ExplanationFormatter(model, explanation.target)
    text = formatter.describe_prediction(explanation) + extract_html_text(
        render_factors(formatter, explanation)
    )
    assert explanation.contributions.ejecfrac and "jection" not in text
    assert build_target_display(result).unit == formatter.unit == "in 1,000"


def test_curve_at_horizon_matches_displayed_risks(make_record_result):
    study, model = load_study("breast-cancer"), load_model("breast-cancer")
    (curves,) = model.evidence.curves
    for row in range(10):
        if (result := make_record_result(study, model, row)).supported_arms:
            event_free_counts = re.findall(
                r"(\d+) with", describe_event_free_counts(result, curves, curves.measure.horizon)
            )
            assert [100 - int(count) for count in event_free_counts] == [
                *build_target_display(result).levels.values()
            ]


def test_arm_rows_show_observed_value_only_for_received_arm(cohort, make_record_result):
    record = cohort[0].table.iloc[6]
    rows = wording.build_arm_rows(make_record_result(*cohort, 6), cohort[1].targets.cost)
    assert {row["Option"]: row["Observed"] for row in rows if row["Observed"]} == {
        f"{record.arm} (received)": f"${record.cost:,.0f}"
    }
