"""Excel and OpenDocument workbooks, as a grid of cells."""

import io
from dataclasses import dataclass

import pandas as pd
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables import limits, workbook_checks
from ite_core.tables.cells import normalise_label

# A sheet with this many times the cells of any other is the data, and the others are its notes.
_MIN_SIZE_RATIO = 4

Span = tuple[range, range]  # rows and columns, as the grid numbers them


@dataclass(frozen=True)
class Sheet:
    name: str
    grid: pd.DataFrame
    merged_spans: list[Span]
    notices: list[str]  # says which sheet was chosen, if there were several


def open_workbook(data: bytes) -> tuple[CalamineWorkbook, list[str]]:
    """Return the workbook and the names of its visible sheets."""
    workbook_checks.check_uncompressed_size(data)
    if workbook_checks.is_open_document(data):  # all its sheets are loaded on opening
        workbook_checks.check_open_document(data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return book, [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def read_sheet(data: bytes, name: str | None) -> Sheet:
    book, names = open_workbook(data)
    if name is not None:
        matches = [
            title for title in book.sheet_names if normalise_label(title) == normalise_label(name)
        ]
        if not matches:
            raise InputError(f"The workbook has no sheet {name!r}. It has {format_values(names)}.")
        names = matches[:1]
    workbook_checks.check_excel(data)
    is_excel = not workbook_checks.is_open_document(data)
    sheet = _select_data_sheet(
        [book.get_sheet_by_name(title, load_merged_cells=is_excel) for title in names]
    )
    limits.check_shape(sheet.height, sheet.width)
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    return Sheet(
        sheet.name,
        pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object),
        _get_merged_spans(sheet) if is_excel else [],
        [f"Read the sheet {sheet.name!r}, of {format_values(names)}."] if names[1:] else [],
    )


def _select_data_sheet(sheets: list[CalamineSheet]) -> CalamineSheet:
    def count_cells(sheet: CalamineSheet) -> int:
        """Exclude the header and first column, so that a list of notes counts as zero."""
        return max(sheet.height - 1, 0) * max(sheet.width - 1, 0)

    if not sheets:
        raise InputError("The workbook has no visible sheet of cells. Export the table again.")
    largest, *others = sorted(
        sheets, key=lambda sheet: (count_cells(sheet), sheet.height), reverse=True
    )
    candidates = [
        sheet.name
        for sheet in others
        if _MIN_SIZE_RATIO * count_cells(sheet) > count_cells(largest)
    ]
    if candidates:
        raise InputError(
            f"The sheets {format_values([largest.name, *candidates])} could each be the data. "
            "Choose a sheet."
        )
    return largest


def _get_merged_spans(sheet: CalamineSheet) -> list[Span]:
    return [
        (range(top + 1, bottom + 2), range(left, right + 1))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]


def fill_merged_headers(sheet: Sheet, header: int) -> pd.DataFrame:
    """Return the grid with each name that is merged down into row `header` copied to that row."""
    grid = sheet.grid.copy(deep=False)
    for rows, columns in sheet.merged_spans:
        if header in rows and columns[0] in grid:
            grid.loc[header, columns[0]] = grid.loc[rows[0], columns[0]]
    return grid


def check_no_merged_cells(sheet: Sheet, data_rows: pd.Index) -> None:
    """Raise InputError for merged cells in `data_rows`: all but the first would read as blank."""
    grid = sheet.grid
    for rows, columns in sheet.merged_spans:
        overlaps_data = any(row in data_rows for row in rows)
        if overlaps_data and columns[0] in grid and pd.notna(grid.loc[rows[0], columns[0]]):
            raise InputError(
                f"Row {rows[0]:,} has merged cells in column {columns[0] + 1}, which hold one "
                f"value for {len(rows) * len(columns):,} cells. {workbook_checks.UNMERGE_REMEDY}"
            )
