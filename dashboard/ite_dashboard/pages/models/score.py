"""Batch scoring of an uploaded patient file, which is neither cached nor saved."""

import streamlit as st

from ite_core.exports import to_csv
from ite_core.model import Model
from ite_core.reporting.writers.prediction_table import build_prediction_table
from ite_dashboard.components import session_inputs
from ite_dashboard.components.download import render_download_button
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.components.upload import join_uploaded_files, render_table_uploader
from ite_dashboard.pages.models.lock import render_price_input
from ite_dashboard.session import state

_MAX_PREVIEW_ROWS = 200


@st.fragment
@display_input_errors()
def render_scoring_form(model: Model) -> None:
    st.markdown(escape_markdown(f"Columns are matched by name: {', '.join(model.schema.names)}."))
    upload = render_table_uploader(
        "New patients", state.make_widget_key("patients-file"), is_new_patients=True
    )
    wtp = render_price_input(model, "Willingness to pay", "score-price")
    if upload is None:
        return
    patients = join_uploaded_files(
        upload[0], model.setup.steps, state.make_widget_key("patients-file")
    )
    with st.spinner("Scoring"):
        predictions = build_prediction_table(
            model, patients, wtp, session_inputs.get_inputs().weights
        )
    for notice in patients.attrs.get("notices", []):
        st.caption(escape_markdown(notice))
    for arm, rows in predictions.groupby("arm", sort=False):
        counts = ", ".join(
            f"{count:,} {status}" for status, count in rows.status.value_counts().items()
        )
        st.markdown(escape_markdown(f"{arm} against {model.arms[0]}: {counts}."))
    render_download_button(
        f"Download all {len(predictions):,} rows",
        lambda: to_csv(predictions),
        f"scores-{model.identity}.csv",
        "text/csv",
        type="primary",
    )
    leading_columns = ["patient", "arm", "status", "notes"]
    column_order = leading_columns + [name for name in predictions if name not in leading_columns]
    st.dataframe(
        predictions.head(_MAX_PREVIEW_ROWS),
        hide_index=True,
        column_order=column_order,
        placeholder="",
    )
