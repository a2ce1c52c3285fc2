"""The form for a study's display metadata (`About`): title, labels, units and cost basis."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from ite_core.outcomes.spec import LIFE_YEARS, RISK, TIME
from ite_core.study.setup import About
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.covariates import CovariateSelection
from ite_dashboard.pages.data.draft import Draft, get_column_entry

_MAX_TEXT_LENGTH = 150
_PRICE_UNIT_BY_MEASURE = {RISK: "one event", TIME: "one unit", LIFE_YEARS: "one life year"}
_COST_BASIS_FIELDS = {
    "currency": ("Currency", "$, £ or EUR"),
    "perspective": ("Whose cost (perspective)", "The hospital's"),
    "price_year": ("Price year", "2024"),
    "discounting": ("Discounting", "3.5% a year, or none"),
}


def render_about_form(draft: Draft, roles: dict[str, Any], selection: CovariateSelection) -> About:
    previous = draft.get_previous("about") or About(Path(draft.name).stem[:_MAX_TEXT_LENGTH])
    outcome, cost, is_binary = roles["outcome"], roles["cost"], roles["event"] is not None
    labels, units = dict(selection.labels), dict(selection.units)

    def render_text_input(
        container: Any, label: str, default: str, example: str, scope: object = None
    ) -> str:
        widget_options = draft.get_widget_options(label, scope)
        placeholder = f"e.g. {example}"
        return container.text_input(
            label, default, _MAX_TEXT_LENGTH, placeholder=placeholder, **widget_options
        ).strip()

    left, right = st.columns(2)
    fields: dict[str, Any] = {
        "title": render_text_input(
            left, "Study title", previous.title, "Heart clinic, 2020 to 2024"
        )
        or About().title,
        "horizon": render_text_input(right, "Time horizon", previous.horizon, "One year"),
    }
    outcome_inputs = [("Outcome's name", "Outcome's unit", outcome, is_binary)] if outcome else []
    for other in roles["others"]:
        escaped_column = escape_markdown(other.column)
        outcome_inputs.append(
            (
                f"Name of {escaped_column}",
                f"Unit of {escaped_column}",
                other.column,
                other.event is not None,
            )
        )
    for name, unit, column, is_event in outcome_inputs:
        left, right = st.columns(2)
        example = "Death" if roles.get("time") else "Readmitted within a year"
        labels[column] = render_text_input(
            left, name, get_column_entry(column, previous.labels), example, column
        )
        if not is_event:
            units[column] = render_text_input(
                right, unit, get_column_entry(column, previous.units), "QALYs", column
            )
    if cost:
        measure = roles.get("measure", RISK)
        first, *others = [*st.columns(3), *st.columns(3)]
        labels[cost] = render_text_input(
            first, "Cost's name", get_column_entry(cost, previous.labels), "Cost of care", cost
        )
        for container, (name, (label, example)) in zip(
            others, _COST_BASIS_FIELDS.items(), strict=False
        ):
            fields[name] = render_text_input(container, label, getattr(previous, name), example)
        price_options = draft.get_widget_options("price", outcome, measure)
        # A reference price applies only to the outcome and measure that it was given for.
        if draft.get_previous("about", outcome=outcome, measure=measure):
            st.session_state.setdefault(price_options["key"], previous.reference_price)
        price_unit = _PRICE_UNIT_BY_MEASURE[roles.get("measure") or (RISK if is_binary else TIME)]
        fields["reference_price"] = (
            others[-1].number_input(
                f"Reference price of {price_unit}",
                0.0,
                value=None,
                format="%.15g",
                help="What one unit of health is worth. It sets the middle of the weight slider.",
                **price_options,
            )
            or None
        )
    fields["simulated"] = st.checkbox(
        "These patients are simulated", previous.simulated, **draft.get_widget_options("simulated")
    )
    non_empty = [
        {name: text for name, text in entries.items() if text} for entries in (labels, units)
    ]
    return replace(previous, labels=non_empty[0], units=non_empty[1], **fields)
