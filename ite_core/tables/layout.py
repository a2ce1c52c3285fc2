"""Detection of the header and the non-data rows in a grid of cells.

A grid's index holds the row numbers that a user sees, and an empty cell is missing.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd

from ite_core.errors import InputError
from ite_core.tables.cells import clean_text, is_blank, normalise_label, parse_numbers

SAMPLE_ROWS = 50
MAX_COMMENT_ROWS = 1000
_TOTAL_PATTERN = re.compile(r"(grand )?(totals?|sum):?")


def find_header(grid: pd.DataFrame) -> int:
    """Return the number of the row with most text cells, down to the first full-width row."""
    top = _skip_comments(grid[grid.notna().any(axis=1)]).head(SAMPLE_ROWS)
    rows = [_get_filled_cells(row) for row in top.to_numpy(dtype=object)]
    if not any(rows):
        raise InputError("The file is empty. Export the table again.")
    typical_width = np.quantile([len(row) for row in rows], 0.9, method="higher")
    last_index = next(index for index, row in enumerate(rows) if len(row) >= typical_width)
    text_cell_counts = [
        sum(any(map(str.isalpha, cell)) for cell in set(row)) for row in rows[: last_index + 1]
    ]
    # Programs leave the corner empty above the rows' names.
    return int(
        top.index[np.argmax(text_cell_counts + top.iloc[: last_index + 1, 0].isna().to_numpy())]
    )


def _skip_comments(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop the leading rows that start with "#", but for the last if it is the header: "#id"."""
    if grid.empty:
        return grid
    is_comment = grid.iloc[:MAX_COMMENT_ROWS, 0].astype("str").str.startswith("#")
    comment_count = int(is_comment.to_numpy().argmin())
    if not comment_count:
        return grid
    comments, top = grid.iloc[:comment_count], grid.iloc[comment_count:].head(SAMPLE_ROWS)
    is_full_width = comments.count(axis=1) >= top.count(axis=1).max()
    if not is_full_width.iloc[-1]:
        return grid.iloc[comment_count - 1 :]  # a narrow row is skipped like any title
    has_header = _starts_with_names(top, needs_numbers=is_full_width.sum() == 1)
    if has_header:
        return grid.iloc[comment_count:]
    # Identifiers such as "#1" make patients' rows look like comments, so the first row may count.
    return grid if is_full_width.sum() > 1 else grid.iloc[comment_count - 1 :]


def _starts_with_names(top: pd.DataFrame, needs_numbers: bool) -> bool:
    """Return whether the first row has text over every column, which no later row repeats.

    With `needs_numbers`, one of those columns must otherwise hold numbers.
    """
    has_numbers = False
    for _, column in top.dropna(axis=1, how="all").items():
        numbers, is_text = parse_numbers(column)
        if not is_text.iloc[0] or column.iloc[1:].eq(column.iloc[0]).any():
            return False
        has_numbers |= bool(numbers.count() > is_text.iloc[1:].sum())
    return has_numbers or not needs_numbers


def extract_table(grid: pd.DataFrame, header: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the data rows under their column names, and a notice for each row dropped."""
    names = [clean_text(cell) for cell in grid.loc[header].fillna("")]
    body = grid.loc[header + 1 :]
    body = body[body.notna().any(axis=1)]
    notices: list[str] = []
    while len(body) > 1 and (footer_kind := _classify_footer(body)):
        notices.insert(0, f"Row {body.index[-1]:,} holds {footer_kind} and was left out.")
        body = body.iloc[:-1]
    if _starts_with_units(body):
        notices.insert(0, f"Row {body.index[0]:,} holds units and was left out.")
        body = body.iloc[1:]
    column_indices = [
        index for index, name in enumerate(names) if name or not is_blank(body[index]).all()
    ]
    name_counts = Counter(names)
    # Every duplicate name gets a suffix, so that no column is selected by mistake.
    headers = [
        name if name and name_counts[name] == 1 else f"{name} (column {index + 1})".strip()
        for index, name in enumerate(names)
    ]
    return body.set_axis(headers, axis=1).iloc[:, column_indices], notices


def _get_filled_cells(row: np.ndarray) -> list[str]:
    return [text for text in map(clean_text, row[pd.notna(row)]) if text]


def _classify_footer(body: pd.DataFrame) -> str | None:
    last = body.iloc[-1]
    cells = _get_filled_cells(last.to_numpy())
    if len(cells) == 1 and body.shape[1] > 2 and re.match(r"```|#|(\S+ ){2}", cells[0]):
        return "a note"
    if any(_TOTAL_PATTERN.fullmatch(normalise_label(cell)) for cell in cells):
        # "Total" is also a kind of knee replacement, so the row must add up.
        for _, column in body.items():
            numbers = parse_numbers(column)[0]
            if numbers.iloc[-1] and np.isclose(numbers.iloc[:-1].sum(), numbers.iloc[-1], 1e-3):
                return "totals"
    return None


def _starts_with_units(body: pd.DataFrame) -> bool:
    """Return whether the first row has text over numeric columns, and nothing elsewhere."""
    top = body.head(SAMPLE_ROWS)
    if len(top) < 3 or len(_get_filled_cells(top.iloc[0].to_numpy())) < 2:
        return False
    has_text = False
    for _, column in top.loc[:, top.iloc[0].notna()].items():
        numbers, is_unparsed = parse_numbers(column)
        if pd.notna(numbers.iloc[0]) or numbers.notna().sum() <= is_unparsed.iloc[1:].sum():
            return False
        has_text |= is_unparsed.iloc[0]
    return bool(has_text)
