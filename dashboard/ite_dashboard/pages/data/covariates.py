"""Covariate selection, with an editor for each covariate's type, label and unit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from ite_core.study.setup import About
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import KINDS
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.draft import Draft, get_column_entry


@dataclass(frozen=True)
class CovariateSelection:
    names: tuple[str, ...]
    types: dict[str, str]
    labels: dict[str, str]
    units: dict[str, str]
    is_confirmed: bool  # whether the user confirmed that all were measured before treatment


def render_covariate_form(draft: Draft, reserved_columns: list[str | None]) -> CovariateSelection:
    available_columns = [name for name in draft.columns if name not in reserved_columns]
    previous = set(map(normalise_label, draft.get_previous("covariates") or ()))
    selected = st.multiselect(
        "Covariates",
        available_columns,
        [name for name in available_columns if normalise_label(name) in previous],
        placeholder="Choose what was known before treatment",
        **draft.get_widget_options("covariates"),
    )
    if not (names := tuple(selected)):
        return CovariateSelection((), {}, {}, {}, False)
    rows = _render_covariate_editor(draft, names)
    for name in names:
        if remark := draft.columns[name].remark:
            st.caption(escape_markdown(f"{name}: {remark}"))
    is_confirmed = st.checkbox(
        "Each of these was known before treatment began",
        set(names) <= draft.confirmed_covariates,
        help="Adjusting for anything that treatment can change, such as length of stay, biases "
        "every result.",
        **draft.get_widget_options("before", *sorted(names)),
    )
    types = {
        name: row["Type"] for name, row in rows.items() if _has_explicit_type(draft, name, row)
    }
    labels, units = (
        {name: row[heading].strip() for name, row in rows.items() if (row[heading] or "").strip()}
        for heading in ("Label", "Unit")
    )
    return CovariateSelection(names, types, labels, units, is_confirmed)


def _has_explicit_type(draft: Draft, name: str, row: dict[str, Any]) -> bool:
    """Return whether the type is explicit. Inferred types remain subject to the data check."""
    suggestion = draft.columns[name]
    is_proposed = bool(suggestion.remark) and suggestion.is_usable and suggestion.kind != "flag"
    return (
        is_proposed
        or row["Type"] != suggestion.kind
        or bool(get_column_entry(name, draft.get_previous("types") or {}))
    )


def _render_covariate_editor(draft: Draft, names: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """Render the editor and return its rows. Edits are stored by name, since row indices shift."""
    about, types = draft.get_previous("about") or About(), draft.get_previous("types") or {}
    rows = {
        name: {
            "Column": name,
            "Type": get_column_entry(name, types) or draft.columns[name].kind,
            "Label": get_column_entry(name, about.labels),
            "Unit": get_column_entry(name, about.units),
            "Values": draft.columns[name].distinct_count,
            "Missing": draft.columns[name].missing_count,
        }
        | draft.edits.get(name, {})
        for name in names
    }
    editor_key = draft.get_widget_options("editor", *names)["key"]

    def store_edits() -> None:
        for row_index, changes in st.session_state[editor_key]["edited_rows"].items():
            draft.edits.setdefault(names[int(row_index)], {}).update(changes)

    st.data_editor(
        pd.DataFrame(rows.values()),
        key=editor_key,
        on_change=store_edits,
        hide_index=True,
        disabled=["Column", "Values", "Missing"],
        column_config={"Type": st.column_config.SelectboxColumn(options=KINDS, required=True)},
    )
    st.caption("Double-click a type, label or unit to change it. In a flag, a blank means no.")
    return rows
