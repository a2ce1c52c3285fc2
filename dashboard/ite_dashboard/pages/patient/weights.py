"""Utility inputs: outcome weights, the weight on health against cost, and prices."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from ite_core._util.text import append_unit
from ite_core.decision.patient.result import PatientResult
from ite_core.decision.patient.trade_off import TradeOff
from ite_core.decision.prices import (
    MAX_MONETARY_INPUT,
    get_stated_price,
    price_to_weight,
    weight_to_rounded_price,
)
from ite_core.outcomes.target import Target
from ite_core.reporting.aid.preference import render_preference_strip, render_verdict
from ite_core.reporting.text import trade_off as trade_off_text
from ite_core.reporting.text.answer import (
    PROBABILITY_CAVEAT,
    describe_min_benefit_probability,
)
from ite_core.reporting.text.rounding import format_number
from ite_core.reporting.text.target_display import build_target_display
from ite_core.reporting.text.units import UnitFormatter
from ite_dashboard.components.session_inputs import SessionInputs, bind_widget
from ite_dashboard.components.text import escape_label, escape_markdown
from ite_dashboard.session import state

_ROUND_MANTISSAS = (1, 1.5, 2, 3, 5, 7)
_HEALTH_WEIGHT_GRID = np.linspace(0, 1, 51).tolist()


def render_weight_controls(inputs: SessionInputs, result: PatientResult, arm: int) -> None:
    """Render the first slider and the resulting advice, with any other sliders in an expander."""
    targets = inputs.model.targets
    sliders: list[Callable[[], None]] = [
        *(
            partial(_render_outcome_weight_slider, inputs, result, outcome)
            for outcome in targets.secondary_outcomes
        ),
        *([partial(_render_health_weight_slider, inputs, result)] if targets.cost else []),
        partial(_render_min_benefit_slider, inputs, result, arm),
    ]
    sliders.pop(0)()
    if not sliders:
        return
    details = [trade_off_text.describe_cost_caveat(result)]
    if targets.cost and not get_stated_price(inputs.model) and inputs.wtp == inputs.reference_wtp:
        details.append("That price is only a round starting value: enter your own.")
    st.html(render_verdict(trade_off_text.describe_preference(result), details))
    label = "More weights and prices" if targets.cost else "More weights"
    expander = st.expander(
        label, key=state.make_widget_key("more-weights"), on_change="rerun", type="compact"
    )
    if expander.open:
        with expander:
            if targets.cost:
                _render_price_inputs(inputs)
            for slider in sliders:
                slider()


def _render_outcome_weight_slider(
    inputs: SessionInputs, result: PatientResult, outcome: Target
) -> None:
    """Render a slider of round values, from about 0.01 to 100 times `outcome.weight`."""
    exponent = round(math.log10(outcome.weight or 1))
    round_values = [
        float(f"{mantissa}e{exponent + power}")
        for power in range(-2, 2)
        for mantissa in _ROUND_MANTISSAS
    ]
    weight = inputs.weights.get(outcome.name, outcome.weight)
    slider_values = sorted({0.0, *round_values, 10.0 ** (exponent + 2), outcome.weight, weight})
    st.select_slider(
        escape_markdown(trade_off_text.format_weight_question(inputs.model, outcome)),
        slider_values,
        weight,
        format_func=format_number,
        **bind_widget(f"weight-{outcome.index}", weight, partial(inputs.set_weight, outcome.name)),
    )
    trade_off = TradeOff.with_outcome(result, outcome, slider_values[-1])
    st.html(
        render_preference_strip(
            trade_off,
            slider_values,
            trade_off_text.describe_weight_thresholds(result, outcome, slider_values[-1]),
        )
    )


def _render_health_weight_slider(inputs: SessionInputs, result: PatientResult) -> None:
    def set_wtp_from_weight(weight: float) -> None:
        inputs.wtp = (
            weight_to_rounded_price(weight, inputs.reference_wtp, 3) if weight < 1 else None
        )

    weight = (
        1.0 if inputs.wtp is None else round(price_to_weight(inputs.wtp, inputs.reference_wtp), 2)
    )
    label = "Weight on health, from 0 (only cost counts) to 1 (only health)"
    st.slider(label, 0.0, 1.0, weight, 0.01, **bind_widget("weight", weight, set_wtp_from_weight))
    trade_off = TradeOff.with_cost(result, inputs.reference_wtp)
    st.html(
        render_preference_strip(
            trade_off,
            _HEALTH_WEIGHT_GRID,
            trade_off_text.describe_price_thresholds(result, inputs.reference_wtp),
        )
    )


def _render_price_inputs(inputs: SessionInputs) -> None:
    units = UnitFormatter(inputs.model)

    def render_money_input(
        title: str, value: float | None, on_change: Callable, min_value: float = 0.0
    ) -> None:
        st.number_input(
            escape_label(append_unit(title, units.currency)),
            min_value,
            MAX_MONETARY_INPUT,
            value,
            inputs.reference_wtp / 10,
            "%.15g",
            **bind_widget(title, value, on_change),
        )

    def set_reference_wtp(price: float | None) -> None:
        inputs.reference_wtp = price or inputs.reference_wtp

    with st.container(key="line-field-prices", gap="xxsmall"):
        title = f"Willingness to pay per {units.health_unit}"
        render_money_input(title, inputs.wtp, partial(setattr, inputs, "wtp"))
        render_money_input("The same at a weight of 0.5", inputs.reference_wtp, set_reference_wtp)
        for name in inputs.model.arm_names[1:]:
            price, on_change = inputs.prices.get(name, 0.0), partial(inputs.set_price, name)
            render_money_input(f"Price added to {name}", price, on_change, -MAX_MONETARY_INPUT)


def _render_min_benefit_slider(inputs: SessionInputs, result: PatientResult, arm: int) -> None:
    formatter, patient = build_target_display(result), inputs.patient
    step, max_value = formatter.benefit_slider_scale
    st.slider(
        escape_markdown(
            append_unit("The smallest benefit that would be worth having", formatter.unit)
        ),
        0.0,
        max_value,
        patient.min_benefit,
        step,
        format="%g",
        **bind_widget("smallest", patient.min_benefit, partial(setattr, patient, "min_benefit")),
    )
    st.html(
        render_verdict(
            describe_min_benefit_probability(result, arm, patient.min_benefit), [PROBABILITY_CAVEAT]
        )
    )
