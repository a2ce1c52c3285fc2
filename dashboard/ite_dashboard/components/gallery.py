"""Study selection, from the page header and from the gallery of examples."""

import streamlit as st

from ite_core.datasets.catalogue import BUNDLED_STUDIES
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import loading, state

_MAX_LISTED_STUDIES = 8
_CARDS_PER_ROW = 3


def render_study_switcher() -> None:
    """Render the open study's name as a popover that lists the other studies."""
    context = state.get_context()
    # The key changes with the study, which closes the popover after a selection.
    key = f"studies-{context.study_key}"
    label = f"**{escape_markdown(loading.get_study_name(context))}**"
    menu = st.popover(label, type="tertiary", key=key, on_change="rerun")
    if menu.open:
        with menu:
            saved_names = {
                entry.id: entry.name
                for entry in Workspace().studies.entries()[:_MAX_LISTED_STUDIES]
            }
            for heading, names in (
                ("Your studies", saved_names),
                ("Examples", loading.get_example_titles()),
            ):
                if names:
                    st.caption(heading)
                with st.container(gap=None):
                    for study_key, name in names.items():
                        _render_open_button(escape_markdown(name), study_key, "menu")
            st.page_link(state.get_page_path("data"), label="All studies, or add your own")


def render_gallery() -> None:
    names = list(BUNDLED_STUDIES)
    for start in range(0, len(names), _CARDS_PER_ROW):
        cards = st.columns(_CARDS_PER_ROW, border=True)
        for name, card in zip(names[start : start + _CARDS_PER_ROW], cards, strict=False):
            with card:
                _render_open_button(f"**{BUNDLED_STUDIES[name].title}**", name, "gallery")
                st.markdown(BUNDLED_STUDIES[name].description)


def _render_open_button(label: str, study_key: str, key_prefix: str) -> None:
    is_open = study_key == state.get_context().study_key
    icon = ":material/check:" if is_open else ":material/arrow_forward:"
    if st.button(label, f"{key_prefix}-{study_key}", type="tertiary", icon=icon) and not is_open:
        with display_input_errors():
            state.set_context(loading.open_context(study_key))
            st.rerun()
