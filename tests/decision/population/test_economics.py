import numpy as np
import pytest
from cohorts import make_cohort
from scipy.stats import norm

from ite_core import InputError
from ite_core.datasets.shipped import load_model
from ite_core.decision.population.economics import DRAW_COUNT, Economics, Value, appraise
from ite_core.effects.average_effects import Averages
from ite_core.outcomes.utility import Utility
from ite_core.reporting.sections.cost_effectiveness import format_icer
from ite_core.reporting.text.units import UnitFormatter
from ite_core.sampling.estimate import Estimate


def make_utility(direction, wtp):
    study = make_cohort(100).study(cost="cost", better="higher" if direction > 0 else "lower")
    return Utility(study.targets, wtp=wtp)


def make_normal_economics(direction, wtp):
    """The arm gains 0.1 (SD 0.05) for 2,000 (SD 800), with a correlation of 0.6."""
    means = np.array([[3.0, 10_000], [3 + 0.1 * direction, 12_000]])
    covariance = 0.6 * 0.05 * 800 * direction
    arm_covariance = np.array([[0.05**2, covariance], [covariance, 800**2]]) / 2
    averages = Averages(means, np.kron(np.eye(2), arm_covariance), 100, 100)
    return Economics(averages, make_utility(direction, wtp), np.zeros(2), 0)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("wtp", [10_000, 20_000, 50_000])
def test_net_benefit_acceptability_and_evpi_match_closed_forms(direction, wtp):
    economics = make_normal_economics(direction, wtp)
    mean = 0.1 * wtp - 2000
    standard_deviation = np.sqrt((0.05 * wtp) ** 2 + 800**2 - 2 * wtp * 0.6 * 0.05 * 800)
    net_benefit, z = economics.value(1).net_benefit, abs(mean) / standard_deviation
    assert (net_benefit.low, net_benefit.high) == pytest.approx(
        norm.interval(0.95, mean, standard_deviation)
    )
    probability = norm.cdf(mean / standard_deviation)
    assert economics.acceptability([wtp])[0] == pytest.approx(
        [1 - probability, probability], abs=0.015
    )
    expected_evpi = standard_deviation * (norm.pdf(z) - z * norm.sf(z))
    assert economics.evpi([wtp])[0] == pytest.approx(
        expected_evpi, abs=1.5 * standard_deviation / np.sqrt(DRAW_COUNT)
    )


def test_frontier_excludes_strict_and_extended_dominance():
    means = np.array([[0, 0], [1, 300], [2, 400], [1.5, 900], [3, 1400.0]])
    economics = Economics(Averages(means, np.eye(10), 9, 9), make_utility(1, 500), np.zeros(5), 0)
    assert economics.compute_efficiency_frontier() == {0: 0, 2: 200, 4: 1000}
    assert [economics.find_best_arm(wtp) for wtp in (199, 201, 999, 1001)] == [0, 2, 2, 4]


def test_added_price_shifts_cost_and_net_benefit_only(case):
    model = case(arms=3).model
    before, after = appraise(model), appraise(model, prices={"surgery": 700})
    drug, surgery = map(model.arm_names.index, ["Drug", "Surgery"])
    assert after.value(surgery).cost.low == pytest.approx(before.value(surgery).cost.low + 700)
    assert after.value(surgery).objective.high == pytest.approx(
        before.value(surgery).objective.high - 700
    )
    assert after.value(surgery).health == before.value(surgery).health
    assert after.value(drug) == before.value(drug)


@pytest.mark.parametrize(
    ("gain", "extra_cost", "expected_prefix"),
    [
        (0.5, 1000, "$2,000 per"),
        (0.5, -1000, "Dominant"),
        (-0.5, 1000, "Dominated"),
        (0, 1000, "Dominated"),
        (-0.5, -1000, "Saves money but harms: $2,000 saved"),
    ],
)
def test_icer_text_is_never_negative(case, gain, extra_cost, expected_prefix):
    value = Value(
        Estimate.from_standard_error(gain, 0.1), Estimate.from_standard_error(extra_cost, 10)
    )
    assert format_icer(value, UnitFormatter(case().model)).startswith(expected_prefix)


@pytest.mark.parametrize(
    ("cost", "arguments", "message"),
    [
        ("cost", {"wtp": -1}, "from 0 up"),
        ("cost", {"prices": {"Pills": 1}}, "No arm is called"),
        ("cost", {"prices": {"Drug": np.nan}}, "must be a number"),
        (None, {"wtp": 1}, "no cost"),
        (None, {"prices": {"Drug": "1"}}, "must be a number"),
    ],
)
def test_appraise_rejects_invalid_arguments(case, cost, arguments, message):
    with pytest.raises(InputError, match=message):
        appraise(case(cost=cost).model, **arguments)


def test_draws_are_in_range_and_match_interval():
    economics = appraise(load_model("lindner"))
    assert 0 <= economics.draws[..., 0].min() <= economics.draws[..., 0].max() <= 1
    expected = economics.value(1).net_benefit
    limits = np.quantile(economics.increment_draws[:, 1] @ [economics.wtp, -1], [0.025, 0.975])
    tolerance = 0.03 * (expected.high - expected.low)
    assert limits == pytest.approx([expected.low, expected.high], abs=tolerance)


def test_imprecise_averages_keep_draws_and_limits_in_range():
    targets = load_model("lindner").targets
    means, variances = np.array([[0.9, 500], [0.1, 400]]), np.square([0.2, 400, 0.2, 400])
    averages = Averages(means, np.diag(variances), 20, 20)
    economics = Economics(averages, Utility(targets, wtp=1e5), np.array([0, 100.0]), 0)
    assert (economics.draws[..., 1] >= economics.prices).all()
    assert economics.estimate_mean(1, targets.cost).low == 100
    value = economics.value(1)
    assert value.health.high == 1
    assert value.net_benefit.high == pytest.approx(1e5 - value.cost.low)
