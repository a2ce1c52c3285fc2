"""The layout shared by every page: navigation and the study header."""

import streamlit as st

from ite_core._util.resources import ASSETS_DIRECTORY
from ite_core.reporting.aid.rendering import STYLE_SHEET
from ite_core.study.overview import format_design
from ite_dashboard.components.gallery import render_study_switcher
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.server import script
from ite_dashboard.server.preloading import wait_for_shap
from ite_dashboard.session import loading, state

PAGES = ("patient", "population", "evidence", "validate", "explain", "compare", "data", "models")


def configure_page() -> None:
    st.set_page_config(page_icon=ASSETS_DIRECTORY / "icon.svg", layout="wide")
    st.logo(ASSETS_DIRECTORY / "logo.svg", size="large")
    st.html(ASSETS_DIRECTORY / "style.css")
    st.html(STYLE_SHEET)
    st.html(script.SCRIPT_TAG, unsafe_allow_javascript=True)


def route_request(locked_context: state.StudyContext | None = None) -> None:
    configure_page()
    pages = [
        st.Page(state.get_page_path(name), title=name.title(), default=name == PAGES[0])
        for name in (PAGES[:1] if locked_context else PAGES)
    ]
    page = st.navigation(pages, position="top")
    if page.url_path:  # every page except Patient
        wait_for_shap()
    with display_input_errors():
        if locked_context:
            state.set_context(locked_context)
        else:
            _restore_context()
        _render_study_header(is_setting_up=page.url_path == "data" and "draft" in st.session_state)
        page.run()


def _restore_context() -> None:
    """Sync the open study or model with the URL, which holds only its key, to survive a refresh."""
    if "opened" not in st.session_state:
        with display_input_errors():
            state.set_context(
                loading.open_context(st.query_params.get("open", loading.DEFAULT_STUDY_KEY))
            )
    elif state.get_model() is None and state.get_context().key:
        with display_input_errors():  # training may have finished while another page was open
            state.set_context(loading.open_context(state.get_context().key))
    if "opened" not in st.session_state:
        state.set_context(loading.open_context(loading.DEFAULT_STUDY_KEY))
    key = state.get_context().key
    query_params = {} if key in ("", loading.DEFAULT_STUDY_KEY) else {"open": key}
    if st.query_params.to_dict() != query_params:
        st.query_params.from_dict(query_params)


def _render_study_header(is_setting_up: bool) -> None:
    setup = state.get_setup()
    with st.container(horizontal=True, vertical_alignment="center", key="study-mark"):
        if is_setting_up:  # the open study's badge would be mistaken for the uploaded file's
            st.markdown("**A new study, not saved yet**", width="content")
        else:
            if state.is_locked():
                st.markdown(f"**{escape_markdown(setup.about.title)}**", width="content")
            else:
                render_study_switcher()
            st.badge(
                format_design(setup).capitalize(),
                icon=":material/science:" if setup.about.simulated else None,
                color="orange" if setup.about.simulated else "blue",
            )
        st.caption("For research use only", width="content")
