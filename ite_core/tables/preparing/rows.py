"""The step that filters rows."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import Label, clean_text, is_blank
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.bands import parse_cell_bounds
from ite_core.tables.preparing.dates import parse_dates
from ite_core.tables.preparing.label_redaction import NOT_STORED, ShareableLabelFilter
from ite_core.tables.preparing.step import (
    InvalidCells,
    Step,
    StepOutput,
    describe_absent_labels,
    find_label_indices,
)


@record("keep")
class Keep(Step):
    """Keep the rows that meet every condition or, with no condition, where `column` is not blank.

    Parameters
    ----------
    column
        The column to test. A blank fails every condition except `excluding`.
    among
        The labels to keep.
    excluding
        The labels to drop.
    at_least, at_most
        Inclusive limits: numbers, or dates such as "2021-03-31".
    eligibility
        Whether the rule also applies to new patients. Use False if it only selects this study's
        rows.
    """

    kind = "keep"

    column: str
    among: tuple[Label, ...] = ()
    excluding: tuple[Label, ...] = ()
    at_least: float | str | None = None
    at_most: float | str | None = None
    eligibility: bool = True

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.column,)

    def describe(self) -> str:
        conditions = [f"one of {format_values(self.among, 6)}"] * bool(self.among)
        conditions += [f"not {format_values(self.excluding, 6)}"] * bool(self.excluding)
        for operator_text, limit in (("at least", self.at_least), ("at most", self.at_most)):
            if limit is not None:
                conditions.append(f"{operator_text} {clean_text(limit)}")
        return f"Keep rows where {self.column!r} is {' and '.join(conditions) or 'known'}"

    def apply(self, table: pd.DataFrame) -> StepOutput:
        (column,) = find_columns(table, self.input_columns)
        has_limit = self.at_least is not None or self.at_most is not None
        is_missing = is_blank(column).to_numpy()
        # With only `excluding`, blank cells are kept.
        is_excluded = is_missing & (has_limit or bool(self.among) or not self.excluding)
        is_excluded |= find_label_indices(column, self.excluding) >= 0
        if self.among:
            is_excluded |= find_label_indices(column, self.among) < 0
        invalid_cells = []
        if has_limit:
            low, high, unparsed, (minimum, maximum) = self._parse_bounds(column)
            is_inside, is_outside = (
                (low >= minimum) & (high <= maximum),
                (high < minimum) | (low > maximum),
            )
            straddles = ~np.isnan(low) & ~is_inside & ~is_outside
            invalid_cells = [
                replace(unparsed, rows=unparsed.rows & ~is_excluded),
                InvalidCells(column, straddles & ~is_excluded, "on both sides of a limit"),
            ]
            is_excluded |= ~is_inside
        return StepOutput(
            table,
            invalid_cells,
            is_excluded,
            describe_absent_labels(column, self.among + self.excluding),
        )

    def _parse_bounds(self, column: pd.Series) -> tuple[Floats, Floats, InvalidCells, Floats]:
        """Return each cell's bounds, the invalid cells, and the limits on the same scale."""
        limits = pd.Series([self.at_least, self.at_most], name="limit")
        if any(isinstance(limit, str) for limit in limits):
            days, invalid_cells = parse_dates(column)
            low = high = np.floor(days)
            limit_values, invalid_limits = parse_dates(limits)
            if invalid_limits.rows.any():
                raise InputError("Give each limit as a number, or a date such as 2021-03-31.")
        else:
            (low, high, invalid_cells), limit_values = (
                parse_cell_bounds(column),
                limits.to_numpy(float),
            )
        return (
            low,
            high,
            invalid_cells,
            np.where(np.isnan(limit_values), [-np.inf, np.inf], limit_values),
        )

    def apply_to_patients(self, table: pd.DataFrame) -> StepOutput:
        """As `apply`, but a missing value does not exclude a patient."""
        output = self.apply(table)
        is_observed = ~is_blank(*find_columns(table, self.input_columns)).to_numpy()
        return replace(output, is_excluded=is_observed & output.is_excluded)

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        among, excluding = map(shareable.filter_labels, (self.among, self.excluding))
        # A list of this study's identifiers is no rule for any other patient.
        list_only = Keep(self.column, excluding=(NOT_STORED,))
        only_excludes_list = replace(self, excluding=excluding) == list_only
        eligibility = self.eligibility and among != (NOT_STORED,) and not only_excludes_list
        return replace(self, among=among, excluding=excluding, eligibility=eligibility)
