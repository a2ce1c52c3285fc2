"""Conversion of cells that format version 1 parsed differently, to preserve its studies' values."""

import pandas as pd

from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label, parse_numbers, replace_accounting_zeros, to_text
from ite_core.tables.numerals import CURRENCY, parse_numerals

_BRACKETED_NUMBER_PATTERN = rf"^({CURRENCY})? ?\(([^-()]*\d[^-()]*)\)$"


def convert_version_1_cells(table: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """Return `table` rewritten so that the current parser gives the values of version 1."""
    numeric_names = [
        name for name in setup.covariates if setup.types.get(name, "number") == "number"
    ]
    numeric_names += [setup.outcome] * (setup.event is None) + [setup.cost or ""]
    table, numeric_keys = table.copy(deep=False), set(map(normalise_label, numeric_names))
    for index, (name, column) in enumerate(table.items()):
        if pd.api.types.is_timedelta64_dtype(column):
            table.isetitem(index, column.map(str, na_action="ignore"))
        elif normalise_label(name) in numeric_keys and column.dtype in ("str", "string"):
            has_declared_type = normalise_label(name) in map(
                normalise_label, [*setup.types, setup.outcome, setup.cost or ""]
            )
            table.isetitem(index, _convert_column(column, has_declared_type))
    return table


def _convert_column(column: pd.Series, has_declared_type: bool) -> pd.Series:
    text = to_text(column)
    text = text.mask(
        text != replace_accounting_zeros(column)
    )  # version 1: an accounting dash is missing
    signed = text.str.replace(_BRACKETED_NUMBER_PATTERN, r"-\1\2", regex=True)
    if ((signed == text) & text.str.contains(r"\d")).any():
        text = signed  # version 1: brackets always mean a negative number
    numerals = parse_numerals(text)
    if not has_declared_type and (parse_numbers(text)[1].any() or pd.isna(numerals.values).all()):
        return column  # version 1 parsed it as categorical
    if not text[~numerals.is_ambiguous].str.contains(r"\d[.,]\d").any():
        # Version 1 did not infer from whole hundreds that "1.202" and "1,202" are thousands.
        has_currency, has_point = (
            text.str.contains(CURRENCY).any(),
            text.str.contains(".", regex=False),
        )
        text = text.mask(numerals.is_ambiguous & (has_point == has_currency))
        text = text.mask(
            numerals.is_ambiguous, text.str.replace(r"(\.\d{3})", r"\g<1>0", regex=True)
        )
    is_unchanged = (text == to_text(column)) | to_text(column).isna()
    return column if is_unchanged.all() else text
