"""Adding the columns of a second file, by identifier."""

import numpy as np
import pandas as pd

from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import convert_arrow_strings
from ite_core.tables.headers import find_columns, has_column
from ite_core.tables.identifiers import check_comparable
from ite_core.tables.preparing.step import Step, StepOutput, factorise_identifiers, with_columns
from ite_core.tables.value_labels import build_scale_attrs, get_label_numbers


@record("join")
class Join(Step):
    """Left-join columns from a second table, by identifier.

    Joins run before any other step, so the source table that a study stores is complete.

    Parameters
    ----------
    file
        The second table's key in `files`. It has at most one row per identifier.
    id
        The identifier column of the main table.
    columns
        The columns to add.
    file_id
        The identifier column of the second table. The default is `id`.
    """

    kind = "join"

    file: str
    id: str
    columns: tuple[str, ...]
    file_id: str | None = None

    @property
    def input_columns(self) -> tuple[str, ...]:
        return self.columns

    @property
    def output_columns(self) -> tuple[str, ...]:
        return self.columns

    def describe(self) -> str:
        return f"Join {format_values(self.columns, 6)} from {self.file!r}, by {self.id!r}"

    def join_table(self, table: pd.DataFrame, right_table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with this step's `columns` from `right_table`."""
        if duplicate_names := [name for name in self.columns if has_column(table, name)]:
            raise InputError(
                f"Both files have {format_values(duplicate_names)}. Leave that out of the join."
            )
        try:
            right_ids, *columns = find_columns(
                convert_arrow_strings(right_table), [self.file_id or self.id, *self.columns]
            )
        except InputError as error:
            raise InputError(f"In {self.file!r}: {error}") from None
        right_codes, right_keys = factorise_identifiers(right_ids)
        identified_rows = np.flatnonzero(right_codes >= 0)
        if len(
            repeated := right_ids.iloc[identified_rows][
                pd.Index(right_codes[identified_rows]).duplicated()
            ]
        ):
            raise InputError(
                f"{self.file!r} has several rows for {format_values(repeated.unique(), 3)}, so "
                "the join would repeat those patients. Keep one row for each, or make it the "
                "main file."
            )
        check_comparable(find_columns(table, [self.id])[0], right_ids)
        left_codes, left_keys = factorise_identifiers(*find_columns(table, [self.id]))
        # An index of -1, for a blank or unmatched identifier, selects the appended -1.
        rows = np.append(identified_rows, -1)[
            np.append(right_keys.get_indexer(left_keys), -1)[left_codes]
        ]
        if (rows < 0).all():
            raise InputError(
                f"No identifier in {self.file!r} is one of the table's: it has "
                f"{format_values(right_ids.head(3))}. Check the two columns."
            )
        joined_columns = {
            name: column.reset_index(drop=True).reindex(rows)
            for name, column in zip(self.columns, columns, strict=True)
        }
        scales = {str(name): get_label_numbers(column) for name, column in table.items()}
        scales |= dict(zip(self.columns, map(get_label_numbers, columns), strict=True))
        table = with_columns(table, joined_columns)
        table.attrs |= build_scale_attrs(scales)
        return table

    def apply(self, table: pd.DataFrame) -> StepOutput:
        if absent := [name for name in self.columns if not has_column(table, name)]:
            raise InputError(
                f"Give the file {self.file!r} too: the table lacks {format_values(absent)}."
            )
        is_empty = np.all([column.isna() for column in find_columns(table, self.columns)], axis=0)
        remark = (
            f"It has nothing for {format_count(is_empty.sum(), 'row')}." if is_empty.any() else ""
        )
        return StepOutput(table, remark=remark)
