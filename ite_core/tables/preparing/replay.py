"""Running a study's steps on another table: a new cohort, or patients to score.

Such a table may be a raw export, or already have the steps' output columns. A step is skipped if
its outputs are present or not needed. An eligibility rule whose column is absent is reported.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.cells import convert_arrow_strings, is_blank, normalise_label
from ite_core.tables.headers import find_columns, has_column
from ite_core.tables.preparing.intervals import Intervals
from ite_core.tables.preparing.labels import Merge
from ite_core.tables.preparing.missing_codes import MissingCodes, blank_codes
from ite_core.tables.preparing.patient_columns import broadcast_enrolment_values
from ite_core.tables.preparing.pipeline import PreparedTable, format_step_label, preview_steps
from ite_core.tables.preparing.rows import Keep
from ite_core.tables.preparing.step import InvalidCells, Step, factorise_identifiers
from ite_core.tables.preparing.visits import Visits

# Given a step and its input columns, yields the cells for which a patient is refused.
type InputCheck = Callable[[Step, Sequence[pd.Series]], Iterable[InvalidCells]]


@dataclass(frozen=True)
class PreparedPatients:
    """Patients with their covariates. Each array has one string per row, empty for none."""

    table: pd.DataFrame
    refusals: np.ndarray  # why the patient gets no estimates
    eligibility_notes: np.ndarray  # the rules that could not be checked


def prepare_cohort(
    table: pd.DataFrame, steps: Sequence[Step], columns: Iterable[str], missing: MissingCodes
) -> PreparedTable:
    """Run the steps that derive `columns`, and apply the study's eligibility rules."""
    steps = _accept_merged_labels(steps)
    indices = select_steps(table, steps, columns)
    for index in indices:
        _check_stored_horizon(steps[index])
    return preview_steps(table, steps, None, indices, missing).raise_on_error()


def _check_stored_horizon(step: Step) -> None:
    """Refuse a `Visits` step of format version 2, which would use the new cohort's last visit."""
    if isinstance(step, Visits) and step.horizon is None:
        raise InputError(
            "This model file does not record the horizon of its study's visits, so it cannot "
            f"compute {format_values(step.output_columns)} over the same period. Prepare the "
            "cohort with from_visits(..., horizon=), giving the time of the study's last visit "
            f"in {step.unit}, or fit the model again from its study."
        )


def prepare_patients(
    table: pd.DataFrame,
    steps: Sequence[Step],
    covariates: Sequence[str],
    results: Sequence[str],
    missing: MissingCodes,
    check_inputs: InputCheck,
) -> PreparedPatients:
    """Run the steps that lead to `covariates`, and the eligibility rules.

    `results` names the arm's and the targets' columns, by which no patient is excluded.
    """
    table, parse_refusals = convert_arrow_strings(table), table.attrs.get("refused", {})
    reasons, notes = np.full((2, len(table)), "", dtype=object)
    if parse_refusals:
        reasons[:] = [parse_refusals.get(row, "") for row in table.index]
    if not steps:
        return PreparedPatients(table, reasons, notes)
    for rule in find_unchecked_rules(table, steps, covariates, results):
        notes += _format_unchecked(rule)
    table = broadcast_enrolment_values(blank_codes(table, missing), steps)
    original_steps, steps = (
        steps,
        _disable_result_rules(_accept_merged_labels(steps), covariates, results),
    )
    for index in select_steps(table, steps, covariates, baseline_only=True):
        step = steps[index]
        inputs = find_columns(
            table, [name for name in step.input_columns if has_column(table, name)]
        )
        try:
            output = step.apply_to_patients(table)
        except InputError as error:
            raise InputError(f"{format_step_label(index, step)}: {error}") from None
        table = blank_codes(output.table, missing, step.output_columns)
        for invalid_cells in [*check_inputs(step, inputs), *output.invalid_cells]:
            reasons[invalid_cells.rows & (reasons == "")] = (
                f"{invalid_cells.column.name} is {invalid_cells.description}."
            )
        if output.is_excluded is None:
            continue
        if isinstance(step, Keep):
            text = original_steps[index].describe()
            rule_text = f"The study left out patients like this. Its rule: {text}."
            reasons[output.is_excluded & (reasons == "")] = rule_text
            notes[is_blank(inputs[0]).to_numpy()] += _format_unchecked(original_steps[index])
        elif isinstance(step, Intervals | Visits):
            rows = _select_baseline_rows(table, step.id, output.is_excluded)
            reasons[output.is_excluded & (reasons == "")] = "There is no visit at baseline."
            table, reasons, notes = table[rows], reasons[rows], notes[rows]
    return PreparedPatients(table, reasons, np.array([*map(str.strip, notes)], dtype=object))


def _format_unchecked(rule: Step) -> str:
    return (
        f"{rule.input_columns[0]} is not given, so check that this patient meets the study's rule: "
        f"{rule.describe()}. "
    )


def find_unchecked_rules(
    table: pd.DataFrame, steps: Sequence[Step], covariates: Sequence[str], results: Sequence[str]
) -> list[Keep]:
    """Return the eligibility rules whose column `table` neither has nor can derive."""
    steps = _disable_result_rules(steps, covariates, results)
    runnable_indices = select_steps(table, steps, (), baseline_only=True)
    # A rule on visit times selects visits, not patients.
    times = [step.time for step in steps if isinstance(step, Visits) and isinstance(step.time, str)]
    time_keys = _trace_lineage(steps, times)
    return [
        step
        for index, step in enumerate(steps)
        if isinstance(step, Keep) and step.eligibility and index not in runnable_indices
        if normalise_label(step.column) not in time_keys
    ]


def _disable_result_rules(
    steps: Sequence[Step], covariates: Sequence[str], results: Sequence[str]
) -> list[Step]:
    """Return `steps` with `eligibility=False` in each rule on the arm or a result."""
    result_keys = _trace_lineage(steps, results) - _trace_lineage(steps, covariates)
    return [
        replace(step, eligibility=False)
        if isinstance(step, Keep) and _trace_lineage(steps, step.input_columns) & result_keys
        else step
        for step in steps
    ]


def select_steps(
    table: pd.DataFrame, steps: Sequence[Step], columns: Iterable[str], baseline_only: bool = False
) -> list[int]:
    """Return the indices of the steps that can run, and select rows or lead to `columns`."""
    runnable_indices, available_keys = [], set(map(normalise_label, table.columns))
    for index, step in enumerate(steps):
        input_keys, output_keys = (
            set(map(normalise_label, step.input_columns)),
            set(map(normalise_label, step.output_columns)),
        )
        is_applied = (
            (output_keys - input_keys) & available_keys
            if baseline_only
            else output_keys - input_keys and output_keys <= available_keys
        )
        if baseline_only and isinstance(step, Intervals):
            runnable_indices.append(index)  # it selects the first interval, and adds no column
        # A baseline needs no later visit.
        elif not is_applied and (
            input_keys <= available_keys or (baseline_only and isinstance(step, Visits))
        ):
            runnable_indices.append(index)
            available_keys |= output_keys
    needed_indices: list[int] = []
    names = set(map(normalise_label, columns))
    for index in reversed(runnable_indices):
        step = steps[index]
        merges_rows = isinstance(step, Intervals | Visits)
        selects_rows = step.eligibility if isinstance(step, Keep) else merges_rows
        if selects_rows or names & set(map(normalise_label, step.output_columns)):
            needed_indices.insert(0, index)
            names |= set(map(normalise_label, step.input_columns))
    return needed_indices


def _accept_merged_labels(steps: Sequence[Step]) -> list[Step]:
    """Return `steps` with each `Keep` also accepting the labels that a later `Merge` produces."""
    return [
        _extend_keep_labels(step, steps[index:]) if isinstance(step, Keep) else step
        for index, step in enumerate(steps)
    ]


def _extend_keep_labels(keep: Keep, later_steps: Sequence[Step]) -> Keep:
    merges = (step for step in later_steps if isinstance(step, Merge))
    merged_labels = tuple(
        label
        for merge in merges
        if normalise_label(merge.output_columns[0]) == normalise_label(keep.column)
        for label in merge.new_labels
    )
    excluding = tuple(
        label
        for label in keep.excluding
        if normalise_label(label) not in map(normalise_label, merged_labels)
    )
    return replace(keep, among=keep.among and keep.among + merged_labels, excluding=excluding)


def _trace_lineage(steps: Sequence[Step], names: Iterable[str]) -> set[str]:
    """Return the keys of `names` and of all the columns that they are derived from.

    `Intervals` and `Visits` are not traversed, since they produce both baselines and results.
    """
    keys = set(map(normalise_label, names))
    for step in reversed(steps):
        is_traversed = not isinstance(step, Intervals | Visits)
        if is_traversed and keys & set(map(normalise_label, step.output_columns)):
            keys |= set(map(normalise_label, step.input_columns))
    return keys


def _select_baseline_rows(table: pd.DataFrame, id: str, is_follow_up: Flags) -> Flags:
    """Return a mask of each patient's baseline rows or, if there are none, their first row."""
    if not has_column(table, id):
        return np.ones(len(table), dtype=bool)
    patient_indices = factorise_identifiers(*find_columns(table, [id]))[0]
    is_fallback = (
        ~np.isin(patient_indices, patient_indices[~is_follow_up])
        & ~pd.Index(patient_indices).duplicated()
    )
    return ~is_follow_up | is_fallback | (patient_indices < 0)
