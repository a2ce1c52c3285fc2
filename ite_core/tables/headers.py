"""Column lookup by name, ignoring case and spacing."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.cells import normalise_label


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> list[pd.Series]:
    """Return the columns called `names`. Raise InputError if one is absent or duplicated."""
    headers = table.columns.tolist()
    keys = cache(lambda: [normalise_label(header) for header in headers])  # slow, and seldom needed
    columns, absent = [], []
    for name in names:
        matches = _find_indices(headers, name) or _find_indices(keys(), normalise_label(name))
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        if matches:
            columns.append(table.iloc[:, matches[0]])
        else:
            absent.append(name)
    if absent:
        suggestions = get_close_matches(str(absent[0]), [*map(str, headers)], len(headers) or 1, 0)
        raise InputError(
            f"The table has no column {format_values(absent)}. Its columns are "
            f"{format_values(suggestions)}."
        )
    return columns


def has_column(table: pd.DataFrame, name: str) -> bool:
    return normalise_label(name) in map(normalise_label, table.columns)


def find_optional_column(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    """Return the column `name`, or None: a new cohort may lack identifiers or clusters."""
    if name and has_column(table, name):
        return find_columns(table, [name])[0]
    return None


def _find_indices(headers: list[Any], name: str) -> list[int]:
    return [index for index, header in enumerate(headers) if header == name]
