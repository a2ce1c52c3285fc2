"""A study's refusal, with a button for each way to resolve it."""

import streamlit as st

from ite_core._util.text import join_names
from ite_core.study.checks.refusals.errors import DesignError, RefusalError, Remedy
from ite_core.study.checks.refusals.undeclared_censoring import UndeclaredCensoringError
from ite_core.study.setup import Setup
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.draft import Draft

_ROLE_PHRASES = {
    "entry": "the time of entry",
    "treatment_time": "the time that treatment began",
    "strata": "the strata",
    "sample_weight": "the sampling weight",
}


def render_censoring_error(draft: Draft, error: UndeclaredCensoringError) -> None:
    remedy = "Under “Outcome and cost”, say that some left early, and give the event and its time."
    st.error(escape_markdown(f"{error.symptom} {remedy}"), icon=":material/error:")
    if st.button("Nobody was censored: take the outcome as it stands"):
        draft.vouch_for(error.column)
        st.rerun()


def render_refusal(draft: Draft, setup: Setup, error: RefusalError) -> None:
    """Render `error`, which `setup` raised, with buttons to apply its remedy or to vouch."""
    st.error(escape_markdown(error.cause), icon=":material/error:")
    _render_remedy(draft, setup, error.remedy)
    if isinstance(error, DesignError):
        st.markdown(escape_markdown(f"If {error.assertion}, vouch for it."))
        if st.button(escape_markdown(f"Vouch for “{error.column}”")):
            draft.vouch_for(error.column)
            st.rerun()


def _render_remedy(draft: Draft, setup: Setup, remedy: Remedy) -> None:
    """Render a button for the values that `remedy` gives, and name those that it leaves open."""
    values = {name: value for name, value in remedy.items() if value is not None}
    if values:
        if st.button(escape_markdown(_format_button_label(values)), type="primary"):
            draft.apply_remedy(setup, values)
            st.rerun()
        for step in values.get("steps", ()):
            st.caption(escape_markdown(f"The step: {step.describe()}."))
        if "landmark" in values:
            st.caption("That landmark is a proposal. Change it under “Other designs”.")
    if open_roles := [_describe_role(name) for name in remedy if name not in values]:
        st.markdown(f"Choose {join_names(open_roles)} under “Other designs”, in step 3.")


def _describe_role(name: str) -> str:
    return _ROLE_PHRASES.get(name, f"the {name.replace('_', ' ')}")


def _format_button_label(values: Remedy) -> str:
    # "covariates" only loses a column that takes another role.
    assignments = [
        f"{_format_value(value)} as {_describe_role(name)}"
        for name, value in values.items()
        if name not in ("steps", "covariates")
    ]
    if "steps" not in values:
        return f"Use {join_names(assignments)}"
    return f"Add the step, and use {join_names(assignments)}" if assignments else "Add the step"


def _format_value(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,g}"
    return join_names([f"“{name}”" for name in (value if isinstance(value, tuple) else [value])])
