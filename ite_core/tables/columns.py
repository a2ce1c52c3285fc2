"""Column type inference: numeric where every cell is a plain number, otherwise text."""

from collections.abc import Set

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.cells import (
    NUMERIC_MISSING_TOKENS,
    find_ambiguous_zeros,
    matches_any,
    replace_accounting_zeros,
    to_text,
)
from ite_core.tables.identifiers import read_decimal_identifiers
from ite_core.tables.numerals import DECIMAL_MARKS, parse_numerals, parse_plain_column

_DECIMAL_MARK_SAMPLE_ROWS = 2000
_MARK_VARIANTS = {".": ".\uff0e", ",": ",\uff0c"}  # each mark, and its full-width form
# Leading zeros, or more digits than a float holds: an identifier, which stays text.
_IDENTIFIER_PATTERN = r"0\d+|\d{16,}"


def infer_column_types(table: pd.DataFrame, delimiter: str | None) -> pd.DataFrame:
    table = table.infer_objects()
    text_columns = [name for name in table if table[name].dtype in ("str", "string", object)]
    marks = _detect_decimal_marks(table[text_columns].head(_DECIMAL_MARK_SAMPLE_ROWS), delimiter)
    columns = {
        name: _read_column(column, marks) if name in text_columns else column
        for name, column in table.items()
    }
    table = pd.DataFrame(columns, copy=False).dropna(how="all")
    return pd.DataFrame({name: _downcast_to_integer(column) for name, column in table.items()})


def _detect_decimal_marks(sample: pd.DataFrame, delimiter: str | None) -> Set[str]:
    """Return the decimal marks used by the numeric columns of `sample`."""
    marks = {"."} if delimiter == "," else set()
    for _, column in sample.items():
        undetected_marks = "".join(_MARK_VARIANTS[mark] for mark in DECIMAL_MARKS - marks)
        if (
            not undetected_marks
            or not column.astype("str").str.contains(f"[{undetected_marks}]").any()
        ):
            continue
        text = to_text(column).dropna()
        numerals = parse_numerals(text, DECIMAL_MARKS)
        if np.isnan(numerals.values[~numerals.is_ambiguous]).sum() < len(text) / 2:
            marks |= numerals.marks
    # Semicolons are what spreadsheets write where the comma is a decimal mark.
    return marks or (DECIMAL_MARKS if delimiter == ";" else marks)


def _read_column(column: pd.Series, marks: Set[str]) -> pd.Series:
    if (identifiers := read_decimal_identifiers(column)) is not None:
        return identifiers
    if (plain := parse_plain_column(column, marks)) is not None:
        return (
            to_text(column) if _has_identifiers(column, plain) else pd.Series(plain, column.index)
        )
    if column.dtype == object:  # factorize would merge 1, 1.0 and True
        return _read_cells(column, marks)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    parsed = _read_cells(pd.Series(distinct, name=column.name), marks)
    return parsed.take(codes).set_axis(column.index)


def _read_cells(column: pd.Series, marks: Set[str]) -> pd.Series:
    text = replace_accounting_zeros(column)
    present = text.mask(matches_any(text, NUMERIC_MISSING_TOKENS))
    numerals = parse_numerals(present, marks)
    is_unparsed = present.notna().to_numpy() & np.isnan(numerals.values)
    ambiguous_cells = present[is_unparsed & numerals.is_ambiguous]
    # Left as text, these would be taken for decimals. With a currency they would not.
    if (
        ambiguous_cells.str.fullmatch(r"[-+−–<>=≤≥ ]*\d+\.\d+ ?[%+]?").any()
        and len(ambiguous_cells) > is_unparsed.sum() / 2
    ):
        raise InputError(
            f"{column.name!r} has {format_values(ambiguous_cells.unique(), 3)}, which could be "
            "decimals or thousands. Save the file without thousands separators, as Excel or "
            "comma-separated."
        )
    is_all_text = present.isna().all() and text.notna().any()
    # Only the column's role says whether these are zero or unknown.
    ambiguous_zeros = present.count() < text.count() and find_ambiguous_zeros(text)
    if not (is_unparsed.any() or is_all_text or ambiguous_zeros or numerals.is_qualified.any()):
        return (
            text
            if _has_identifiers(text, numerals.values)
            else pd.Series(numerals.values, text.index)
        )
    # The column stays text, so normalise the cells that only other columns could disambiguate.
    is_resolved = numerals.is_ambiguous & ~is_unparsed
    if numerals.marks or not is_resolved.any() or len(marks) != 1:
        return text
    ungrouped = text[is_resolved].str.replace("." if "," in marks else ",", "")
    return text.mask(is_resolved, ungrouped.str.replace(",", "."))


def _has_identifiers(text: pd.Series, values: Floats) -> bool:
    integer_cells = text[values == np.floor(values)]
    return bool(
        len(integer_cells)
        and integer_cells.drop_duplicates().str.fullmatch(_IDENTIFIER_PATTERN).any()
    )


def _downcast_to_integer(column: pd.Series) -> pd.Series:
    """Convert an all-integer float column, so that the identifier 1001 is not shown as 1001.0."""
    if column.dtype != float:
        return column
    values = column.to_numpy()
    is_integer = ((values == values.round()) & (abs(values) < 2**53)).all()
    return column.astype(np.int64) if is_integer else column
