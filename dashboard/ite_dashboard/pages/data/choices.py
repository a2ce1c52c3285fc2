"""Selection widgets for the set-up form. Each defaults to the user's previous answer, if any."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from ite_core.outcomes.measures import to_label_tuple
from ite_core.tables.cells import normalise_label
from ite_dashboard.pages.data.draft import Draft


def select_column(draft: Draft, label: str, role: str, help_text: str | None = None) -> Any:
    return select_option(draft, label, list(draft.columns), role, help_text)


def select_option(
    draft: Draft,
    label: str,
    options: Sequence[Any],
    role: str,
    help_text: str | None = None,
    **depends_on: Any,
) -> Any:
    previous, widget_options = (
        draft.get_previous(role, **depends_on),
        draft.get_widget_options(role, depends_on),
    )
    # Set the default through the session state, since a selectbox with an index cannot be cleared.
    for option in options:
        if previous is not None and normalise_label(option) == normalise_label(previous):
            st.session_state.setdefault(widget_options["key"], option)
    return st.selectbox(
        label, options, None, help=help_text, disabled=not options, **widget_options
    )


def select_radio(
    draft: Draft, question: str, answers: dict[Any, str], role: str, **depends_on: Any
) -> Any:
    previous, widget_options = (
        draft.get_previous(role, **depends_on),
        draft.get_widget_options(role, depends_on),
    )
    default = list(answers).index(previous) if previous in answers else None
    return st.radio(
        question, answers, default, answers.__getitem__, horizontal=True, **widget_options
    )


def select_options(
    draft: Draft,
    label: str,
    options: Sequence[Any],
    role: str,
    help_text: str | None = None,
    **depends_on: Any,
) -> tuple[Any, ...]:
    previous = [
        normalise_label(answer) for answer in to_label_tuple(draft.get_previous(role, **depends_on))
    ]
    default = [option for option in options if normalise_label(option) in previous]
    widget_options = draft.get_widget_options(role, depends_on, options)
    return tuple(
        st.multiselect(
            label, options, default, help=help_text, disabled=not options, **widget_options
        )
    )
