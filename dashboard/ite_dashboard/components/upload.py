"""File upload widgets."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ite_core.tables.headers import has_column
from ite_core.tables.preparing import Join
from ite_core.tables.preparing.pipeline import apply_joins
from ite_core.tables.preparing.step import Step
from ite_core.tables.reading import list_sheet_names, read_patients, read_table
from ite_dashboard.components.text import escape_markdown


def render_file_uploader(label: str, key: str) -> UploadedFile | None:
    return st.file_uploader(label, key=f"{key}-{st.session_state.get(f'{key}-taken', 0)}")


def reset_uploader(key: str) -> None:
    """Reset the uploader `key` by changing its widget key, so that its file is processed once."""
    st.session_state[f"{key}-taken"] = st.session_state.get(f"{key}-taken", 0) + 1


def render_table_uploader(
    label: str, key: str, is_new_patients: bool = False
) -> tuple[pd.DataFrame, str] | None:
    """Return the uploaded table and its file name, or None until a file and sheet are selected."""
    file = render_file_uploader(label, key)
    st.caption("CSV, TSV, Excel, Parquet, SPSS, Stata or SAS. The file stays on this computer.")
    if file is None:
        return None
    sheet, sheets = None, list_sheet_names(file.getvalue(), file.name)
    if len(sheets) > 1:
        sheet = st.selectbox("Sheet", sheets, None, key=f"{key}-{file.file_id}", width=400)
        if sheet is None:
            return None
    with st.spinner("Reading the file"):
        read = read_patients if is_new_patients else read_table
        return read(file.getvalue(), sheet, file.name), file.name


def join_uploaded_files(table: pd.DataFrame, steps: Sequence[Step], key: str) -> pd.DataFrame:
    """Render an uploader for each file whose columns `table` lacks, and return the joined table."""
    required_files = dict.fromkeys(
        step.file
        for step in steps
        if isinstance(step, Join) and not any(has_column(table, name) for name in step.columns)
    )
    uploads = {
        name: render_table_uploader(
            escape_markdown(f"Second file, like {name}"), f"{key}-join-{index}"
        )
        for index, name in enumerate(required_files)
    }
    return apply_joins(
        table, steps, {name: upload[0] for name, upload in uploads.items() if upload}
    )
