"""Parsing of values that are stated as a range: "<130", "90+" or "50-55"."""

import re

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core.tables.cells import parse_bounds

_PLAIN_NUMBER_PATTERN = re.compile(r"\s*-?[\d.,]*\s*")


def may_contain_ranges(column: pd.Series) -> bool:
    """Return False if no cell can be a range. Parsing ranges dominates one patient's scoring."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return not all(
        _PLAIN_NUMBER_PATTERN.fullmatch(cell) for cell in column.unique() if isinstance(cell, str)
    )


def parse_ranges(column: pd.Series, centre: float, scale: float) -> tuple[Flags, Floats]:
    """Return a mask of the range cells, and a point value for each, or NaN if uninformative.

    A closed range gives its midpoint, and an open range its bound. A range is uninformative if it
    is wider than `scale`, the study's standard deviation, and comes within `scale / 2` of `centre`.
    """
    low, high = parse_bounds(column)
    is_uninformative = (
        (high - low > scale) & (low < centre + scale / 2) & (high > centre - scale / 2)
    )
    bounds = np.where(np.isinf(low), high, low), np.where(np.isinf(high), low, high)
    return low < high, np.where(is_uninformative, np.nan, np.mean(bounds, axis=0))
