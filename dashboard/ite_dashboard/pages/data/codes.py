"""Inputs for missing-value codes, and for columns exempt from the value checks."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from ite_core._util.text import format_values, split_list
from ite_core.study.values.code_detection import find_suspected_labels
from ite_core.study.values.step_inputs import find_step_input_codes
from ite_core.tables.cells import Label
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.draft import Draft


def confirm_suspected_codes(
    draft: Draft, names: Iterable[str | None], required_answers: dict[str, Any]
) -> None:
    """Ask about suspected missing-value codes in columns `names`, which `Study` would reject."""
    for name in dict.fromkeys(filter(None, names)):
        _render_code_prompt(
            draft, name, find_suspected_labels(draft.get_masked_column(name)), required_answers
        )


def confirm_step_input_codes(draft: Draft, required_answers: dict[str, Any]) -> None:
    """Ask about suspected missing-value codes that a preparation step would parse as numbers."""
    for name, cells in find_step_input_codes(draft.prepared).items():
        _render_code_prompt(draft, name, cells, required_answers)


def _render_code_prompt(
    draft: Draft, name: str, cells: tuple[Label, ...], required_answers: dict[str, Any]
) -> None:
    question = f"what {format_values(cells)} means in {name}"
    if name in draft.vouched or not cells or question in required_answers:
        return
    required_answers[question] = None
    st.warning(
        escape_markdown(f"“{name}” has what could be a code for unknown: {format_values(cells)}.")
    )
    with st.container(horizontal=True):
        codes = (*draft.missing.get(name, ()), *cells)
        unknown_key, real_key = (
            draft.get_widget_options(answer, name, cells)["key"] for answer in ("unknown", "real")
        )
        st.button("It means unknown", unknown_key, on_click=draft.set_codes, args=(name, codes))
        st.button("It is a real value", real_key, on_click=draft.vouch_for, args=(name,))


def render_codes_editor(draft: Draft) -> None:
    """Render an editor for every column's missing-value codes and for the vouched columns."""
    with st.expander("Codes for unknown, and columns to take as they stand"):
        for name, codes in draft.missing.items():
            _render_codes_input(draft, name, ", ".join(map(str, codes)))
        uncoded_columns = [name for name in draft.all_column_names if name not in draft.missing]
        key = draft.get_widget_options("coded", *draft.missing)["key"]
        if new_column := st.selectbox(
            "A column with codes for unknown", uncoded_columns, None, key=key
        ):
            _render_codes_input(draft, new_column, "")
        vouched_key = draft.get_widget_options("vouched", *draft.vouched)["key"]
        st.multiselect(
            "Columns to take as they stand",
            draft.all_column_names,
            draft.vouched,
            key=vouched_key,
            help="No value in them is taken for a code or an error.",
            on_change=lambda: setattr(draft, "vouched", tuple(st.session_state[vouched_key])),
        )


def _render_codes_input(draft: Draft, name: str, codes: str) -> None:
    key = draft.get_widget_options("codes", name, codes)["key"]
    st.text_input(
        escape_markdown(f"Codes for unknown in {name}"),
        codes,
        key=key,
        placeholder="998, 999",
        on_change=lambda: draft.set_codes(name, split_list(st.session_state[key])),
    )
