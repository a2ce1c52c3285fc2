"""Set-up assistance: suggested column types, and a plain-language summary of a set-up."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ite_core._util.text import append_unit, format_values, join_names
from ite_core.errors import InputError
from ite_core.outcomes.measures import to_label_tuple
from ite_core.outcomes.outcome import Outcome
from ite_core.outcomes.spec import RISK, Labels
from ite_core.study.covariates import describe_covariate, infer_covariate_kind
from ite_core.study.design_guide import describe_design
from ite_core.study.roles import is_identifier
from ite_core.study.setup import About, Setup
from ite_core.tables.cells import Label, get_canonical_labels, is_blank, parse_numbers
from ite_core.tables.kinds import (
    MAX_CATEGORIES,
    looks_like_codes,
)

_MAX_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class ColumnSuggestion:
    """The inferred type of a column, for the user to confirm. Roles are never inferred."""

    name: str
    kind: str  # one of kinds.KINDS
    is_usable: bool  # as a covariate of that kind
    is_identifier: bool
    labels: tuple[Label, ...]  # candidates for a comparator or an event; empty if too many
    distinct_count: int
    missing_count: int
    remark: str


def suggest_columns(table: pd.DataFrame) -> list[ColumnSuggestion]:
    return [_suggest_column(str(name), column) for name, column in table.items()]


def _suggest_column(name: str, column: pd.Series) -> ColumnSuggestion:
    distinct_count = column.nunique()
    has_few_values = distinct_count <= MAX_CATEGORIES
    sample = column if has_few_values else column.dropna().head(_MAX_SAMPLE_ROWS)
    is_id_column = is_identifier(name, column)
    kind, is_usable, remark = _assess_column(name, sample)
    if is_id_column and (not has_few_values or distinct_count > len(column) / 2):
        is_usable, remark = False, "Looks like an identifier."
    labels = tuple(get_canonical_labels(column).values()) if has_few_values else ()
    missing_count = int(is_blank(column).sum())
    return ColumnSuggestion(
        name, kind, is_usable, is_id_column, labels, distinct_count, missing_count, remark
    )


def _assess_column(name: str, column: pd.Series) -> tuple[str, bool, str]:
    kind, remark = None, ""
    try:
        kind = infer_covariate_kind(name, column)
        if kind == "number" and looks_like_codes(name, column):
            kind, remark = "category", "Its numbers look like labels."
        if kind == "flag":
            remark = "Does a blank mean no? If it means unknown, leave the column out."
        if describe_covariate(name, column, kind, About()) is None:
            return kind, False, "Empty, or the same for everyone."
    except InputError as error:
        numbers, is_unreadable = parse_numbers(column)
        if kind is None and numbers.notna().sum() > is_unreadable.sum():
            text_examples = format_values(column[is_unreadable].unique(), 3)
            return "number", True, f"As a number, {text_examples} will be read as missing."
        return "category", False, str(error)
    return kind, True, remark


def read_back(setup: Setup, arms: Sequence[Label]) -> str:
    """Summarise a set-up in plain language, to reveal a swapped arm or direction before fitting.

    Parameters
    ----------
    setup : Setup
        The set-up to summarise, such as `study.setup`.
    arms : sequence of labels
        The arm labels, the comparator first, such as `study.arms`.

    Returns
    -------
    str
        Sentences that state the comparison, each outcome and its direction, the cost, the design
        and the number of covariates.
    """
    about = setup.about
    other_arms = join_names([f"“{arm}”" for arm in arms[1:]])
    objectives = " ".join(
        _describe_objective(setup, outcome) for outcome in setup.outcomes.values()
    )
    currency = f", in {about.currency}" if about.currency else ""
    cost = (
        f"Cost is “{setup.get_label(setup.cost)}”{currency}." if setup.cost else "There is no cost."
    )
    design = "were randomised" if setup.randomised else "were not randomised"
    clusters = f", and patients are clustered by “{setup.cluster}”" if setup.cluster else ""
    design_details = "".join(f"{sentence} " for sentence in describe_design(setup))
    count = len(setup.covariates)
    covariates = "The one covariate was" if count == 1 else f"All {count} covariates were"
    return (
        f"Compare {other_arms} with “{arms[0]}”. {objectives} {cost} Arms {design}{clusters}. "
        f"{design_details}{covariates} known before treatment."
    )


def _format_alternatives(labels: Labels) -> str:
    return join_names([f"“{label}”" for label in to_label_tuple(labels)], "or")


def _describe_objective(setup: Setup, outcome: Outcome) -> str:
    label = f"“{setup.get_label(outcome.column)}”"
    amount = "More" if outcome.better == "higher" else "Fewer"
    event = f"{label} = {_format_alternatives(1 if outcome.event is None else outcome.event)}"
    if outcome.time:
        horizon_text = f"“{setup.get_label(outcome.time)}” reaches {outcome.horizon:,g}"
        objective = f"{amount} patients with {event} before {horizon_text} is better."
        if outcome.measure != RISK:
            length = "longer" if outcome.better == "higher" else "shorter"
            objective = f"A {length} time without {event}, until {horizon_text}, is better."
        competing = (
            f" {_format_alternatives(outcome.competing)} rules it out." if outcome.competing else ""
        )
        if setup.cost and outcome.fatal is not None:
            objective += " The event is death." if outcome.fatal else " The event is not death."
        return f"{objective}{competing} The other patients are censored."
    if outcome.event is not None:
        return f"{amount} patients with {event} is better."
    measure = append_unit(label, setup.about.units.get(outcome.column, ""))
    return f"A {outcome.better} {measure} is better."
