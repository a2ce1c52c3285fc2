"""The Data page: open a bundled or saved study, or upload a table."""

import streamlit as st

from ite_core.datasets.catalogue import STUDY_NAMES
from ite_core.workspace.store import Workspace
from ite_dashboard.components.gallery import render_gallery
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.saved_entries import render_picker
from ite_dashboard.components.upload import render_table_uploader, reset_uploader
from ite_dashboard.jobs import worker_pool
from ite_dashboard.jobs.training import import_libraries
from ite_dashboard.pages.data import draft as drafts
from ite_dashboard.pages.data.overview import render_study_overview
from ite_dashboard.pages.data.setup_workflow import render_setup_workflow
from ite_dashboard.session import loading, state

st.title("Data")
if draft := drafts.get_draft():
    render_setup_workflow(draft)
    st.stop()

context = state.get_context()
left, right = st.columns(2, border=True)
with left:
    names = {entry.id: entry.name for entry in Workspace().studies.entries()}
    names |= {name: f"Example: {title}" for name, title in loading.get_example_titles().items()}
    render_picker("Open a study", names, context.study_key)
    st.caption("Every page follows the study that is open here.")
with right, display_input_errors():
    if upload := render_table_uploader("Or add your own", "study-file"):
        drafts.start_draft(*upload)
        worker_pool.prepare_worker(import_libraries)  # while the study is being set up
        reset_uploader("study-file")
        st.rerun()

with st.expander("Examples", expanded=context.study_key in STUDY_NAMES):
    render_gallery()

if context.study is None:
    st.info(
        "The open model's study is not in this workspace. To see its patients, add the same file "
        "with the same set-up."
    )
else:
    render_study_overview(context.study, context.study_key)
