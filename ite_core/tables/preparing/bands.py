"""Cutting a number or an ordinal scale into bands."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import Label, clean_text, is_blank, parse_bounds, parse_numbers, to_text
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.step import (
    InvalidCells,
    Step,
    StepOutput,
    find_label_indices,
    with_columns,
)


@record("cut")
class Cut(Step):
    """Bin a numeric or ordinal column into bands.

    Parameters
    ----------
    column
        The column to bin.
    at
        The inclusive lower bound of each band after the first, in ascending order.
    name
        The name of the new column.
    labels
        One label per band, from the lowest. By default they are generated from `at`.
    order
        For an ordinal scale of text labels, those labels from the lowest.
    """

    kind = "cut"

    column: str
    at: tuple[Label, ...]
    name: str
    labels: tuple[str, ...] = ()
    order: tuple[Label, ...] = ()

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name,)

    def describe(self) -> str:
        return f"Cut {self.column!r} at {', '.join(map(clean_text, self.at))}, as {self.name!r}"

    def apply(self, table: pd.DataFrame) -> StepOutput:
        (column,) = find_columns(table, self.input_columns)
        cut_points = self._compute_bounds(pd.Series(self.at))[0]
        if not len(cut_points) or np.isnan(cut_points).any() or (np.diff(cut_points) <= 0).any():
            raise InputError("Give the points to cut at in rising order, on the column's scale.")
        if len(self.labels) not in (0, len(cut_points) + 1):
            raise InputError(f"Give {len(cut_points) + 1} labels, one for each band, or none.")
        low, high, invalid_cells = self._compute_bounds(column)
        band, upper_band = (
            np.searchsorted(cut_points, bound, side="right") for bound in (low, high)
        )
        names = pd.Series(np.array(self.labels or self._make_default_labels())[band], dtype="str")
        return StepOutput(
            with_columns(table, {self.name: names.mask(np.isnan(low))}),
            [invalid_cells, InvalidCells(column, band != upper_band, "in more than one band")],
        )

    def _compute_bounds(self, column: pd.Series) -> tuple[Floats, Floats, InvalidCells]:
        if not self.order:
            return parse_cell_bounds(column)
        indices = find_label_indices(column, self.order)
        ranks = np.where(indices < 0, np.nan, indices)
        is_unlisted = (indices < 0) & ~is_blank(column).to_numpy()
        return ranks, ranks, InvalidCells(column, is_unlisted, "not on the scale")

    def _make_default_labels(self) -> list[str]:
        cut_points = [*map(clean_text, self.at)]
        inner_labels = [f"{low} to under {high}" for low, high in pairwise(cut_points)]
        return [f"Under {cut_points[0]}", *inner_labels, f"{cut_points[-1]} or more"]


def parse_numeric_cells(column: pd.Series) -> tuple[Floats, InvalidCells]:
    values, is_invalid = parse_numbers(column)
    return values.to_numpy(), InvalidCells(column, is_invalid.to_numpy(), "not a number")


def parse_cell_bounds(column: pd.Series) -> tuple[Floats, Floats, InvalidCells]:
    """Return each cell's inclusive bounds, and the invalid cells. "<65" excludes 65."""
    low, high = parse_bounds(column)
    if not pd.api.types.is_numeric_dtype(column):
        text = to_text(column)
        low = np.where(text.str.contains(r"^>[^=]"), np.nextafter(low, np.inf), low)
        high = np.where(text.str.contains(r"^<[^=]"), np.nextafter(high, -np.inf), high)
    _, non_numeric = parse_numeric_cells(column)
    return (
        low,
        high,
        InvalidCells(column, non_numeric.rows & np.isnan(low), non_numeric.description),
    )
