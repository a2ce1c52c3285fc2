"""Opening, saving and deleting the entries of the workspace."""

import streamlit as st

from ite_core.model import Model
from ite_core.workspace.store import Workspace
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import loading, state


def render_picker(label: str, names: dict[str, str], current_key: str) -> None:
    """Open the selected entry, or offer to delete it if that fails. `names` maps keys to labels."""
    keys = list(names)
    default_index = keys.index(current_key) if current_key in names else None
    selected_key = st.selectbox(
        label, keys, default_index, names.__getitem__, key=f"{label}-{current_key}"
    )
    if selected_key not in (None, current_key):
        with display_input_errors():
            state.set_context(loading.open_context(str(selected_key)))
            st.rerun()
        render_delete_button(str(selected_key))


def save_and_open_model(model: Model, name: str) -> None:
    """Save `model` in the workspace as `name`, open it and rerun the page."""
    state.set_context(loading.open_context(Workspace().save_model(model, name).id))
    st.rerun()


def render_delete_button(key: str) -> None:
    """Render a delete button for `key`, unless it is not in the workspace (a bundled study)."""
    workspace = Workspace()
    retention_notes = {
        workspace.studies: "Its models stay; they hold no patient's row.",
        workspace.models: "Its study stays.",
        workspace.runs: "The shipped results stay.",
    }
    for collection, retention_note in retention_notes.items():
        if entry := next(
            (candidate for candidate in collection.entries() if candidate.id == key), None
        ):
            with st.popover("Delete", icon=":material/delete:", key=f"ask-{key}"):
                st.markdown(
                    f"Delete **{escape_markdown(entry.name)}**? This cannot be undone. "
                    f"{retention_note}"
                )
                if st.button("Delete for good", key=f"delete-{key}", type="primary"):
                    collection.delete(key)
                    _close_deleted_entry(key)
                    st.rerun()


def _close_deleted_entry(key: str) -> None:
    loading.clear_cache()
    keys = {state.get_context().key, state.get_context().study_key}
    if key in keys:
        state.set_context(
            loading.open_context(next(iter(keys - {key, ""}), loading.DEFAULT_STUDY_KEY))
        )
