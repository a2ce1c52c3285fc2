"""The base class of preparation steps, their result types and shared helpers."""

from annotationlib import get_annotations
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Integers
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.tables.cells import (
    MISSING_TOKENS,
    Label,
    encode_labels,
    normalise_label,
    parse_numbers,
)
from ite_core.tables.preparing.label_redaction import ShareableLabelFilter

DAYS_PER_UNIT = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}


@dataclass(frozen=True)
class InvalidCells:
    """Cells that a step could not parse. They raise for a study, and refuse a scored patient."""

    column: pd.Series
    rows: Flags
    description: str  # completes "which is ..."
    has_remedy: bool = False  # whether `description` already ends with a remedy

    def raise_if_any(self) -> None:
        if self.rows.any():
            remedy = (
                " Correct those cells, or first merge them into other labels or declare them "
                "unknown."
            )
            raise InputError(
                f"{self.column.name!r} has {format_values(self.column[self.rows].unique(), 3)} in "
                f"{format_count(self.rows.sum(), 'row')}, which is {self.description}."
                + ("" if self.has_remedy else remedy)
            )


@dataclass(frozen=True)
class StepOutput:
    """The output of one step."""

    table: pd.DataFrame  # still includes the excluded rows
    invalid_cells: Sequence[InvalidCells] = ()
    is_excluded: Flags | None = None
    remark: str = ""


@dataclass(frozen=True)
class Step:
    """Base class of the steps. Each subclass is a record whose fields the set-up file stores."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_tuple = str(get_annotations(type(self))[name]).startswith("tuple")
            object.__setattr__(self, name, _to_json_types(as_tuple(value) if is_tuple else value))

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The names of the columns that the step reads."""
        raise NotImplementedError

    @property
    def output_columns(self) -> tuple[str, ...]:
        """The names of the columns that the step adds or modifies."""
        return ()

    def describe(self) -> str:
        """Return a one-line description of the step, for display."""
        raise NotImplementedError

    def apply(self, table: pd.DataFrame) -> StepOutput:
        """Run the step on `table`, which is not modified."""
        raise NotImplementedError

    def apply_to_patients(self, table: pd.DataFrame) -> StepOutput:
        """As `apply`, to patients whose treatment is still to be chosen."""
        return self.apply(table)

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        """Return the step without the labels that `shareable` rejects."""
        return self


def get_days_per_unit(unit: str) -> float:
    if unit not in DAYS_PER_UNIT:
        raise InputError(f"The unit is one of {format_values(DAYS_PER_UNIT)}, not {unit!r}.")
    return DAYS_PER_UNIT[unit]


def as_tuple(value: Any) -> tuple:
    return tuple(value) if pd.api.types.is_list_like(value) else (value,)


def _to_json_types(value: Any) -> Any:
    """Convert `value` to JSON-compatible types, with tuples for lists."""
    if isinstance(value, dict):
        return {str(name): _to_json_types(as_tuple(item)) for name, item in value.items()}
    if pd.api.types.is_list_like(value):
        return tuple(map(_to_json_types, value))
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def find_label_indices(column: pd.Series, labels: Sequence[Label]) -> Integers:
    """Return each cell's index in `labels`, or -1."""
    if not pd.api.types.is_numeric_dtype(column):
        return np.nan_to_num(encode_labels(column, labels)[0], nan=-1).astype(int)
    indices, values = np.full(len(column), -1), parse_numbers(column)[0].to_numpy()
    for index, number in enumerate(pd.to_numeric([*map(normalise_label, labels)], errors="coerce")):
        indices[values == number] = index
    return indices


def describe_absent_labels(column: pd.Series, labels: Sequence[Label]) -> str:
    """Return a remark on the `labels` that no row has, which may be typing errors."""
    present_indices = set(np.unique(find_label_indices(column, labels)).tolist())
    absent = [label for index, label in enumerate(labels) if index not in present_indices]
    return f"No row has {format_values(absent, 5)}." if absent else ""


def factorise_identifiers(column: pd.Series) -> tuple[Integers, pd.Index]:
    """Return each row's code (-1 if blank) and the distinct identifiers. "007" equals 7."""
    codes, distinct = pd.factorize(column)
    keys = pd.Index([*map(normalise_label, distinct.tolist()), ""], dtype="str")
    merged_codes, distinct = pd.factorize(keys.where(~keys.isin(MISSING_TOKENS)))
    return merged_codes[codes], distinct


def with_columns(table: pd.DataFrame, columns: dict[Any, Any]) -> pd.DataFrame:
    """Return `table` with `columns` assigned by position, since its index may have duplicates."""
    table = table.copy(deep=False)
    for name, values in columns.items():
        table[name] = getattr(values, "array", values)
    return table
