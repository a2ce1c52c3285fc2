"""The study and model open in a session. Sessions share loaded objects, but never user input."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from ite_core.model import Model
from ite_core.study.setup import Setup
from ite_core.study.study import Study


@dataclass(frozen=True)
class StudyContext:
    """A study, a model or both. If both are present, the model was fitted to the study."""

    study: Study | None
    model: Model | None
    digest: str  # a SHA-256 of the model's file, or else of the study
    is_locked: bool = False
    key: str = ""  # the argument with which `library.open_context` reopens this context
    study_key: str = ""


def get_context() -> StudyContext:
    return st.session_state.opened


def set_context(context: StudyContext) -> None:
    st.session_state.opened = context


def get_model() -> Model | None:
    return get_context().model


def get_study() -> Study | None:
    return get_context().study


def get_setup() -> Setup:
    source = get_context().model or get_context().study
    assert source is not None
    return source.setup


def is_locked() -> bool:
    """Return whether the server is in clinician mode: one model, no training or estimator names."""
    return get_context().is_locked


def get_digest() -> str:
    """Return the cache key for any result derived from the open model."""
    return get_context().digest


def make_widget_key(name: str) -> str:
    """Return a widget key scoped to the open model, so that switching models resets the input."""
    return f"{name}-{get_digest()[:16]}"


def get_page_path(name: str) -> Path:
    """Return the script path of the page `name`, for `st.page_link` and `st.switch_page`."""
    return Path(__file__).parents[1] / "pages" / name / f"{name}.py"
