"""Models of format version 2, whose steps lost every label that under ten patients had.

Such a step cannot be replayed on a value that might be one of the lost labels.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd

from ite_core._util.arrays import Flags
from ite_core.study.blueprint import Blueprint
from ite_core.tables.cells import NEGATIVE_TOKENS, Label, is_blank, normalise_label, parse_numbers
from ite_core.tables.kinds import looks_like_identifier
from ite_core.tables.preparing import Combine, Keep, Merge, Unknown
from ite_core.tables.preparing.label_redaction import WITHHELD
from ite_core.tables.preparing.step import InvalidCells, Step, find_label_indices

_CAUSE = (
    "possibly a rare label that a step names and this model file lacks. Fit the model again from "
    "its study"
)


def get_replay_steps(blueprint: Blueprint) -> list[Step]:
    """Return the steps, with `eligibility` corrected in each `Keep` that lost labels."""
    setup, steps = blueprint.setup, []
    for step in setup.steps:
        if isinstance(step, Keep) and WITHHELD in step.among + step.excluding:
            is_list_only = step == Keep(step.column, excluding=(WITHHELD,))
            if _is_identifier(blueprint, step.column):
                step = replace(step, eligibility=step.eligibility and not is_list_only)
            elif step.among == (WITHHELD,):
                # Format version 2 took any list of rare labels for a list of identifiers.
                step = replace(step, eligibility=True)
        steps.append(step)
    return steps


def find_withheld_cells(
    blueprint: Blueprint, step: Step, columns: Iterable[pd.Series]
) -> Iterator[InvalidCells]:
    """Yield the cells of `columns`, the inputs of `step`, that could hold a label that it lost."""
    step_labels = _list_labels(step)
    if WITHHELD not in step_labels:
        return
    for column in columns:
        name = str(column.name)
        is_time = isinstance(step, Combine) and normalise_label(name) not in map(
            normalise_label, step.columns
        )
        if not (is_time or _is_identifier(blueprint, name)):
            is_safe = is_blank(column).to_numpy() | (find_label_indices(column, step_labels) >= 0)
            is_safe |= _find_study_values(blueprint, step, column)
            yield InvalidCells(column, ~is_safe, _CAUSE, has_remedy=True)


def _list_labels(step: Step) -> tuple[Label, ...]:
    match step:
        case Keep():
            return step.among + step.excluding
        case Merge():
            return tuple(dict.fromkeys(sum(step.labels.values(), step.new_labels)))
        case Unknown():
            return step.codes
        case Combine():
            return step.events + NEGATIVE_TOKENS
    return ()


def _find_study_values(blueprint: Blueprint, step: Step, column: pd.Series) -> Flags:
    """Flag the values that reached the study's arms or covariates, so that `step` passed them."""
    keys = set(map(normalise_label, [column.name, *step.output_columns]))
    labels = [*blueprint.arms] if normalise_label(blueprint.setup.treatment) in keys else []
    is_study_value = find_label_indices(column, labels) >= 0
    for covariate in blueprint.schema.covariates:
        if normalise_label(covariate.name) not in keys or isinstance(step, Combine):
            continue
        if covariate.levels:
            is_study_value |= find_label_indices(column, covariate.levels) >= 0
        elif isinstance(step, Unknown):
            # A missing-value code lies outside the range of the real values.
            is_study_value |= (
                parse_numbers(column)[0].between(covariate.low, covariate.high).to_numpy()
            )
    return is_study_value


def _is_identifier(blueprint: Blueprint, name: str) -> bool:
    return normalise_label(name) == normalise_label(
        blueprint.setup.id or ""
    ) or looks_like_identifier(name)
