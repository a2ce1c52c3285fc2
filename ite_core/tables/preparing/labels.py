"""Steps on a column's labels: merging them, declaring some unknown, and combining events."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import (
    MISSING_TOKENS,
    NEGATIVE_TOKENS,
    Label,
    is_blank,
    normalise_label,
    replace_accounting_zeros,
    to_text,
)
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.bands import parse_numeric_cells
from ite_core.tables.preparing.label_redaction import NOT_STORED, ShareableLabelFilter
from ite_core.tables.preparing.step import (
    InvalidCells,
    Step,
    StepOutput,
    describe_absent_labels,
    find_label_indices,
    with_columns,
)

_YES_LABELS = ("1", "yes", "y", "checked")


@record("merge")
class Merge(Step):
    """Map several labels of a column to one.

    Parameters
    ----------
    column
        The column to recode.
    labels
        The old labels that each new label replaces, by new label.
    name
        The name of a new column. By default `column` is modified.
    others
        The label for all unlisted values. By default they are unchanged.
    """

    kind = "merge"

    column: str
    labels: dict[str, tuple[Label, ...]]
    name: str | None = None
    others: str | None = None

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name or self.column,)

    @property
    def new_labels(self) -> tuple[str, ...]:
        return (*self.labels, *filter(None, [self.others]))

    def describe(self) -> str:
        suffix = f", as {self.name!r}" if self.name else ""
        return (
            f"Merge the labels of {self.column!r} into {format_values(self.new_labels, 6)}{suffix}"
        )

    def apply(self, table: pd.DataFrame) -> StepOutput:
        (column,) = find_columns(table, self.input_columns)
        in_place = normalise_label(self.output_columns[0]) == normalise_label(self.column)
        pairs = [(old, new) for new, group in self.labels.items() for old in group]
        old_labels = [old for old, _ in pairs]
        remark = describe_absent_labels(column, old_labels)
        # New labels map to themselves, so that the step is idempotent.
        pairs += [(new, new) for new in self.labels if in_place]
        _check_unique_mapping(pairs)
        rows, distinct = pd.factorize(column, use_na_sentinel=False)
        cells = pd.Series(distinct, dtype=object)
        indices, merged = (
            find_label_indices(cells, [old for old, _ in pairs]),
            replace_accounting_zeros(cells),
        )
        if self.others is not None:
            merged = merged.mask(merged.notna().to_numpy(), self.others)
        new_labels = np.array([*(new for _, new in pairs), ""], dtype=object)
        merged = merged.mask(indices >= 0, new_labels[indices])
        name = column.name if in_place else self.name
        return StepOutput(with_columns(table, {name: to_text(merged).take(rows)}), remark=remark)

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        shareable_labels = {
            new: tuple(filter(shareable, old_labels)) for new, old_labels in self.labels.items()
        }
        if shareable_labels == self.labels:
            return self
        labels = {
            new: old_labels
            for new, old_labels in shareable_labels.items()
            if old_labels or shareable(new)
        }
        if self.others is not None:  # list them, or a removed label would match `others`
            listed_keys = {
                normalise_label(old) for old_labels in self.labels.values() for old in old_labels
            }
            unlisted = [
                label
                for label in shareable.common_labels
                if label not in listed_keys | MISSING_TOKENS
            ]
            labels[self.others] = (*labels.get(self.others, ()), *unlisted)
        return replace(self, labels=labels | {NOT_STORED: ()}, others=None)


def _check_unique_mapping(pairs: list[tuple[Label, str]]) -> None:
    new_by_old: dict[str, str] = {}
    for old, new in pairs:
        if new_by_old.setdefault(normalise_label(old), new) != new:
            raise InputError(
                f"{old!r} would be both {new_by_old[normalise_label(old)]!r} and {new!r}. List "
                "each label once, and name a new column if labels change places."
            )


@record("unknown")
class Unknown(Step):
    """Replace missing-value codes in a column with blanks.

    Parameters
    ----------
    column
        The column to modify.
    codes
        The values that mean missing.
    """

    kind = "unknown"

    column: str
    codes: tuple[Label, ...]

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def output_columns(self) -> tuple[str, ...]:
        return self.input_columns

    def describe(self) -> str:
        return f"Read {format_values(self.codes, 6)} in {self.column!r} as unknown"

    def apply(self, table: pd.DataFrame) -> StepOutput:
        (column,) = find_columns(table, self.input_columns)
        is_code = find_label_indices(column, self.codes) >= 0
        remark = (
            f"Blanked {format_count(is_code.sum(), 'cell')}. "
            f"{describe_absent_labels(column, self.codes)}"
        )
        return StepOutput(
            with_columns(table, {column.name: column.mask(is_code)}), remark=remark.strip()
        )

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        return replace(self, codes=shareable.filter_codes(self.codes))


@record("combine")
class Combine(Step):
    """Combine event columns into a composite outcome.

    The result is 1 if any column has an event, 0 if all are recorded and none has, and else blank.

    Parameters
    ----------
    columns
        The event columns.
    name
        The name of the new column.
    events
        The labels that mean an event. By default the columns hold yes and no, or 1 and 0.
    times
        One time column for each of `columns`. The composite time is that of the first event. With
        no event it is the shortest recorded follow-up, after which an event could be unobserved. A
        column with times only for its events contributes no follow-up.
    time_name
        The name of the composite time column. The default is `name` followed by "_time".
    """

    kind = "combine"

    columns: tuple[str, ...]
    name: str
    events: tuple[Label, ...] = ()
    times: tuple[str, ...] = ()
    time_name: str | None = None

    @property
    def input_columns(self) -> tuple[str, ...]:
        return self.columns + self.times

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name, *[self.time_name or f"{self.name}_time"] * bool(self.times))

    def describe(self) -> str:
        return (
            f"Combine the events of {format_values(self.columns, 6)}, as "
            f"{format_values(self.output_columns)}"
        )

    def apply(self, table: pd.DataFrame) -> StepOutput:
        return self.combine_events(table, compute_first_time)

    def combine_events(
        self, table: pd.DataFrame, compute_time: Callable[[Flags, Floats], Floats]
    ) -> StepOutput:
        """As `apply`, with `compute_time` in place of `compute_first_time`."""
        if not self.columns or len(self.times) not in (0, len(self.columns)):
            raise InputError("Name the columns of events, and a time for each or for none.")
        columns = find_columns(table, self.columns)
        has_event = np.array(
            [find_label_indices(column, self.events or _YES_LABELS) >= 0 for column in columns]
        )
        is_missing = np.array([is_blank(column).to_numpy() for column in columns])
        invalid_cells = [
            InvalidCells(
                column,
                ~(event | unknown) & (find_label_indices(column, NEGATIVE_TOKENS) < 0),
                "neither yes nor no",
            )
            for column, event, unknown in zip(columns, has_event, is_missing, strict=True)
            if not self.events
        ]
        outputs = [np.where(has_event.any(axis=0), 1, np.where(is_missing.any(axis=0), np.nan, 0))]
        if self.times:
            times, invalid_times = zip(
                *map(parse_numeric_cells, find_columns(table, self.times)), strict=True
            )
            outputs.append(compute_time(has_event, np.array(times)))
            invalid_cells += invalid_times
        eventless_names = [
            name
            for name, column_events in zip(self.columns, has_event, strict=True)
            if not column_events.any()
        ]
        remark = (
            f"No row has an event in {format_values(eventless_names)}." if eventless_names else ""
        )
        table = with_columns(table, dict(zip(self.output_columns, outputs, strict=True)))
        return StepOutput(table, invalid_cells, remark=remark)

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        return replace(self, events=shareable.filter_labels(self.events))


def compute_first_time(has_event: Flags, times: Floats) -> Floats:
    """Return the composite time, NaN for an untimed event. Arguments are (n_columns, n_rows)."""
    first_event = np.where(has_event, times, np.inf).min(axis=0)
    return np.where(has_event.any(axis=0), first_event, np.fmin.reduce(times, axis=0))
