"""The table preparation panel: existing steps with their row counts, and a step editor."""

import uuid
from dataclasses import dataclass

import streamlit as st

from ite_core.tables.preparing import Join
from ite_core.tables.preparing.pipeline import StepSummary, preview_steps
from ite_core.tables.preparing.step import Step
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.draft import Draft
from ite_dashboard.pages.data.step_form import StepForm
from ite_dashboard.pages.data.step_forms import STEP_FORMS, render_join_uploader


@dataclass
class _StepEditor:
    """The step being added or edited, which replaces any existing step at `index`."""

    kind: str
    index: int
    form: StepForm
    preview_cache: tuple[object, StepSummary] | None = (
        None  # the last previewed (step, files), and its effect
    )


def render_steps_panel(draft: Draft) -> bool:
    """Render the panel, and return whether no step is being edited and none has an error."""
    effects, state_key = draft.prepared.effects, f"{draft.token}-editing"
    with st.container(border=True, key="preparing"):
        st.subheader("Prepare the table, if it needs it")
        editor: _StepEditor | None = st.session_state.get(state_key)
        for index, effect in enumerate(effects):
            _render_step_row(draft, index, effect, state_key, is_editing=editor is not None)
        if editor:
            _render_editor(draft, editor, state_key)
        else:
            with st.container(horizontal=True):
                for kind, (title, _) in STEP_FORMS.items():
                    arguments = (draft, state_key, kind, len(effects))
                    st.button(title, icon=":material/add:", on_click=_open_editor, args=arguments)
            st.caption("Steps are kept in the set-up, and run again on any later file.")
    return editor is None and not any(effect.error_message for effect in effects)


def render_step(index: int, effect: StepSummary) -> None:
    st.markdown(f"**Step {index + 1}.** {escape_markdown(effect.step.describe())}")
    if not effect.error_message:
        st.caption("  \n".join(map(escape_markdown, effect.lines())))


def _render_step_row(
    draft: Draft, index: int, effect: StepSummary, state_key: str, is_editing: bool
) -> None:
    steps, step = draft.steps, effect.step
    other_steps = [*steps[:index], *steps[index + 1 :]]
    reordered_steps = [*other_steps[: index - 1], step, *other_steps[index - 1 :]]
    text_column, actions_column = st.columns([3, 2])
    with text_column:
        render_step(index, effect)
    with actions_column, st.container(horizontal=True, horizontal_alignment="right"):
        for label, action, arguments, is_enabled in (
            ("Change", _open_editor, (draft, state_key, step.kind, index), True),
            ("Move up", draft.apply_steps, (reordered_steps,), index > 0),
            ("Remove", draft.apply_steps, (other_steps,), True),
        ):
            key = f"{draft.token}-{label}-{index}"
            st.button(
                label,
                key,
                None,
                action,
                arguments,
                type="tertiary",
                disabled=is_editing or not is_enabled,
            )
    if effect.error_message:
        st.error(escape_markdown(effect.error_message), icon=":material/error:")
        if isinstance(step, Join) and not is_editing:
            with display_input_errors():
                if render_join_uploader(draft.files, f"{draft.token}-join-{index}", step.file):
                    draft.apply_steps(steps)
                    st.rerun()


def _open_editor(draft: Draft, state_key: str, kind: str, index: int) -> None:
    previous_step = draft.steps[index] if draft.steps[index:] else None
    table = (
        preview_steps(draft.source, draft.steps[:index], draft.files).table
        if previous_step
        else draft.table
    )
    st.session_state[state_key] = _StepEditor(
        kind, index, StepForm(table, draft.files, previous_step, uuid.uuid4().hex)
    )


def _render_editor(draft: Draft, editor: _StepEditor, state_key: str) -> None:
    title, render_form = STEP_FORMS[editor.kind]
    with st.container(border=True, key="new-step"):
        st.markdown(f"**{title}**")
        steps = None
        with display_input_errors():
            if step := render_form(editor.form):
                steps = _preview_step(draft, editor, step)
        with st.container(horizontal=True):
            is_confirmed = st.button("Keep this step", type="primary", disabled=steps is None)
            if is_confirmed and steps:
                draft.apply_steps(steps)
            if st.button("Cancel") or is_confirmed:
                del st.session_state[state_key]
                st.rerun()


def _preview_step(draft: Draft, editor: _StepEditor, step: Step) -> list[Step] | None:
    """Preview `step`. Return the full list of steps including it, or None if it fails."""
    steps = [*draft.steps[: editor.index], step]
    inputs = step, [*map(id, draft.files.values())]
    if editor.preview_cache is None or editor.preview_cache[0] != inputs:
        editor.preview_cache = inputs, preview_steps(draft.source, steps, draft.files).effects[-1]
    _, effect = editor.preview_cache
    if effect.error_message:
        st.error(escape_markdown(effect.error_message), icon=":material/error:")
        return None
    render_step(editor.index, effect)
    return [*steps, *draft.steps[editor.index + 1 :]]
