"""Render the Patient page below a header with the model selector and the user's name."""

import time

import streamlit as st

from ite_core.errors import InputError
from ite_dashboard.clinic.catalogue import ServedModel
from ite_dashboard.clinic.clinic import RESEARCH_USE_NOTICE, Clinic
from ite_dashboard.clinic.session_auth import WATCH_PATH
from ite_dashboard.clinic.sign_in import SIGN_OUT_PATH
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.router import configure_page
from ite_dashboard.session import state

_SIGN_OUT_HTML = f"""<form class="sign-out" method="post" action="{SIGN_OUT_PATH}">
<button>Sign out</button></form><script src="{WATCH_PATH}?session={{session_id}}"></script>"""


def render_page(clinic: Clinic) -> None:
    configure_page()
    page = st.navigation(
        [st.Page(state.get_page_path("patient"), title="Patient")], position="hidden"
    )
    session_id = str(st.user["sign_in"])
    if not (principal := clinic.get_principal(session_id)):
        return
    models = clinic.catalogue.get_models(principal)
    with st.container(horizontal=True, vertical_alignment="center", key="study-mark"):
        name = _select_model(models)
        st.caption(RESEARCH_USE_NOTICE, width="stretch")
        st.caption(escape_markdown(principal.name), width="content")
        sign_out_html = _SIGN_OUT_HTML.format(session_id=session_id)
        st.html(sign_out_html, width="content", unsafe_allow_javascript=True)
    with display_input_errors():
        if name is None:
            st.info("Choose a clinical question." if models else "No model is open to you yet.")
            return
        if name not in models:
            raise InputError("That model has been withdrawn, or is not open to you.")
        if (served := models[name]).overdue_message:
            raise InputError(served.overdue_message)
        _record_usage(clinic, principal.name, served)
        state.set_context(served.opened)
        page.run()


def _select_model(models: dict[str, ServedModel]) -> str | None:
    """Return the selected name. It is stored in the `model` query parameter, so that a link can
    select a model, and so that a withdrawn model is never silently replaced by another."""
    if "model" not in st.query_params and len(models) == 1:
        st.query_params["model"] = next(iter(models))
    name = st.query_params.get("model")
    st.session_state.question = name if name in models else None
    questions = [served.card.question for served in models.values()]
    labels = {
        name: question if questions.count(question) == 1 else f"{question} ({name})"
        for name, question in zip(models, questions, strict=True)
    }
    st.selectbox(
        "Clinical question",
        sorted(labels, key=labels.__getitem__),
        None,
        labels.__getitem__,
        key="question",
        on_change=_store_selection,
        placeholder="Clinical question",
        label_visibility="collapsed",
        width=460,
    )
    return name


def _store_selection() -> None:
    if st.session_state.question:
        st.query_params["model"] = st.session_state.question


def _record_usage(clinic: Clinic, user_name: str, served: ServedModel) -> None:
    """Write at most one audit record per tab, model file and minute."""
    usage_key = (served.name, served.opened.digest, time.time() // 60)
    if st.session_state.get("last_usage_key") != usage_key:
        clinic.audit.record_use("page", user_name, served)
        st.session_state.last_usage_key = usage_key
