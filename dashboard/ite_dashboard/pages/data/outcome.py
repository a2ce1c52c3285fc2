"""The set-up form's inputs for the outcomes, any of which may be a censored time to event."""

from copy import copy
from dataclasses import replace
from typing import Any

import streamlit as st

from ite_core._util.text import format_values
from ite_core.outcomes.censored import UNITS_PER_YEAR
from ite_core.outcomes.outcome import Outcome
from ite_core.outcomes.spec import LIFE_YEARS, RISK, TIME
from ite_core.study.checks.refusals.setup import MAX_OUTCOMES
from ite_core.tables.cells import normalise_label
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.data.choices import (
    select_column,
    select_option,
    select_options,
    select_radio,
)
from ite_dashboard.pages.data.draft import Draft

_MEASURE_LABELS = {RISK: "Risk of the event", TIME: "Time free of it", LIFE_YEARS: "Life years"}


def render_outcome_form(draft: Draft, required_answers: dict[str, Any]) -> dict[str, Any]:
    left, right = st.columns(2)
    with left:
        help_text = "For a time to an event, the column that says whether the event happened."
        outcome = required_answers["the outcome"] = select_column(
            draft, "Outcome column", "outcome", help_text
        )
    with right:
        cost = select_column(draft, "Cost column (optional)", "cost")
    roles = _render_outcome_inputs(draft, outcome, required_answers, has_cost=bool(cost))
    previous = {
        normalise_label(other.column): other for other in draft.get_previous("others") or ()
    }
    columns = st.multiselect(
        "Other benefits or harms (optional)",
        list(draft.columns),
        [column for column in draft.columns if normalise_label(column) in previous][
            : MAX_OUTCOMES - 1
        ],
        max_selections=MAX_OUTCOMES - 1,
        **draft.get_widget_options("others"),
    )
    others = tuple(
        _render_other_outcome(
            draft, column, previous.get(normalise_label(column)), required_answers, bool(cost)
        )
        for column in columns
    )
    return roles | {"outcome": outcome, "cost": cost, "others": others}


def _render_other_outcome(
    draft: Draft,
    column: str,
    previous: Outcome | None,
    required_answers: dict[str, Any],
    has_cost: bool,
) -> Outcome:
    """Render the main outcome's inputs for `column`, on a draft copy in which it is the outcome."""
    setup = None
    if draft.previous_setup and previous:
        setup = replace(
            draft.previous_setup, outcome=column, better=previous.better, **previous.get_options()
        )
    outcome_draft, outcome_answers = copy(draft), dict[str, Any]()
    outcome_draft.token, outcome_draft.previous_setup = f"{draft.token}-{column}", setup
    with st.container(border=True):
        st.markdown(f"**{escape_markdown(column)}**")
        roles = _render_outcome_inputs(outcome_draft, column, outcome_answers, has_cost)
        weight = st.columns(3)[0].number_input(
            "Weight",
            0.0,
            value=max(float(previous.weight if previous else Outcome.weight), 0.0),
            format="%.15g",
            help="How many of the main outcome one of these is worth. A patient can change it.",
            **outcome_draft.get_widget_options("weight"),
        )
    required_answers |= {
        f"{question} for {column}": answer for question, answer in outcome_answers.items()
    }
    return Outcome(column, weight=weight, **roles)


def _render_outcome_inputs(
    draft: Draft, outcome: str | None, required_answers: dict[str, Any], has_cost: bool
) -> dict[str, Any]:
    has_equal_follow_up = required_answers["whether follow-up was equal"] = st.radio(
        "Was every patient followed for the same time?",
        [True, False],
        1 if draft.get_previous("time", outcome=outcome) else None,
        {True: "Yes", False: "No, some left early"}.__getitem__,
        horizontal=True,
        **draft.get_widget_options("follow-up", outcome),
    )
    render_inputs = (
        _render_time_to_event_inputs
        if has_equal_follow_up is False
        else _render_fixed_horizon_inputs
    )
    roles = render_inputs(draft, outcome, required_answers)
    if has_equal_follow_up is False:
        roles["fatal"] = draft.get_previous("fatal", outcome=outcome, event=roles["event"])
        if has_cost:
            roles["fatal"] = required_answers["whether the event is death"] = _select_is_fatal(
                draft, outcome, roles
            )
    is_duration = roles.get("measure") in (TIME, LIFE_YEARS)
    directions = {"higher": "A higher value", "lower": "A lower value"}
    if is_duration:
        directions = {"higher": "Longer without the event", "lower": "Sooner to the event"}
    elif "the event" in required_answers:
        has_event_label = roles["event"] is not None and has_equal_follow_up is not False
        event_text = (
            escape_markdown(f"{outcome} = {roles['event']}") if has_event_label else "the event"
        )
        directions = {"higher": f"More with {event_text}", "lower": f"Fewer with {event_text}"}
    # The direction resets with the outcome, event and measure, since any of them can reverse it.
    depends_on = {
        "outcome": outcome,
        "event": roles["event"],
        "measure": roles.get("measure", RISK),
    }
    better = select_radio(draft, "Which is better?", directions, "better", **depends_on)
    required_answers["which direction is better"] = better
    return roles | {"better": better}


def _select_is_fatal(draft: Draft, outcome: str | None, roles: dict[str, Any]) -> bool | None:
    question = "Is the event death?"
    if roles["competing"]:
        question = "Are the event and every competing event deaths?"
    answers = {True: "Yes, so no cost follows it", False: "No, costs can go on after it"}
    return select_radio(draft, question, answers, "fatal", outcome=outcome, event=roles["event"])


def _render_fixed_horizon_inputs(
    draft: Draft, outcome: str | None, required_answers: dict[str, Any]
) -> dict[str, Any]:
    labels = draft.columns[outcome].labels if outcome else ()
    with st.columns(2)[0]:
        if labels and isinstance(draft.get_previous("event", outcome=outcome), tuple):
            required_answers["the event"] = _select_events(draft, outcome)
        elif len(labels) == 2:
            required_answers["the event"] = select_option(
                draft, "Event to count", labels, "event", outcome=outcome
            )
    return {"event": required_answers.get("the event")}


def _select_events(draft: Draft, outcome: str | None) -> Any:
    labels = draft.columns[outcome].labels if outcome else ()
    return select_options(draft, "Events to count", labels, "event", outcome=outcome) or None


def _render_time_to_event_inputs(
    draft: Draft, outcome: str | None, required_answers: dict[str, Any]
) -> dict[str, Any]:
    labels = draft.columns[outcome].labels if outcome else ()
    if outcome and not labels:
        st.info(
            escape_markdown(
                f"“{outcome}” has many values. If it is the time, give it below, and choose as "
            )
            + "the outcome the column that says whether the event happened."
        )
    time_container, unit_container, horizon_container = st.columns(3)
    with time_container:
        help_text = "From the start of treatment to the event or, without one, to the last contact."
        time = select_column(draft, "Time column", "time", help_text)
    with unit_container:
        unit = select_option(draft, "Its unit", list(UNITS_PER_YEAR), "time_unit", time=time)
    widget_options = draft.get_widget_options("horizon", time)
    st.session_state.setdefault(widget_options["key"], draft.get_previous("horizon", time=time))
    help_text = "In that unit. Events are counted up to this time."
    horizon = horizon_container.number_input(
        "Horizon", 0.0, value=None, format="%.15g", help=help_text, **widget_options
    )
    left, right = st.columns(2)
    with left:
        events = _select_events(draft, outcome)
    competing = None
    if events and len(other_labels := [label for label in labels if label not in events]) > 1:
        with right:
            help_text = (
                "They rule the event out, as another cause of death does. The rest are censored."
            )
            title = "Competing events"
            competing = select_options(
                draft, title, other_labels, "competing", help_text, outcome=outcome
            )
            is_competing_answered = competing or st.checkbox(
                escape_markdown(f"None competes: {format_values(other_labels)} all mean censored"),
                draft.get_previous("competing", outcome=outcome) == (),
                **draft.get_widget_options("none competes", outcome, other_labels),
            )
            required_answers["which events compete"] = is_competing_answered or None
    measure = select_radio(draft, "What should be compared?", _MEASURE_LABELS, "measure", time=time)
    discount_percent = 0.0
    if measure == LIFE_YEARS:
        default_percent = min(max(100.0 * (draft.get_previous("discount") or 0), 0.0), 20.0)
        discount_percent = st.columns(3)[0].number_input(
            "Discount rate (% a year)",
            0.0,
            20.0,
            default_percent,
            0.5,
            **draft.get_widget_options("discount"),
        )
    required_answers |= {
        "the time": time,
        "the horizon": horizon,
        "the event": events,
        "the measure": measure,
    }
    return {
        "event": events[0] if events and len(events) == 1 else events,
        "time": time,
        "horizon": horizon,
        "measure": measure,
        "competing": competing,
        "time_unit": unit,
        "discount": round(discount_percent / 100, 9),
    }
