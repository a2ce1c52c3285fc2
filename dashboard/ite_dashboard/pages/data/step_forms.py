"""A form for each kind of preparation step. Each returns the step, or None while incomplete."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import pandas as pd
import streamlit as st

from ite_core._util.text import split_list
from ite_core.tables.cells import Label
from ite_core.tables.preparing import (
    Between,
    Combine,
    Cut,
    Intervals,
    Join,
    Keep,
    Merge,
    Unknown,
    Visits,
)
from ite_core.tables.preparing.step import Step, as_tuple
from ite_dashboard.components.upload import render_table_uploader, reset_uploader
from ite_dashboard.pages.data.step_form import StepForm

_MAX_VISITS = 40


def _parse_number_or_text(value: Any) -> Any:
    try:
        return float(value) if abs(float(value)) < float("inf") else value
    except TypeError, ValueError:
        return value or None


def _render_keep_form(form: StepForm) -> Step | None:
    if not (column := form.select_column("Column", form.get_previous("column"))):
        return None
    left, right = st.columns(2)
    placeholder = "A number, or a date such as 2021-03-31"
    with left:
        among = form.select_labels("Keep only these values", [column], form.get_previous("among"))
        lower_bound = form.input_text(
            "At least", form.get_previous("at_least"), placeholder=placeholder
        )
    with right:
        excluding = form.select_labels(
            "Leave out these values", [column], form.get_previous("excluding")
        )
        upper_bound = form.input_text(
            "At most", form.get_previous("at_most"), placeholder=placeholder
        )
    is_eligibility_rule = st.checkbox(
        "This is a rule of eligibility, so the model should not speak for patients who fail it",
        form.get_previous("eligibility", True),
        key=form.make_key("eligibility"),
        help="Clear this for a choice of hospitals or years that you will check the model beyond.",
    )
    lower_bound, upper_bound = (
        _parse_number_or_text(lower_bound),
        _parse_number_or_text(upper_bound),
    )
    return Keep(
        column, tuple(among), tuple(excluding), lower_bound, upper_bound, is_eligibility_rule
    )


def _render_merge_form(form: StepForm) -> Step | None:
    if not (column := form.select_column("Column", form.get_previous("column"))):
        return None
    previous, labels = iter(form.get_previous("labels", {}).items()), dict[str, tuple[Label, ...]]()
    for group_number in count(1):
        previous_label, previous_values = next(previous, (None, None))
        left, right = st.columns([2, 1])
        with left:
            group_values = form.select_labels(
                f"Values of group {group_number}", [column], previous_values
            )
        with right:
            group_label = form.input_text(f"Label of group {group_number}", previous_label)
        if group_values and group_label:
            labels[group_label] = (*labels.get(group_label, ()), *group_values)
        elif previous_label is None:
            break
    left, right = st.columns(2)
    with left:
        others = form.input_text(
            "Label for all others", form.get_previous("others"), placeholder="They stay"
        )
    with right:
        name = form.input_text(
            "New column", form.get_previous("name"), placeholder="The column itself changes"
        )
    is_incomplete = bool(group_values) != bool(group_label)
    return (
        Merge(column, labels, name or None, others or None)
        if labels and not is_incomplete
        else None
    )


def _render_unknown_form(form: StepForm) -> Step | None:
    column = form.select_column("Column", form.get_previous("column"))
    codes = column and form.select_labels(
        "Codes that mean unknown", [column], form.get_previous("codes")
    )
    return Unknown(column, tuple(codes)) if codes else None


def _render_combine_form(form: StepForm) -> Step | None:
    if not (columns := form.select_columns("Columns of events", form.get_previous("columns"))):
        return None
    events = form.select_labels(
        "Values that are events, if not yes or 1", columns, form.get_previous("events")
    )
    times = form.select_columns(
        "Their times, in the same order (optional)", form.get_previous("times")
    )
    name = form.input_text("New column", form.get_previous("name"))
    time_name = form.get_previous("time_name")
    return Combine(tuple(columns), name, tuple(events), tuple(times), time_name) if name else None


def _render_cut_form(form: StepForm) -> Step | None:
    if not (column := form.select_column("Column", form.get_previous("column"))):
        return None
    order = []
    if not pd.api.types.is_numeric_dtype(form.table[column]):
        order = form.select_labels(
            "For a scale of words, all from the lowest", [column], form.get_previous("order")
        )
    cut_points, labels = (
        split_list(
            form.input_text(
                label, _format_label_list(form.get_previous(field, ())), placeholder=example
            )
        )
        for label, field, example in (
            ("Start a new band at", "at", "65, 80"),
            ("Labels of the bands, from the lowest (optional)", "labels", "Younger, Older, Oldest"),
        )
    )
    name = form.input_text("New column", form.get_previous("name"))
    return (
        Cut(column, tuple(cut_points), name, tuple(labels), tuple(order))
        if cut_points and name
        else None
    )


def _format_label_list(values: Sequence[Label]) -> str:
    return ", ".join(f'"{value}"' if "," in str(value) else str(value) for value in values)


def _render_between_form(form: StepForm) -> Step | None:
    left, right = st.columns(2)
    with left:
        start = form.select_column("From the date in", form.get_previous("start"))
        unit = form.select_time_unit("Counted in", form.get_previous("unit", "days"))
    with right:
        end = form.select_column("To the date in", form.get_previous("end"))
        orders = {None: "As the dates show", True: "1 February", False: "January 2"}
        index = [*orders].index(form.get_previous("day_first"))
        day_first = st.selectbox(
            "01/02 means", orders, index, orders.__getitem__, key=form.make_key("order")
        )
    name = form.input_text("New column", form.get_previous("name"))
    return Between(start, end, name, unit, day_first) if start and end and name else None


def render_join_uploader(files: dict[str, pd.DataFrame], key: str, name: str | None = None) -> bool:
    """Add an upload to `files`, under `name` or its file name, and return whether there was one."""
    if upload := render_table_uploader("Second file", key):
        table, file_name = upload
        files[name or file_name] = table
        reset_uploader(key)
    return bool(upload)


def _render_join_form(form: StepForm) -> Step | None:
    if render_join_uploader(form.files, form.make_key("upload")):
        st.rerun()
    if not form.files:
        return None
    names = [*form.files]
    if not (
        file := form.select_option("File to join", names, form.get_previous("file", names[-1]))
    ):
        return None
    right_table = form.files[file]
    left, right = st.columns(2)
    with left:
        left_id = form.select_column("Identifier in this table", form.get_previous("id"))
    with right:
        default_id = form.get_previous("file_id") or left_id
        right_id = form.select_option(
            "Identifier in that file", [*map(str, right_table)], default_id
        )
    if not (left_id and right_id):
        return None
    new_columns = [name for name in right_table if name != right_id and name not in form.table]
    columns = form.select_columns(
        "Columns to add",
        form.get_previous("columns", new_columns),
        right_table.drop(columns=right_id),
    )
    return (
        Join(file, left_id, tuple(columns), None if right_id == left_id else right_id)
        if columns
        else None
    )


def _render_visits_form(form: StepForm) -> Step | None:
    layouts = {False: "A row for each visit", True: "A row for each patient"}
    was_wide = isinstance(form.get_previous("time"), tuple)
    is_wide = st.radio(
        "The table has", layouts, int(was_wide), layouts.get, form.make_key("wide"), horizontal=True
    )
    left, right = st.columns(2)
    with left:
        id_column = form.select_column("Patient's identifier", form.get_previous("id"))
        unit = form.select_time_unit("Times are in", form.get_previous("unit", "years"))
        horizon = form.input_text(
            "Horizon, in the same unit (optional)",
            form.get_previous("horizon"),
            placeholder="The usual last visit",
        )
    with right:
        death = form.select_column("Time of death (optional)", form.get_previous("death"))
        rate = 100.0 * form.get_previous("discount", 0)
        rate = st.number_input(
            "Discount, % a year", 0.0, 99.0, rate, 0.5, key=form.make_key("rate")
        )
    fields = ("time", "utility", "cost")
    previous = [
        as_tuple(form.get_previous(field)) if is_wide == was_wide else () for field in fields
    ]
    if is_wide:
        visit_count = max(len(previous[0]), 2)
        visit_count = st.number_input(
            "Visits", 2, max(visit_count, _MAX_VISITS), visit_count, key=form.make_key("n")
        )
        answers = zip(
            *(_render_visit_inputs(form, previous, index, True) for index in range(visit_count)),
            strict=True,
        )
        time, utility, cost = (values if set(values) != {None} else None for values in answers)
    else:
        time, utility, cost = _render_visit_inputs(form, previous, 0, False)
    if not id_column or None in as_tuple(time) or not (utility or cost):
        return None
    discount, horizon = round(rate / 100, 8), _parse_number_or_text(horizon)
    return Visits(id_column, time, utility, cost, discount, death, unit, horizon)  # type: ignore[arg-type]


def _render_visit_inputs(
    form: StepForm, previous: list[tuple], index: int, is_wide: bool
) -> tuple[Any, Any, Any]:
    label_suffix = f" at visit {index + 1}" if is_wide else ""
    time, utility, cost = (values[index] if values[index:] else None for values in previous)
    time_container, utility_container, cost_container = st.columns(3)
    with time_container:
        placeholder = "Type a number, or choose a column" if is_wide else None
        time = form.select_column(
            f"Time since baseline{label_suffix}",
            time,
            accept_new_options=is_wide,
            placeholder=placeholder,
        )
    with utility_container:
        utility = form.select_column(f"Utility{label_suffix}", utility)
    with cost_container:
        cost = form.select_column(f"Cost{label_suffix}", cost)
    return time if time in form.table else _parse_number_or_text(time), utility, cost


def _render_intervals_form(form: StepForm) -> Step | None:
    left, right = st.columns(2)
    with left:
        id_column = form.select_column("Patient's identifier", form.get_previous("id"))
        start = form.select_column("Start of each interval", form.get_previous("start"))
        stop = form.select_column("End of each interval", form.get_previous("stop"))
        treatment = form.select_column(
            "Treatment that can begin late (optional)", form.get_previous("treatment")
        )
    with right:
        status = form.select_column("Status at its end", form.get_previous("status"))
        if not status:
            return None
        event = form.select_labels("Labels of the event", [status], form.get_previous("event"))
        competing = form.select_labels(
            "Labels of competing events (optional)", [status], form.get_previous("competing")
        )
        untreated: list[Label] = [0]
        if treatment:
            previous = [form.get_previous("untreated")] * bool(form.get_previous("treatment"))
            untreated = form.select_labels("The one label for untreated", [treatment], previous)
    if not (id_column and start and stop and event and len(untreated) == 1):
        return None
    return Intervals(
        id_column, start, stop, status, tuple(event), tuple(competing), treatment, untreated[0]
    )


STEP_FORMS: dict[str, tuple[str, Callable[[StepForm], Step | None]]] = {
    Keep.kind: ("Keep some rows", _render_keep_form),
    Merge.kind: ("Merge labels", _render_merge_form),
    Unknown.kind: ("Declare codes for unknown", _render_unknown_form),
    Combine.kind: ("Combine events", _render_combine_form),
    Cut.kind: ("Cut a number or a scale", _render_cut_form),
    Between.kind: ("Time between two dates", _render_between_form),
    Join.kind: ("Join a second file", _render_join_form),
    Visits.kind: ("QALYs and cost from visits", _render_visits_form),
    Intervals.kind: ("One row for each patient from start-stop rows", _render_intervals_form),
}
