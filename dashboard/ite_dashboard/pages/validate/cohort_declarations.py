"""Inputs for the declarations that resolve validation errors in a new cohort."""

import pandas as pd
import streamlit as st

from ite_core._util.text import split_list
from ite_core.study.setup import Setup
from ite_core.validation.declarations import CohortDeclarations
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state


def render_declarations_form(table: pd.DataFrame, setup: Setup) -> CohortDeclarations:
    is_randomised = st.checkbox(
        "This cohort was randomised",
        setup.randomised,
        key=state.make_widget_key("cohort-randomised"),
    )
    columns = [*map(str, table.columns)]
    with st.expander("Codes for unknown, and columns to take as they stand"):
        coded_columns = st.multiselect("Columns with codes for unknown", columns)
        missing_codes = {
            name: split_list(
                st.text_input(
                    escape_markdown(f"Codes for unknown in {name}"), placeholder="998, 999"
                )
            )
            for name in coded_columns
        }
        trusted_columns = st.multiselect(
            "Columns to take as they stand",
            columns,
            help="No value in them is taken for a code or an error.",
        )
    return CohortDeclarations(is_randomised, missing_codes, trusted_columns)
