"""Replacing declared missing-value codes with blanks."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ite_core.tables.cells import Label, normalise_label, parse_numbers
from ite_core.tables.preparing.step import as_tuple

type MissingCodes = Mapping[str, Any]  # one code or a list of codes, by column name


def blank_codes(
    table: pd.DataFrame, missing: MissingCodes, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return `table` with a blank for each code in `missing`, in `columns` or else in all."""
    if columns is not None:
        missing = {
            name: missing[name]
            for name in missing
            if normalise_label(name) in map(normalise_label, columns)
        }
    if not missing:
        return table
    codes_by_key: dict[str, tuple[Label, ...]] = {}
    for name, codes in missing.items():
        codes_by_key[normalise_label(name)] = codes_by_key.get(
            normalise_label(name), ()
        ) + as_tuple(codes)
    table = table.copy(deep=False)
    for index, name in enumerate(table.columns):
        if codes := codes_by_key.get(normalise_label(name)):
            table.isetitem(index, mask_codes(table.iloc[:, index], codes).array)
    return table


def mask_codes(column: pd.Series, codes: Sequence[Label]) -> pd.Series:
    """Blank `codes` in `column`. 999 also matches "999.0", "$999" and its value label."""
    if not codes:
        return column
    code_keys = set(map(normalise_label, codes))
    numbers = pd.to_numeric(pd.Series([*code_keys]), errors="coerce").dropna()
    is_code = parse_numbers(column)[0].isin(numbers)
    if not pd.api.types.is_numeric_dtype(column):
        is_code |= column.isin(
            [cell for cell in column.unique() if normalise_label(cell) in code_keys]
        )
    return column.mask(is_code)
