"""Comparison of a version-1 model's predictions with those that its release recorded."""

import numpy as np
import pandas as pd


def assert_matches_recorded(actual, recorded, is_risk):
    """Assert equality with `recorded`, after truncating its limits to their possible range."""
    expected = recorded.copy()
    for name, max_mean in {"outcome": 1, "cost": np.inf}.items():
        if f"{name}_arm" in expected:
            is_bounded = pd.Series(is_risk, expected.index) | (name == "cost")
            mean, effect = expected[f"{name}_arm"].where(is_bounded), expected[f"{name}_effect"]
            low, high = f"{name}_effect_low", f"{name}_effect_high"
            expected[low] = expected[low].clip(lower=effect - 0.99 * mean.clip(0))
            expected[high] = expected[high].clip(upper=effect + 0.99 * (max_mean - mean))
    if "net_benefit" in expected:
        expected = truncate_net_benefit(expected)
    pd.testing.assert_frame_equal(
        actual[expected.columns], expected, rtol=1e-3, atol=1e-4, check_dtype=False
    )
    has_estimate = actual.outcome_effect.notna()
    assert actual.probability_of_benefit[has_estimate].between(0, 1).all()


def truncate_net_benefit(table):
    """Keep net benefit's limits within those that the outcome's and the cost's limits allow."""
    signed_wtp = ((table.net_benefit + table.cost_effect) / table.outcome_effect).round()
    health_limits = table[["outcome_effect_low", "outcome_effect_high"]].mul(signed_wtp, axis=0)
    lowest = health_limits.min(axis=1) - table.cost_effect_high
    highest = health_limits.max(axis=1) - table.cost_effect_low
    return table.assign(
        net_benefit_low=table.net_benefit_low.clip(lower=lowest),
        net_benefit_high=table.net_benefit_high.clip(upper=highest),
    )
