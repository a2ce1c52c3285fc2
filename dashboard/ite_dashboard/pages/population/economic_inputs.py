"""The economic inputs: prices, willingness to pay, budget and outcome weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import Economics
from ite_core.decision.prices import MAX_MONETARY_INPUT
from ite_core.model import Model
from ite_core.reporting.charts.population import format_money_title
from ite_core.reporting.text.units import UnitFormatter
from ite_dashboard.components import session_inputs
from ite_dashboard.components.session_inputs import SessionInputs, bind_widget
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state

_WIDTH = 250


def render_economic_inputs(model: Model) -> tuple[Economics, Budget]:
    inputs = session_inputs.get_inputs()
    with st.container(border=True, horizontal=True, vertical_alignment="bottom"):
        _render_cost_inputs(inputs)
        for outcome in model.targets.secondary_outcomes:
            weight = float(inputs.weights.get(outcome.name, outcome.weight))
            binding = bind_widget(
                f"worth-{outcome.name}", weight, partial(inputs.set_weight, outcome.name)
            )
            label = escape_markdown(
                f"Weight of {outcome.label}, against {model.targets.main.label}"
            )
            st.number_input(
                label, 0.0, MAX_MONETARY_INPUT, weight, 0.1, "%.15g", width=_WIDTH, **binding
            )
    return inputs.economics, inputs.budget if inputs.has_cost else Budget()


def _render_cost_inputs(inputs: SessionInputs) -> None:
    units = UnitFormatter(inputs.model)

    def render_money_input(
        title: str, value: float | None, on_change: Callable, min_value: float, step: float
    ) -> None:
        label, binding = (
            escape_markdown(format_money_title(title, units)),
            bind_widget(title, value, on_change),
        )
        st.number_input(
            label, min_value, MAX_MONETARY_INPUT, None, step, "%.15g", width=_WIDTH, **binding
        )

    def update_budget(name: str, value: Any) -> None:
        inputs.budget = replace(inputs.budget, **{name: value})

    for arm in inputs.model.arm_names[1:]:
        title = f"Price {'added to' if inputs.model.targets.cost else 'of'} {arm}"
        render_money_input(
            title,
            inputs.prices.get(arm, 0.0),
            partial(inputs.set_price, arm),
            -MAX_MONETARY_INPUT,
            100.0,
        )
    if not inputs.has_cost:
        return
    title = f"Willingness to pay per {units.health_unit}"
    render_money_input(
        title,
        float(inputs.economics.wtp),
        partial(setattr, inputs, "wtp"),
        0.0,
        inputs.reference_wtp / 10,
    )
    if state.get_study() is not None:
        render_money_input(
            "Extra budget", inputs.budget.total, partial(update_budget, "total"), 0.0, 100_000.0
        )
        eligible_count = inputs.budget.eligible
        binding = bind_widget("eligible", eligible_count, partial(update_budget, "eligible"))
        st.number_input(
            "Eligible patients", 1, 10**10, eligible_count, 1000, width=_WIDTH, **binding
        )
