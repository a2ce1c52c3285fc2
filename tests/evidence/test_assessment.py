from dataclasses import replace

import numpy as np
import pytest

from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
from ite_core.outcomes.utility import Utility


def assert_within_parts(table, total, weights):
    weighted_limits = np.array(
        [table[[f"{part}_low", f"{part}_high"]] * weight for part, weight in weights.items()]
    )
    tolerance = 1e-9 * np.abs(weighted_limits).max()
    assert (table[f"{total}_low"] >= weighted_limits.min(axis=2).sum(axis=0) - tolerance).all()
    assert (table[f"{total}_high"] <= weighted_limits.max(axis=2).sum(axis=0) + tolerance).all()
    assert table[total].between(table[f"{total}_low"], table[f"{total}_high"]).all()


@pytest.mark.parametrize("wtp", [0, 100_000, 580_000])
@pytest.mark.parametrize("raw", [False, True])
def test_net_benefit_limits_lie_within_health_and_cost_limits(wtp, raw):
    table = load_model("lindner").predict(load_study("lindner").table, wtp, raw).dropna()
    assert_within_parts(table, "net_benefit", {"outcome_effect": -wtp, "cost_effect": -1})


@pytest.fixture(scope="module")
def rare_events(strokes_and_bleeds):
    """An assessment with random risks near zero and errors large enough to truncate limits."""
    study, model = strokes_and_bleeds
    rng, assessment = np.random.default_rng(0), model.assess(study.table.head(500))
    standard_errors = rng.uniform(0.001, 0.03, (500, 1, 2))
    covariance = (
        standard_errors[..., None] * standard_errors[..., None, :] * np.array([[1, 0.3], [0.3, 1]])
    )
    return replace(assessment, expected=rng.uniform(0, 0.06, (500, 2, 2)), covariance=covariance)


def test_net_health_limits_lie_within_each_outcomes_limits(rare_events):
    table = rare_events.to_frame(Utility(rare_events.targets, {"bleed": 3.0}), blank=False)
    assert_within_parts(table, "net_health", {"outcome_effect": -1, "bleed_effect": -3})


def test_probability_beyond_a_limit_is_at_most_one_tail(rare_events):
    weights = Utility(rare_events.targets, {"bleed": 3.0}).health
    _, low, high = rare_events.estimate_combination(weights)
    assert rare_events.probability(weights, high + 1e-9).max() <= 0.025
    assert rare_events.probability(weights, low - 1e-9).min() >= 0.975
