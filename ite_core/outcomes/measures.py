"""How a target's values are read from a table."""

from typing import Protocol

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import (
    Label,
    encode_labels,
    find_qualified_cells,
    get_canonical_labels,
    matches_any,
    parse_numbers,
)
from ite_core.tables.headers import find_columns


class Measure(Protocol):
    """A stored parser, so that a model reads a new cohort as it read its training study."""

    @property
    def column(self) -> str: ...

    def read_values(self, table: pd.DataFrame) -> Floats:
        """Return a value for each row of `table`, or NaN where it is missing."""


@record("quantity")
class NumericMeasure:
    """A column of numbers."""

    column: str

    def read_values(self, table: pd.DataFrame) -> Floats:
        return read_numbers(*find_columns(table, [self.column]))


@record("indicator")
class IndicatorMeasure:
    """A column of 0 and 1."""

    column: str

    def read_values(self, table: pd.DataFrame) -> Floats:
        values = read_numbers(*find_columns(table, [self.column]))
        if len(invalid := np.setdiff1d(values[~np.isnan(values)], (0, 1))):
            raise InputError(
                f"{self.column!r} must hold 0 or 1, but has {format_values(invalid, 4)}. Recode "
                "those cells, or name codes for unknown in missing=."
            )
        return values


@record("event")
class EventMeasure:
    """An indicator of `label` in a two-label column, or of a tuple of labels in any column."""

    column: str
    label: Label | tuple[Label, ...]

    def read_values(self, table: pd.DataFrame) -> Floats:
        (column,) = find_columns(table, [self.column])
        labels = list(get_canonical_labels(column).values())
        event_indices = encode_labels(pd.Series(to_label_tuple(self.label), dtype=object), labels)[
            0
        ]
        if np.isnan(event_indices).any() or (len(labels) > 2 and not isinstance(self.label, tuple)):
            raise InputError(
                f"A binary outcome holds the event {self.label!r} and one other label, but "
                f"{column.name!r} has {format_values(labels)}. Name codes for unknown in "
                "missing=, or give the event as a list of all the labels that count."
            )
        label_indices, _ = encode_labels(column, labels)
        return np.where(np.isnan(label_indices), np.nan, np.isin(label_indices, event_indices))


def to_label_tuple(label: Label | tuple[Label, ...] | None) -> tuple[Label, ...]:
    return () if label is None else label if isinstance(label, tuple) else (label,)


def read_numbers(column: pd.Series, remedy: str = "") -> Floats:
    numbers, is_invalid = parse_numbers(column)
    if is_invalid.any():
        raise InputError(
            f"{column.name!r} must hold numbers, but has "
            f"{format_values(column[is_invalid].unique(), 4)}. Correct those cells, or name them "
            f"in missing= if they mean unknown{remedy}."
        )
    placeholder_cells = find_qualified_cells(column)
    if len(placeholder_cells) and matches_any(placeholder_cells, ["none"]).any():
        raise InputError(
            f"{column.name!r} has 'None', which could mean zero or unknown. Write 0, or name it "
            "in missing=."
        )
    return numbers.to_numpy()
