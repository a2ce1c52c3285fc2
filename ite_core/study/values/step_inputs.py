"""Undeclared missing-value codes in the columns that steps read as numbers.

After a step has banded or summed such a code, no later check can detect it.
"""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.ranges import estimate_range
from ite_core.study.setup import Setup
from ite_core.study.values.code_detection import (
    find_suspected_codes,
    format_remedy,
    is_conventional_code,
)
from ite_core.tables.cells import Label, normalise_label, parse_numbers
from ite_core.tables.preparing import Combine, Cut, Keep, Visits
from ite_core.tables.preparing.pipeline import PreparedTable, StepSummary
from ite_core.tables.preparing.step import InvalidCells, Step

type InputRanges = Mapping[str, tuple[float, float]]  # (low, high), by column key

# The distance from the study's range, as a proportion of its width, at which a code is suspected.
_MIN_RELATIVE_GAP = 0.25


def list_numeric_inputs(step: Step) -> Sequence[str]:
    """Return the names of the columns that `step` reads as numbers."""
    match step:
        case Cut(order=()) | Keep(at_least=int() | float()) | Keep(at_most=int() | float()):
            return step.input_columns
        case Combine():
            return step.times
        case Visits():
            return [name for name in step.input_columns if name != step.id]
    return ()


def iterate_numeric_inputs(effect: StepSummary) -> Iterator[pd.Series]:
    """Yield the columns that the step read as numbers, as it received them."""
    keys = set(map(normalise_label, list_numeric_inputs(effect.step)))
    return (column for column in effect.inputs if normalise_label(column.name) in keys)


def find_step_input_codes(prepared: PreparedTable) -> dict[str, tuple[Label, ...]]:
    """Return the suspected codes that a step would use as values, by column name."""
    codes_by_column = {}
    for effect in prepared.effects:
        for column in iterate_numeric_inputs(effect):
            codes = find_suspected_codes(column)
            if codes and isinstance(effect.step, Keep):
                # A code outside the limits is excluded, exactly as a blank is.
                excluded = effect.step.apply(pd.DataFrame({column.name: codes})).is_excluded
                codes = tuple(pd.Series(codes, dtype=object).mask(excluded).dropna())
            if codes:
                codes_by_column[str(column.name)] = codes
    return codes_by_column


def refuse_step_input_codes(prepared: PreparedTable, setup: Setup) -> None:
    """Raise InputError if a step read a suspected code in a column that is not vouched for."""
    for name, codes in find_step_input_codes(prepared).items():
        if not setup.is_vouched(name):
            raise InputError(
                f"{name!r} has what could be a code for unknown: {format_values(codes)}. A step "
                f"would read it as a number. {format_remedy(name, codes)}"
            )


def compute_input_ranges(prepared: PreparedTable, setup: Setup) -> InputRanges:
    """Return the rounded range of each column that a `Cut` or a `Keep` read as a number."""
    ranges: dict[str, tuple[float, float]] = {}
    for effect in prepared.effects:
        if not isinstance(effect.step, Cut | Keep) or effect.reads_identifiers:
            continue
        for column in iterate_numeric_inputs(effect):
            values = parse_numbers(column)[0].dropna().to_numpy()
            if len(values) >= MIN_CELL_SIZE and not setup.is_vouched(str(column.name)):
                ranges.setdefault(normalise_label(column.name), estimate_range(values))
    return ranges


def find_code_cells(
    input_ranges: InputRanges, step: Step, columns: Sequence[pd.Series]
) -> Iterator[InvalidCells]:
    """Yield the cells of patients to score that hold a conventional code outside its range."""
    for column in columns if list_numeric_inputs(step) else ():
        if normalise_label(column.name) in input_ranges:
            low, high = input_ranges[normalise_label(column.name)]
            values, gap = parse_numbers(column)[0], _MIN_RELATIVE_GAP * (high - low)
            is_outside = (values < low - gap) | (values > high + gap) | ((values < 0) & (low >= 0))
            codes = [*filter(is_conventional_code, values[is_outside].unique())]
            cause = "far out of the study's range, and may be a code for unknown"
            yield InvalidCells(column, values.isin(codes).to_numpy(), cause)
