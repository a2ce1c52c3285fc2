"""Lock a model for clinicians."""

from datetime import date

import pandas as pd
import streamlit as st

from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.reporting.text.units import UnitFormatter
from ite_core.study.card import Card
from ite_dashboard.components.saved_entries import save_and_open_model
from ite_dashboard.components.text import escape_label, escape_markdown
from ite_dashboard.pages.models.details import render_stored_text
from ite_dashboard.session import state


def render_lock_form(model: Model) -> None:
    card = model.card or Card("", "", "")
    st.markdown(
        "A locked model carries the words that a clinician needs to use it alone. Download it, and "
        "`ite-dashboard --model FILE` shows its Patient page and nothing else."
    )
    with st.form(state.make_widget_key("lock"), border=False, enter_to_submit=False):
        question = st.text_input("The clinical question", card.question, max_chars=150)
        left, right = st.columns(2)
        eligibility = left.text_area("Who is eligible", card.eligibility)
        harms = right.text_area("Harms that the model leaves out", card.harms)
        with st.container(horizontal=True):
            version = st.text_input("Version", card.version, max_chars=20)
            review_date = st.date_input(
                "Review date", _parse_review_date(card), format="YYYY-MM-DD"
            )
            wtp = render_price_input(model, "Threshold", "lock-price")
        definitions = _render_definitions_editor(model, card)
        render_stored_text(model)
        if st.form_submit_button("Lock and save", type="primary"):
            iso_review_date = review_date.isoformat() if review_date else ""
            _lock_and_save_model(
                model,
                Card(
                    question, eligibility, harms, definitions, wtp, version or "1", iso_review_date
                ),
            )


def _lock_and_save_model(model: Model, card: Card) -> None:
    if card.overdue(date.today()):
        raise InputError("The review date has passed. Give a later one.")
    if model.card and card != model.card and card.version == model.card.version:
        raise InputError(f"Version {card.version} has other words. Give this one a new version.")
    locked_model = model.lock(card)
    st.toast(
        escape_markdown(f"Locked and saved as version {card.version}."), icon=":material/lock:"
    )
    save_and_open_model(locked_model, f"{card.question} (locked, version {card.version})")


def _parse_review_date(card: Card) -> date | None:
    return date.fromisoformat(card.review_date) if card.review_date else None


def render_price_input(model: Model, title: str, name: str) -> float | None:
    if not model.setup.cost:
        return None
    currency = model.setup.about.currency or "cost"
    label = f"{title}: {currency} per {UnitFormatter(model).health_unit} (optional)"
    default_price = float(model.card.wtp) if model.card and model.card.wtp is not None else None
    # With `min_value`, the browser would submit the last valid price instead of a negative one.
    key = state.make_widget_key(name)
    return st.number_input(
        escape_label(label), value=default_price, format="%.15g", key=key, width=400
    )


def _render_definitions_editor(model: Model, card: Card) -> dict[str, str]:
    heading, covariates = "How and when it is measured", model.schema.covariates
    rows = [
        {"Input": covariate.label, heading: card.definitions.get(covariate.name, "")}
        for covariate in covariates
    ]
    edited_table = st.data_editor(
        pd.DataFrame(rows),
        hide_index=True,
        disabled=["Input"],
        key=state.make_widget_key("definitions"),
    )
    definitions = zip(model.schema.names, edited_table[heading].fillna(""), strict=True)
    return {name: text.strip() for name, text in definitions if text.strip()}
