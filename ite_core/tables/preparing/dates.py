"""Date parsing, and the duration between two date columns."""

import time
from typing import Literal

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_count
from ite_core.storage.records import record
from ite_core.tables.cells import NUMERIC_MISSING_TOKENS, matches_any, to_text
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.step import (
    InvalidCells,
    Step,
    StepOutput,
    get_days_per_unit,
    with_columns,
)

TimeUnit = Literal["days", "weeks", "months", "years"]

_YEAR_LAST_PATTERN = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b(.*)$"
_YEAR_FIRST_PATTERN = r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?|\d{4})(?:[T ].*)?"
_MONTH_NAME_PATTERN = r"(?:\d\d?\w{0,2}\W*[A-Za-z]{3,9}|[A-Za-z]{3,9}\W+\d\d?\w{0,2}\W)\W*\d\d.*"
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTHS = {str(number): name for number, name in enumerate(_MONTH_NAMES, 1)}
_DAYS_PER_CENTURY = 36_525  # days


@record("between")
class Between(Step):
    """Compute the duration between two date columns.

    Parameters
    ----------
    start, end
        The columns of dates.
    name
        The name of the new column.
    unit
        "days", "weeks", "months" or "years".
    day_first
        Whether the day precedes the month. It is required only if every date is ambiguous.
    """

    kind = "between"

    start: str
    end: str
    name: str
    unit: TimeUnit = "days"
    day_first: bool | None = None

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.start, self.end)

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name,)

    def describe(self) -> str:
        return f"Count the {self.unit} from {self.start!r} to {self.end!r}, as {self.name!r}"

    def apply(self, table: pd.DataFrame) -> StepOutput:
        columns = find_columns(table, self.input_columns)
        inferred_orders = {_infer_day_first(column) for column in columns} - {None}
        day_first = (
            inferred_orders.pop()
            if self.day_first is None and len(inferred_orders) == 1
            else self.day_first
        )
        (start, invalid_starts), (end, invalid_ends) = (
            parse_dates(column, day_first) for column in columns
        )
        days = end - start
        negative_count = int((days < 0).sum())
        remark = (
            f"The end is before the start in {format_count(negative_count, 'row')}."
            if negative_count
            else ""
        )
        table = with_columns(table, {self.name: days / get_days_per_unit(self.unit)})
        return StepOutput(table, [invalid_starts, invalid_ends], remark=remark)


def parse_dates(column: pd.Series, day_first: bool | None = None) -> tuple[Floats, InvalidCells]:
    """Return days since 1970, and the cells that are invalid or ambiguous dates."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return _to_epoch_days(column), InvalidCells(
            column, np.zeros(len(column), dtype=bool), "not a date"
        )
    rows, distinct = pd.factorize(column, use_na_sentinel=False)
    text = to_text(pd.Series(distinct, dtype=object))
    text = text.mask(matches_any(text, NUMERIC_MISSING_TOKENS))
    day_first = _infer_day_first(text) if day_first is None else day_first
    first, second, year, time_suffix = (
        part for _, part in text.str.extract(_YEAR_LAST_PATTERN).items()
    )
    day, month = (first, second) if day_first else (second, first)
    is_ambiguous = year.notna() & (day != month) & (day_first is None)
    # A date with a month name is unambiguous.
    month_names = month.str.lstrip("0").map(_MONTHS, na_action="ignore").astype("str")
    unambiguous = (day + " " + month_names + " " + year + time_suffix).mask(is_ambiguous)
    unambiguous = unambiguous.fillna(text.where(text.str.fullmatch(_MONTH_NAME_PATTERN)))
    iso_days = _to_epoch_days(text.where(text.str.fullmatch(_YEAR_FIRST_PATTERN)), "ISO8601")
    days = np.where(np.isnan(iso_days), _to_epoch_days(unambiguous, "mixed"), iso_days)
    # A two-digit year is never in the future.
    days -= _DAYS_PER_CENTURY * (
        ~text.str.contains(r"\d{4}").to_numpy() & (days > time.time() / 86_400)
    )
    ambiguity_message = "unclear until the step says whether the day comes first"
    is_invalid = text.notna().to_numpy() & np.isnan(days)
    return days[rows], InvalidCells(
        column, is_invalid[rows], ambiguity_message if is_ambiguous.any() else "not a date"
    )


def _infer_day_first(column: pd.Series) -> bool | None:
    """Infer whether the day precedes the month. None if the dates show neither order, or both."""
    parts = to_text(column.drop_duplicates()).str.extract(_YEAR_LAST_PATTERN)[[0, 1]].astype(float)
    first, second = (parts > len(_MONTHS)).any()
    return None if first == second else bool(first)


def _to_epoch_days(cells: pd.Series, date_format: str | None = None) -> Floats:
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True).dt.as_unit("s")
    return ((dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
