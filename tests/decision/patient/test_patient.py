from dataclasses import replace

import numpy as np
import pytest

from ite_core import InputError
from ite_core.decision.patient.imputation_scenarios import assess_imputations
from ite_core.decision.patient.records import find_record
from ite_core.decision.patient.trade_off import TradeOff, find_preferred_arm
from ite_core.decision.prices import price_to_weight, weight_to_price
from ite_core.explain.case import ReferenceSample
from ite_core.explain.cohort import rank_by_importance


def with_utility(result, **overrides):
    return replace(result, utility=replace(result.utility, **overrides))


def test_default_record_switches_arm_near_middle_weight(cohort, make_record_result):
    default_result = make_record_result(*cohort)
    (switch,) = TradeOff.with_cost(default_result, 50_000).find_switch_points()
    assert 1 / 3 < switch.weight < 2 / 3
    at_switch = default_result.model.predict(
        default_result.patient, wtp=weight_to_price(switch.weight, 50_000)
    )
    assert at_switch.net_benefit[0] == pytest.approx(0, abs=0.01)


def test_preferred_arm_agrees_with_net_benefit_interval(cohort, make_record_result):
    study, model = cohort
    results, observed_cases = [make_record_result(study, model, row) for row in range(25)], set()
    for wtp in (0, 20_000, 150_000):
        for row, prediction in model.predict(study.table[:25], wtp=wtp).dropna().iterrows():
            preferred = find_preferred_arm(with_utility(results[row], wtp=wtp))
            assert preferred.arm == (prediction.net_benefit > 0)
            assert bool(preferred.overlapping_arms) == (
                prediction.net_benefit_low < 0 < prediction.net_benefit_high
            )
            assert preferred == TradeOff.with_cost(results[row], 5e4).evaluate_at(
                price_to_weight(wtp, 5e4)
            )
            observed_cases.add((preferred.arm, bool(preferred.overlapping_arms)))
    assert len(observed_cases) >= 3


def test_preferred_arm_is_invariant_to_outcome_direction(
    cohort, negated_cohort, make_record_result
):
    for row in range(30):
        higher, lower = (make_record_result(*fitted, row) for fitted in (cohort, negated_cohort))
        assert lower.get_status(1) == higher.get_status(1)
        for weight in (0.1, 0.6, 1):
            preferences = [
                TradeOff.with_cost(result, 50_000).evaluate_at(weight) for result in (higher, lower)
            ]
            assert preferences[0] == preferences[1]


def test_switch_points_order_three_arms(three_arms, make_patient_result):
    trade_off = TradeOff.with_cost(make_patient_result(three_arms[1], age=60, site="A"), 2000)
    switches = trade_off.find_switch_points()
    assert [(switch.arm_before, switch.arm_after) for switch in switches] == [(0, 1), (1, 2)]
    prices = [weight_to_price(switch.weight, 2000) for switch in switches]
    assert prices == pytest.approx([1e3, 3e3], rel=0.2)
    # Both arms clearly beat the comparator, which does not separate them from each other.
    assert trade_off.evaluate_at(price_to_weight(3300, 2000)).overlapping_arms in ([1], [2])


def test_unsupported_arm_has_no_estimate_and_is_never_preferred(three_arms, make_patient_result):
    result = make_patient_result(three_arms[1], age=60, site="A")
    grades = replace(result.assessment.support, grades=np.array([[0, 0, 2]]))
    partial = replace(result, assessment=replace(result.assessment, support=grades))
    assert (result.best_health_arm, partial.best_health_arm, find_preferred_arm(partial).arm) == (
        2,
        1,
        1,
    )
    assert list(partial.estimate_effects(result.model.targets.cost)) == [1]


def test_switch_point_equates_weighted_harm_and_benefit(strokes_and_bleeds, make_record_result):
    result = make_record_result(*strokes_and_bleeds)
    (switch,) = TradeOff.with_outcome(
        result, result.model.targets["bleed"], 100
    ).find_switch_points()
    assert (switch.arm_before, switch.arm_after, switch.weight) == (
        1,
        0,
        pytest.approx(2, rel=0.25),
    )
    table = result.model.predict(result.patient, weights={"bleed": switch.weight})
    assert table.net_health[0] == pytest.approx(0, abs=1e-6)


def test_added_price_shifts_cost_and_net_benefit_only(cohort, make_record_result):
    unpriced = with_utility(make_record_result(*cohort), wtp=50_000)
    priced, cost = replace(unpriced, prices={"New treatment": 700.0}), unpriced.model.targets.cost
    assert priced.estimate_health_gain(1) == unpriced.estimate_health_gain(1)
    assert priced.estimate_effects(cost)[1].low == pytest.approx(
        unpriced.estimate_effects(cost)[1].low + 700
    )
    assert priced.estimate_average_effects(cost)[1].high == pytest.approx(
        unpriced.estimate_average_effects(cost)[1].high + 700
    )
    before, after = (
        result.estimate_combination(unpriced.utility.objective)[1] for result in (unpriced, priced)
    )
    assert after.estimate == pytest.approx(before.estimate - 700)


def test_missing_covariate_is_decisive_only_if_imputations_disagree(cohort, make_patient_result):
    study, model = cohort
    reference, names, observed_cases = ReferenceSample(model), model.schema.names, set()
    for row in range(12):
        values = study.table.iloc[row][names].to_dict()
        result = with_utility(make_patient_result(model, **values | {"severity": None}), wtp=50_000)
        levels = study.table.severity.dropna().unique()
        imputed_results = [
            with_utility(make_patient_result(model, **values | {"severity": level}), wtp=5e4)
            for level in levels
        ]
        decisions = {
            (case.get_status(1), find_preferred_arm(case).arm)
            for case in (result, *imputed_results)
        }
        if all(case.supported_arms for case in (result, *imputed_results)):
            decisive = names.index("severity") in assess_imputations(
                result, reference
            ).find_decisive_covariates(result)
            assert decisive == (len(decisions) > 1)
            observed_cases.add(decisive)
    assert True in observed_cases


def test_irrelevant_covariate_is_not_decisive_and_ranks_last(
    deaths, three_arms, make_patient_result
):
    result = make_patient_result(deaths[1], age=60)
    assert (
        assess_imputations(result, ReferenceSample(deaths[1])).find_decisive_covariates(result)
        == []
    )
    model = three_arms[1]
    assert [model.schema.names[index] for index in rank_by_importance(ReferenceSample(model))] == [
        "age",
        "site",
    ]


def test_find_record_requires_full_identifier(cohort):
    assert find_record(cohort[0], " p0007 ") == 6
    with pytest.raises(InputError, match="No records"):
        find_record(cohort[0], "P000")
