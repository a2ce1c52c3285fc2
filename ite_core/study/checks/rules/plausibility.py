"""Findings about implausible values, and about cells whose parsing the user should confirm."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_count, format_values
from ite_core.numerics.outliers import find_beyond_range
from ite_core.study.checks.findings import Finding
from ite_core.study.schema import Covariate
from ite_core.study.setup import Setup
from ite_core.study.values.code_detection import is_zero_isolated
from ite_core.tables.cells import find_qualified_cells, group_spellings, parse_numbers
from ite_core.tables.kinds import MAX_DISCRETE_VALUES, looks_like_codes, tokenise_name
from ite_core.tables.preparing.missing_codes import mask_codes
from ite_core.tables.value_labels import get_label_numbers

_MIN_LABEL_COUNT = 3  # a label with fewer patients may be a typing error
_MAX_AGE = 120


def check_covariate(
    covariate: Covariate, column: pd.Series, codes: Floats, setup: Setup
) -> Iterator[Finding]:
    name, has_declared_type = covariate.name, covariate.name in setup.types
    if detected_codes := [
        code for code in covariate.missing_codes if code not in setup.get_missing_codes(name)
    ]:
        text = (
            f"{name!r} has {format_values(detected_codes)}, which is implausible beside its other "
            "values, and was read as unknown. If it is a real value, vouch for the column."
        )
        yield Finding("warning", "implausible", text, name, text)
        column = mask_codes(column, detected_codes)
    if covariate.has_outliers:
        numbers, _ = covariate.encode(column)
        outlier_text = format_values(np.unique(numbers[covariate.find_outliers(numbers)]), 5)
        summary = f"{name!r} has implausible values, far beyond all the others"
        handling = (
            "They were read as unknown: correct them or, if they are real, vouch for the column."
        )
        yield Finding(
            "warning",
            "implausible",
            f"{summary}: {outlier_text}. {handling}",
            name,
            f"{summary}. {handling}",
        )
    if covariate.is_checkbox and not has_declared_type:
        text = (
            f"{name!r} holds only one label or a blank, and blanks are read as 'No'. If they mean "
            "unknown, leave the column out."
        )
        yield Finding("warning", "tick box", text, name, text)
    if covariate.levels:
        yield from check_labels(name, column)
        yield from _check_rare_labels(covariate, column)
    else:
        yield from check_numbers(name, column, codes)
        if not has_declared_type and looks_like_codes(name, column):
            text = f"{name!r} is read as a quantity. If its numbers are labels, make it a category."
            yield Finding("warning", "type", text, name, text)


def _check_rare_labels(covariate: Covariate, column: pd.Series) -> Iterator[Finding]:
    _, is_unlisted = replace(covariate, has_pooled_level=False).encode(column)
    if not len(counts := column[is_unlisted].astype(str).value_counts()):
        return
    handling = (
        f"They are read together as {covariate.levels[-1]!r}."
        if covariate.has_pooled_level
        else "They count as unknown in fitting, and a patient with one gets no figure."
    )
    if len(covariate.levels) == 1:
        handling += " Nothing else in it varies, so it has no bearing on any figure."
    summary = f"{covariate.name!r} has values that fewer than ten patients share"
    text = f"{summary}: {format_values(counts.index, 5)}. {handling} Check their spelling."
    level: Literal["warning", "notice"] = "warning" if counts.min() < _MIN_LABEL_COUNT else "notice"
    yield Finding(level, "labels", text, covariate.name, f"{summary}. {handling}")


def check_labels(name: str, column: pd.Series) -> Iterator[Finding]:
    merged = [format_values(group) for group in group_spellings(column).values() if len(group) > 1]
    if merged:
        text = f"In {name!r}, these spellings were read as one label: {'; '.join(merged[:5])}."
        yield Finding("notice", "labels", text, name, f"Spellings were merged in {name!r}.")


def check_numbers(name: str, column: pd.Series, values: Floats) -> Iterator[Finding]:
    if len(qualified_cells := find_qualified_cells(column)):
        examples = qualified_cells.drop_duplicates().head(3)
        readings = ", ".join(
            f"{cell!r} as {'missing' if np.isnan(number) else format(number, 'g')}"
            for cell, number in zip(examples, parse_numbers(examples)[0], strict=True)
        )
        text = (
            f"{name!r} has no plain number in {format_count(len(qualified_cells), 'row')}: read "
            f"{readings}."
        )
        public_text = f"In {name!r}, bounds or percentages were read as their numbers."
        yield Finding("notice", "numbers", text, name, public_text)
    if len(text_cells := column[parse_numbers(column)[1].to_numpy()]):
        text = (
            f"{name!r} has {format_values(text_cells.unique(), 3)} in "
            f"{format_count(len(text_cells), 'row')}"
        )
        public_text = f"In {name!r}, cells that are not numbers were read as missing."
        yield Finding("notice", "numbers", f"{text}, read as missing.", name, public_text)
    if get_label_numbers(column):
        text = f"In {name!r}, each label was read as the number that the file stores for it."
        yield Finding("notice", "numbers", text, name, text)
    if len(implausible_values := _find_implausible_values(name, values[~np.isnan(values)])):
        text = (
            f"{name!r} has implausible values in {format_count(len(implausible_values), 'row')}: "
            f"{format_values(np.unique(implausible_values), 5)}. They are used as they stand, so "
            "name any that mean unknown as codes, and correct any in another unit."
        )
        public_text = f"{name!r} has implausible values, which were used as they stand."
        yield Finding("warning", "implausible", text, name, public_text)


def _find_implausible_values(name: str, values: Floats) -> Floats:
    """Return the impossible ages, isolated zeros and extreme outliers among `values`."""
    distinct = np.unique(values)
    is_implausible = np.zeros(len(values), dtype=bool)
    if tokenise_name(name) in ({"age"}, {"age", "years"}):
        is_implausible |= (values < 0) | (values > _MAX_AGE)
    if is_zero_isolated(values):
        is_implausible |= values == 0
    if len(distinct) > MAX_DISCRETE_VALUES:
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        if high > low:
            is_implausible |= find_beyond_range(values, low, high, 5)
    return values[is_implausible]
