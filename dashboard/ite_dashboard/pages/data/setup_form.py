"""The set-up form. Inputs that could reverse a result, such as the comparator, have no default."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from ite_core.study.roles import MAX_ARMS, infer_arms
from ite_core.study.setup import Setup
from ite_dashboard.components.input_errors import display_input_errors
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data import covariates
from ite_dashboard.pages.data.about import render_about_form
from ite_dashboard.pages.data.choices import select_column, select_option, select_radio
from ite_dashboard.pages.data.codes import (
    confirm_step_input_codes,
    confirm_suspected_codes,
    render_codes_editor,
)
from ite_dashboard.pages.data.design_form import render_design_form
from ite_dashboard.pages.data.draft import Draft
from ite_dashboard.pages.data.outcome import render_outcome_form

# The roles whose columns cannot also be covariates.
_EXCLUSIVE_ROLES = (
    "treatment",
    "outcome",
    "time",
    "cost",
    "id",
    "entry",
    "treatment_time",
    "sample_weight",
)


def render_setup_form(draft: Draft) -> Setup | None:
    """Render the form and return the `Setup`, or None while a required input is unanswered."""
    required_answers: dict[str, Any] = {}
    confirm_step_input_codes(draft, required_answers)
    with st.container(border=True):
        st.subheader("1. Arms")
        roles = _render_arm_inputs(draft, required_answers)
        confirm_suspected_codes(draft, [roles["treatment"]], required_answers)
    with st.container(border=True):
        st.subheader("2. Outcome and cost")
        roles |= render_outcome_form(draft, required_answers)
        outcome_columns = [roles.get(role) for role in ("outcome", "time", "cost")]
        outcome_columns += [
            name for other in roles["others"] for name in (other.column, other.time)
        ]
        confirm_suspected_codes(
            draft,
            [name for name in outcome_columns if name != roles["treatment"]],
            required_answers,
        )
    with st.container(border=True):
        st.subheader("3. Patients and covariates")
        left, right = st.columns(2)
        with left:
            roles["id"] = select_column(draft, "Identifier (optional)", "id")
        with right:
            help_text = (
                "Families or sites whose patients are alike. Folds and intervals respect them."
            )
            roles["cluster"] = select_column(draft, "Cluster (optional)", "cluster", help_text)
        roles |= render_design_form(draft, required_answers, has_time=bool(roles.get("time")))
        reserved_columns = [roles.get(role) for role in _EXCLUSIVE_ROLES]
        selection = covariates.render_covariate_form(draft, reserved_columns)
        required_answers["the covariates"] = selection.names or None
        if selection.names:
            required_answers["that they were known before treatment"] = (
                selection.is_confirmed or None
            )
        render_codes_editor(draft)
    with st.container(border=True):
        st.subheader("4. Words and units")
        about = render_about_form(draft, roles, selection)
    if unanswered := [question for question, answer in required_answers.items() if answer is None]:
        st.info(
            escape_markdown(f"Still to give: {'; '.join(unanswered)}."), icon=":material/checklist:"
        )
        return None
    roles |= {"vouched": draft.vouched, "missing": draft.missing, "steps": draft.steps}
    return Setup(covariates=selection.names, types=selection.types, about=about, **roles)


def _render_arm_inputs(draft: Draft, required_answers: dict[str, Any]) -> dict[str, Any]:
    left, right = st.columns(2)
    with left:
        treatment = select_column(draft, "Treatment column", "treatment")
    arms = draft.columns[treatment].labels if treatment else ()
    with right:
        help_text = "The arm that the others are compared with, such as usual care."
        comparator = select_option(
            draft, "Comparator", arms, "comparator", help_text, treatment=treatment
        )
    if treatment and (not arms or len(arms) > MAX_ARMS):
        with (
            display_input_errors()
        ):  # reject a continuous treatment before the remaining inputs are filled in
            infer_arms(draft.table[treatment], "")
    designs = {True: "Yes, a randomised trial", False: "No, observational"}
    is_randomised = select_radio(draft, "Were the arms allocated at random?", designs, "randomised")
    required_answers |= {
        "the treatment": treatment,
        "the comparator": comparator,
        "the design": is_randomised,
    }
    allocation = (
        _render_allocation_inputs(draft, arms)
        if is_randomised and 1 < len(arms) <= MAX_ARMS
        else None
    )
    return {
        "treatment": treatment,
        "comparator": comparator,
        "randomised": is_randomised,
        "allocation": allocation,
    }


def _render_allocation_inputs(draft: Draft, arms: Sequence[Any]) -> dict[str, float] | None:
    previous = draft.get_previous("allocation") or {}
    if not st.checkbox(
        "Each arm's chance was fixed", bool(previous), **draft.get_widget_options("fixed")
    ):
        return None
    return {
        str(arm): column.number_input(
            escape_markdown(f"Chance of {arm}"),
            0.0,
            1.0,
            float(min(max(previous.get(str(arm), 1 / len(arms)), 0), 1)),
            format="%.3f",
            **draft.get_widget_options("chance", arm, len(arms)),
        )
        for arm, column in zip(arms, st.columns(len(arms)), strict=True)
    }
