"""The set-up form's inputs for the less common designs, collapsed unless one is likely."""

from typing import Any

import streamlit as st

from ite_core._util.text import join_names
from ite_core.study.design_guide import suggest_design_columns
from ite_core.study.setup import DESIGN_ARGUMENTS
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.choices import select_column, select_options
from ite_dashboard.pages.data.draft import Draft

ARGUMENT_LABELS = {
    "entry": "Time of entry",
    "treatment_time": "Time that treatment began",
    "landmark": "Landmark",
    "strata": "Periods or strata",
    "trial": "Trial",
    "sample_weight": "Sampling weight",
    "population": "Whom are the averages for?",
}
_HELP_TEXTS = {
    "entry": "For patients who came under observation after time 0. It is on the time column's "
    "clock.",
    "treatment_time": "For treatment that starts after time 0. It is on the time column's clock, "
    "and blank for the untreated.",
    "landmark": "Patients still at risk at this time are compared, by their arm then. Choose it "
    "on clinical grounds, before you see results. The horizon stays on the original clock.",
    "strata": "Always adjusted for, as labels: a stepped wedge's periods, or randomisation strata.",
    "trial": "For a table that pools several trials, whose effects may differ.",
    "sample_weight": "How many people each row stands for, as in a survey.",
    "population": "The overlap population gives most weight to patients who could have had any "
    "arm. Economics, policies and budgets follow this choice.",
}
_POPULATION_LABELS = {
    "all": "Everyone",
    "treated": "The treated",
    "overlap": "The overlap population",
}


def render_design_form(
    draft: Draft, required_answers: dict[str, Any], has_time: bool
) -> dict[str, Any]:
    """Render the design inputs and return their `Setup` fields. The times need `has_time`."""
    suggestions = suggest_design_columns(draft.columns)
    if not has_time:
        suggestions = {
            argument: column
            for argument, column in suggestions.items()
            if argument not in ("entry", "treatment_time")
        }
    has_previous_design = any(
        draft.get_previous(argument) not in (None, (), "all") for argument in DESIGN_ARGUMENTS
    )
    with st.expander(
        "Other designs: late entry or treatment, strata, several trials, weights",
        expanded=has_previous_design or bool(suggestions),
    ):
        roles = _render_time_inputs(draft, required_answers) if has_time else {}
        strata_container, trial_container, weight_container = st.columns(3)
        with strata_container:
            label, columns = ARGUMENT_LABELS["strata"], list(draft.columns)
            roles["strata"] = select_options(draft, label, columns, "strata", _HELP_TEXTS["strata"])
        with trial_container:
            roles["trial"] = _select_design_column(draft, "trial")
        with weight_container:
            roles["sample_weight"] = _select_design_column(draft, "sample_weight")
        roles["population"] = _select_population(draft)
        if not has_time:
            st.caption("Late entry and late treatment appear here once a time column is chosen.")
        if hints := [
            f"“{column}” under “{ARGUMENT_LABELS[argument]}”"
            for argument, column in suggestions.items()
            if not roles[argument]
        ]:
            st.caption(escape_markdown(f"From the column names, consider {join_names(hints)}."))
    return roles


def _select_design_column(draft: Draft, argument: str) -> Any:
    return select_column(draft, ARGUMENT_LABELS[argument], argument, _HELP_TEXTS[argument])


def _render_time_inputs(draft: Draft, required_answers: dict[str, Any]) -> dict[str, Any]:
    entry_container, treatment_container, landmark_container = st.columns(3)
    with entry_container:
        roles = {"entry": _select_design_column(draft, "entry")}
    with treatment_container:
        roles["treatment_time"] = _select_design_column(draft, "treatment_time")
    if roles["treatment_time"]:
        widget_options, previous = (
            draft.get_widget_options("landmark"),
            draft.get_previous("landmark"),
        )
        st.session_state.setdefault(
            widget_options["key"], None if previous is None else max(float(previous), 0.0)
        )
        roles["landmark"] = required_answers["the landmark"] = landmark_container.number_input(
            ARGUMENT_LABELS["landmark"],
            0.0,
            value=None,
            format="%.15g",
            help=_HELP_TEXTS["landmark"],
            **widget_options,
        )
    return roles


def _select_population(draft: Draft) -> str:
    populations, previous = list(_POPULATION_LABELS), draft.get_previous("population")
    return st.radio(
        ARGUMENT_LABELS["population"],
        populations,
        populations.index(previous) if previous in populations else 0,
        _POPULATION_LABELS.__getitem__,
        help=_HELP_TEXTS["population"],
        horizontal=True,
        **draft.get_widget_options("population"),
    )
