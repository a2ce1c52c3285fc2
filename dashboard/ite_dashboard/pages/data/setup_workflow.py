"""The set-up workflow: prepare an uploaded table, assign roles, check and save the study."""

from dataclasses import replace

import streamlit as st

from ite_core._util.text import format_values
from ite_core.study.checks.refusals.errors import RefusalError
from ite_core.study.checks.refusals.undeclared_censoring import UndeclaredCensoringError
from ite_core.study.guide import read_back
from ite_core.study.setup_file import parse_setup
from ite_core.tables.headers import find_columns
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data import draft as drafts
from ite_dashboard.pages.data.overview import render_findings
from ite_dashboard.pages.data.refusals import render_censoring_error, render_refusal
from ite_dashboard.pages.data.setup_form import render_setup_form
from ite_dashboard.pages.data.steps import render_steps_panel
from ite_dashboard.session import loading, state

_MAX_PREVIEW_ROWS = 5


def render_setup_workflow(draft: drafts.Draft) -> None:
    _render_draft_header(draft)
    if not render_steps_panel(draft) or (setup := render_setup_form(draft)) is None:
        return
    try:
        with st.spinner("Checking the data"):
            study, findings = draft.build_checked_study(setup)
    except UndeclaredCensoringError as error:
        render_censoring_error(draft, error)
        return
    except RefusalError as error:
        render_refusal(draft, setup, error)
        return
    with st.container(border=True):
        st.subheader("5. Check and save")
        st.markdown(f"**{escape_markdown(read_back(study.setup, study.arms))}**")
        render_findings(findings)
        flagged_columns = tuple(
            dict.fromkeys(str(finding.column) for finding in findings if finding.stops)
        )
        is_accepted = not flagged_columns or st.checkbox(
            escape_markdown(
                f"Keep {format_values(flagged_columns)} all the same: I have checked, and vouch "
                "for it"
            ),
            **draft.get_widget_options("doubted", *flagged_columns),
        )
        if st.button("That is right: save the study", type="primary", disabled=not is_accepted):
            study, _ = draft.build_checked_study(
                replace(setup, vouched=setup.vouched + flagged_columns)
            )
            state.set_context(loading.open_context(Workspace().save_study(study).id))
            drafts.discard_draft()
            st.rerun()
        st.caption(
            "It is saved, with every column of the file, in your workspace on this computer."
        )


def _render_draft_header(draft: drafts.Draft) -> None:
    row_count, column_count = draft.table.shape
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"Setting up **{escape_markdown(draft.name)}**: {row_count:,} rows, {column_count:,} "
            "columns."
        )
        with st.popover("Use a saved set-up", icon=":material/upload:"), display_input_errors():
            if file := st.file_uploader("Set-up file", key=f"{draft.token}-file"):
                setup = parse_setup(file.getvalue().decode(errors="replace"))
                derived_columns = {name for step in setup.steps for name in step.output_columns}
                find_columns(
                    draft.source, [name for name in setup.columns if name not in derived_columns]
                )
                drafts.start_draft(draft.source, draft.name, setup)
                st.rerun()
        st.button("Discard", icon=":material/close:", on_click=drafts.discard_draft)
    st.dataframe(draft.table.head(_MAX_PREVIEW_ROWS), hide_index=True, placeholder="")
    for notice in draft.table.attrs.get("notices", []):
        st.caption(escape_markdown(notice))
