"""Reading of table files, for uploads and every command."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError

from ite_core.errors import InputError
from ite_core.tables import limits
from ite_core.tables.columns import infer_column_types
from ite_core.tables.delimited import find_misaligned_rows, read_delimited
from ite_core.tables.encoding import detect_encoding
from ite_core.tables.formulas import check_formulas
from ite_core.tables.layout import extract_table, find_header
from ite_core.tables.typed_files import STATISTICAL_READERS, read_parquet, read_statistical
from ite_core.tables.workbooks import (
    check_no_merged_cells,
    fill_merged_headers,
    open_workbook,
    read_sheet,
)

Source = str | os.PathLike[str] | bytes | IO[bytes]

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".gz")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, *STATISTICAL_READERS)

_PARSER_ERRORS = (
    CalamineError,
    ExpatError,
    EOFError,
    OSError,
    ParseError,
    UnicodeError,
    pa.ArrowException,
    pyreadstat.PyreadstatError,
    pyreadstat.ReadstatError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_table(source: Source, sheet: str | None = None, name: str | None = None) -> pd.DataFrame:
    """Read a table file.

    Parameters
    ----------
    source
        A path, bytes or a binary buffer.
    sheet
        The name of a workbook's sheet. By default, the sheet that is clearly the largest.
    name
        A file name whose extension gives the format, for bytes or a buffer. CSV by default.

    Returns
    -------
    pandas.DataFrame
        Columns of plain numbers are numeric, and the rest are text. `attrs["notices"]` says which
        sheet and encoding were selected and which rows were dropped as notes, units or totals.

    Raises
    ------
    InputError
        If the file is unreadable, empty or too large, or a row has too few or too many values.
    """
    table, misaligned = _read_cells(source, sheet, name)
    if misaligned:
        raise InputError(misaligned[min(misaligned)])
    return _infer_types(table).reset_index(drop=True)


def read_patients(
    source: Source, sheet: str | None = None, name: str | None = None
) -> pd.DataFrame:
    """Read a file of patients to score, in which a misaligned row does not block the others.

    Parameters
    ----------
    source, sheet, name
        As for `read_table`.

    Returns
    -------
    pandas.DataFrame
        Indexed by `row`, the file's row numbers. A row whose values may be in the wrong columns is
        blank, and `attrs["refused"]` maps its number to the reason.

    Raises
    ------
    InputError
        If the file is unreadable, empty or too large, or every row is misaligned.
    """
    table, misaligned = _read_cells(source, sheet, name)
    if misaligned and table.index.isin(misaligned).all():
        raise InputError(misaligned[min(misaligned)])
    table = _infer_types(table.drop(index=list(misaligned), errors="ignore"))
    if misaligned:
        # So that a blank row does not turn the identifier 1001 into 1001.0.
        table = table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64"))
        table = table.reindex(table.index.union(list(misaligned)))
        table.attrs["refused"] = misaligned
    return table.rename_axis("row")


def list_sheet_names(source: Source, name: str | None = None) -> list[str]:
    """Return the names of a workbook's visible sheets in order, or [] for any other file."""
    with _open_source(source, name) as (data, suffix):
        return open_workbook(data)[1] if suffix in WORKBOOK_SUFFIXES else []


def _read_cells(
    source: Source, sheet: str | None, name: str | None
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the untyped cells, indexed by the file's row numbers, and the misaligned rows."""
    with _open_source(source, name) as (data, suffix):
        if suffix in TEXT_SUFFIXES:
            return _read_text(data)
        if suffix in WORKBOOK_SUFFIXES:
            return _read_workbook(data, sheet), {}
        table = read_parquet(data) if suffix in PARQUET_SUFFIXES else read_statistical(data, suffix)
        return table.set_axis(table.index + 1), {}


def _read_text(data: bytes) -> tuple[pd.DataFrame, dict[int, str]]:
    encoding, notices = detect_encoding(data)
    file = read_delimited(data, encoding)
    header = find_header(file.grid)
    table, skipped_notices = extract_table(file.grid, header)
    table.attrs = {"notices": notices + skipped_notices, "delimiter": file.delimiter}
    return table, find_misaligned_rows(file, header)


def _read_workbook(data: bytes, name: str | None) -> pd.DataFrame:
    sheet = read_sheet(data, name)
    header = find_header(sheet.grid)
    check_formulas(data, sheet.name, header)
    table, skipped_notices = extract_table(fill_merged_headers(sheet, header), header)
    check_no_merged_cells(sheet, table.index)
    table.attrs = {"notices": sheet.notices + skipped_notices}
    return table


def _infer_types(cells: pd.DataFrame) -> pd.DataFrame:
    limits.check_shape(*cells.shape)
    attributes, cells.attrs = cells.attrs, {}  # pandas would copy them at every step
    table = infer_column_types(cells, attributes.pop("delimiter", None))
    if table.empty:
        raise InputError("The file has no rows below its header. Export the table again.")
    table.attrs = {name: value for name, value in attributes.items() if value}
    return table


@contextmanager
def _open_source(source: Source, name: str | None) -> Iterator[tuple[bytes, str]]:
    """Yield the file's bytes and suffix, and convert a parser's exception to InputError."""
    is_path = isinstance(source, str | os.PathLike)
    name = name or str(source if is_path else getattr(source, "name", ""))
    suffix = Path(name).suffix.lower() or ".csv"
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot read {suffix} files. Use one of {', '.join(SUFFIXES)}.")
    data = _read_bytes(source)
    try:
        if suffix == ".gz":
            # Seeking measures the decompressed size without holding the data in memory.
            size = gzip.GzipFile(fileobj=io.BytesIO(data)).seek(limits.MAX_BYTES + 1)
            limits.check_bytes(size, unpacked=True)
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(size)
        yield data, suffix
    except _PARSER_ERRORS as error:
        raise InputError(
            f"{Path(name).name!r} is damaged, protected by a password, or not a {suffix} file. "
            "Save it again from the program that made it."
        ) from error


def _read_bytes(source: Source) -> bytes:
    if isinstance(source, str | os.PathLike):
        try:
            limits.check_bytes(Path(source).stat().st_size)
            source = Path(source).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot open {str(source)!r}: {error.strerror}.") from error
    elif not isinstance(source, bytes):
        if source.seekable():  # an upload is read once for its sheets, and again for its table
            source.seek(0)
        content = source.read(limits.MAX_BYTES + 1)
        source = content.encode() if isinstance(content, str) else content
    limits.check_bytes(len(source))
    if not source:
        raise InputError("The file is empty. Export the table again.")
    return source
