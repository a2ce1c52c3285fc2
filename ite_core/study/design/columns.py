"""Columns of any type as numeric codes, for the checks of how arms were allocated."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core.tables.cells import is_blank, parse_numbers
from ite_core.tables.preparing.dates import parse_dates

MAX_CHECKED_ROWS = 20_000
# Parsing is slow, so a sample of each text column is screened by these patterns first.
_TYPE_SAMPLE_SIZE = 30
_DATE_PATTERN = re.compile(
    r"\d+([-/.])\d\d?\1\d+.*|\d\d?\W*[A-Za-z]{3,9}\W*\d\d.*|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_NUMBER_PATTERN = re.compile(r"\W*\d[\d\W]*")


@dataclass(frozen=True)
class CodedColumn:
    name: str
    codes: Floats  # NaN where missing
    is_categorical: bool = False
    is_date: bool = False


def sample_rows(row_count: int) -> Integers:
    """Return at most `MAX_CHECKED_ROWS` sorted row indices, the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:MAX_CHECKED_ROWS])


def encode_column(name: str, column: pd.Series) -> CodedColumn:
    """Encode a column as numbers, as days since 1970, or else as category indices."""
    if pd.api.types.is_numeric_dtype(column):
        return CodedColumn(name, parse_numbers(column)[0].to_numpy())
    if pd.api.types.is_datetime64_any_dtype(column):
        return CodedColumn(name, parse_dates(column)[0], is_date=True)
    sample = [str(cell) for cell in column.dropna().head(_TYPE_SAMPLE_SIZE)]
    if _matches_majority(_DATE_PATTERN, sample):
        days = parse_dates(column)[0]
        if np.isnan(days).mean() < 0.5:
            return CodedColumn(name, days, is_date=True)
    elif _matches_majority(_NUMBER_PATTERN, sample):
        return CodedColumn(name, parse_numbers(column)[0].to_numpy())
    indices = pd.factorize(column.mask(is_blank(column)))[0]
    return CodedColumn(name, np.where(indices < 0, np.nan, indices), is_categorical=True)


def _matches_majority(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)
