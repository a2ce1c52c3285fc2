import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ite_core import Study, fit
from ite_core.decision.prices import (
    get_default_price,
    get_reference_price,
    price_to_weight,
    weight_to_price,
)
from ite_core.reporting.text.rounding import format_estimate_parts
from ite_core.reporting.text.target_display import TargetDisplay
from ite_core.reporting.text.units import UnitFormatter, classify_quadrant, format_arm_names
from ite_core.sampling.estimate import Estimate
from ite_core.study.setup import About

SEEDED_SETTINGS = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def make_mortality_study(*arms):
    table = pd.DataFrame(
        {"arm": arms * 20, "alive": ["No"] * 20 + ["Yes"] * 20, "age": np.arange(40)}
    )
    roles = {"outcome": "alive", "event": "No", "better": "lower", "covariates": ["age"]}
    return Study(table, treatment="arm", comparator=arms[0], about=About(currency="$"), **roles)


UNITS = UnitFormatter(make_mortality_study("Usual", "Drug"))


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        ((0.25123, 0.1134, 0.3891), ("0.25", "0.11", "0.39")),
        ((1234.5, -310.0, 2779.0), ("1,200", "−300", "2,800")),
        ((0.2, 0.004, 0.396), ("0.20", "0.004", "0.40")),
        ((-0.001, -0.301, 0.299), ("0.00", "−0.30", "0.30")),
    ],
)
def test_estimate_precision_follows_interval_width(estimate, expected):
    assert format_estimate_parts(Estimate(*estimate)) == expected


@SEEDED_SETTINGS
@given(st.floats(-20, 20), st.floats(1, 10), st.integers(-6, 9))
def test_rounding_bounds_error_and_preserves_sign_of_limits(margins, size, power):
    margin = size * 10.0**power
    estimate = Estimate(*((round(margins, 3) + step) * margin for step in (0, -1, 1)))
    for text, exact in zip(
        format_estimate_parts(estimate)[1:], (estimate.low, estimate.high), strict=True
    ):
        assert abs(parse_number(text) - exact) <= margin / 7.99
        assert (parse_number(text) > 0, parse_number(text) < 0) == (exact > 0, exact < 0)


@pytest.mark.parametrize(
    ("comparator", "effect", "levels", "difference"),
    [
        (18.2, (-6.1, -11.2, -1.1), ("18", "12"), "6 fewer in 100 (1 to 11)"),
        (17.6, (-5.2, -9.0, 1.6), ("18", "13"), "5 fewer in 100 (9 fewer to 2 more)"),
        (0.3, (0.1, -1.0, 1.2), ("under 1", "under 1"), "about the same (1 fewer to 1 more)"),
        (96.0, (3.8, 0.3, 7.3), ("96", "over 99"), "4 more in 100 (0.3 to 7)"),
    ],
)
def test_displayed_counts_match_displayed_difference(comparator, effect, levels, difference):
    display = TargetDisplay(UNITS, UNITS.target, 100, comparator, {1: Estimate(*effect)}, {})
    assert (display.format_bare_level(0), display.format_bare_level(1)) == levels
    assert display.format_effect(1) == difference


def test_units_format_event_label_and_negative_currency():
    assert UNITS.outcome_label == "alive: No"
    assert UNITS.format_wtp(50_000) == "$50,000 per event averted"
    assert UNITS.format_money_interval(Estimate(-1234, -2779, 310)) == "−$1,200 (−$2,800 to $300)"


def test_coded_arm_names_include_column():
    assert format_arm_names(make_mortality_study(0, "1")) == ["“arm = 0”", "“arm = 1”"]
    assert format_arm_names(make_mortality_study("None", "10 mg")) == ["None", "10 mg"]


def test_classify_quadrant_covers_all_signs():
    assert [classify_quadrant(gain, cost) for gain in (1, -1) for cost in (1, -1)] == [
        "better health at extra cost",
        "better health and saves money",
        "harms and costs more",
        "saves money but harms",
    ]


def test_weight_and_price_are_inverses():
    weights, prices = [0, 0.2, 0.5, 0.75, 1], [0, 5000, 20_000, 60_000, math.inf]
    assert [weight_to_price(weight, 20_000) for weight in weights] == pytest.approx(prices)
    assert [price_to_weight(price, 20_000) for price in prices] == pytest.approx(weights)


def test_reference_price_ignores_cost_outlier(eight_arms):
    study, model = eight_arms
    table = study.table.copy()
    table.loc[0, "cost"] = 1e9
    outlier_model = fit(
        Study.from_setup(table, replace(study.setup, vouched=("cost",))), "constant"
    )
    assert get_reference_price(outlier_model) == get_reference_price(model) == 5000


def test_default_price_uses_card_wtp_including_zero(cohort, card):
    model = cohort[1]
    assert get_default_price(model) == 50_000
    assert (get_default_price(model.lock(card)), get_reference_price(model.lock(card))) == (
        30_000,
        50_000,
    )
    assert get_default_price(model.lock(replace(card, wtp=0.0))) == 0
