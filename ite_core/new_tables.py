"""Preparation of a new cohort or patients to score, with a model's steps and missing codes."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from ite_core.migrations.withheld_labels import find_withheld_cells, get_replay_steps
from ite_core.study.blueprint import Blueprint
from ite_core.study.values.step_inputs import (
    InputRanges,
    find_code_cells,
    refuse_step_input_codes,
)
from ite_core.tables.preparing.replay import (
    PreparedPatients,
    find_unchecked_rules,
    prepare_cohort,
    prepare_patients,
)
from ite_core.tables.preparing.step import InvalidCells, Step


def prepare_new_cohort(blueprint: Blueprint, table: pd.DataFrame) -> pd.DataFrame:
    """Return the cohort after the study's steps.

    `attrs["excluded"]` counts the patients whom the steps left out, and `attrs["unchecked_rules"]`
    describes each eligibility rule whose column is absent.
    """
    setup, steps = blueprint.setup, get_replay_steps(blueprint)
    prepared = prepare_cohort(table, steps, setup.columns, setup.missing)
    for effect in prepared.effects:
        for cells in find_withheld_cells(blueprint, effect.step, effect.inputs):
            cells.raise_if_any()
    refuse_step_input_codes(prepared, setup)
    rules = find_unchecked_rules(prepared.source, steps, setup.covariates, setup.result_columns)
    prepared.table.attrs |= {
        "excluded": sum(effect.excluded_count for effect in prepared.effects),
        "unchecked_rules": [rule.describe() for rule in rules],
    }
    return prepared.table


def prepare_new_patients(
    blueprint: Blueprint, table: pd.DataFrame, input_ranges: InputRanges
) -> PreparedPatients:
    """Return the patients with their covariates, refusals and eligibility notes."""
    setup, steps = blueprint.setup, get_replay_steps(blueprint)
    check_inputs = partial(_check_inputs, blueprint, input_ranges)
    return prepare_patients(
        table, steps, setup.covariates, setup.result_columns, setup.missing, check_inputs
    )


def _check_inputs(
    blueprint: Blueprint, input_ranges: InputRanges, step: Step, columns: Sequence[pd.Series]
) -> Iterator[InvalidCells]:
    yield from find_withheld_cells(blueprint, step, columns)
    yield from find_code_cells(input_ranges, step, columns)
