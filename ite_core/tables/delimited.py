"""Parsing of delimited text into a grid of strings."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ite_core._util.arrays import Integers
from ite_core.errors import InputError
from ite_core.tables import limits
from ite_core.tables.layout import MAX_COMMENT_ROWS, SAMPLE_ROWS

_OTHER_DELIMITERS = ";\t|"
_SAMPLE_CHARACTERS = 20_000
_MAX_LINE_LENGTH = 1 << 22  # a longer one is read in chunks, and refused for its size
_BATCH_CELLS = 20_000  # Python's strings take eight times the memory of Arrow's


@dataclass(frozen=True)
class DelimitedFile:
    grid: pd.DataFrame  # every row, padded to the widest
    field_counts: pd.Series  # the number of values in each row
    delimiter: str


def read_delimited(data: bytes, encoding: str) -> DelimitedFile:
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    limits.check_shape(line_count - 1, 1)  # before the slow work
    top = islice(filter(str.strip, _iter_lines(data, encoding)), MAX_COMMENT_ROWS)
    sample = [line[:_SAMPLE_CHARACTERS] for line in top]
    # The punctuation of comments says nothing about the delimiter.
    uncommented = [line for line in sample if not line.startswith("#")]
    head = "".join((uncommented or sample)[:SAMPLE_ROWS])
    if not head:
        raise InputError("The file is empty. Export the table again.")
    delimiter = _detect_delimiter(head[:_SAMPLE_CHARACTERS])
    limits.check_shape(line_count - 1, data.count(delimiter.encode()) // (line_count + 1) + 1)
    cells, field_counts = _parse_cells(data, encoding, delimiter)
    row_numbers = pd.RangeIndex(1, len(field_counts) + 1)
    return DelimitedFile(
        _build_grid(cells, field_counts).set_axis(row_numbers),
        pd.Series(field_counts, row_numbers),
        delimiter,
    )


def _detect_delimiter(head: str) -> str:
    if not any(mark in head for mark in _OTHER_DELIMITERS):
        return ","
    import clevercsv  # lazy, since the import takes as long as reading 50,000 rows

    dialect = clevercsv.Detector().detect(head, delimiters=[",", *_OTHER_DELIMITERS])
    return (dialect and dialect.delimiter) or ","


def _iter_lines(data: bytes, encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    try:
        for line in iter(partial(text.readline, _MAX_LINE_LENGTH), ""):
            yield line.replace("\0", "")
    except UnicodeError:
        raise InputError(
            f"Only part of the file is in the encoding {encoding}, as when two exports are joined "
            "or one is cut short. Save it again as UTF-8."
        ) from None


def _parse_cells(
    data: bytes, encoding: str, delimiter: str, strict: bool = False
) -> tuple[pa.Array, Integers]:
    """Return every cell in row-major order, and each row's field count."""
    rows = csv.reader(
        _iter_lines(data, encoding), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    batches: list[pa.Array] = []
    buffer: list[str] = []
    field_counts: list[int] = []
    try:
        for row in rows:
            field_counts.append(len(row))
            buffer += row
            if len(buffer) > _BATCH_CELLS:
                limits.check_shape(1, len(row))
                batches.append(pa.array(buffer, pa.large_string()))
                buffer = []
    except csv.Error:
        raise InputError(
            f"A quotation mark in row {len(field_counts) + 1:,} is not closed properly. Correct it."
        ) from None
    # A quoted cell may span lines, but so does an unclosed quotation mark, which merges rows.
    if rows.line_num > len(field_counts) and not strict:
        return _parse_cells(data, encoding, delimiter, strict=True)
    return pa.concat_arrays([*batches, pa.array(buffer, pa.large_string())]), np.array(field_counts)


def _build_grid(cells: pa.Array, field_counts: Integers) -> pd.DataFrame:
    limits.check_density(
        len(field_counts), int(field_counts.max()), len(cells), f"Row {field_counts.argmax() + 1:,}"
    )
    starts = field_counts.cumsum() - field_counts
    columns = {}
    for index in range(field_counts.max()):
        column = cells.take(pa.array(starts + index, mask=field_counts <= index))
        columns[index] = pd.array(pc.if_else(pc.equal(column, ""), None, column), dtype="str")
    return pd.DataFrame(columns)


def find_misaligned_rows(file: DelimitedFile, header: int) -> dict[int, str]:
    """Return an error message for each row whose values may be in the wrong columns."""
    grid, field_counts = file.grid, file.field_counts
    widths = Counter(field_counts[field_counts > 0].loc[header:].head(SAMPLE_ROWS))
    modal_width = max(widths, key=lambda width: (width > 1, widths[width], width))
    header_width = int(grid.loc[header].last_valid_index()) + 1
    filled, counts = grid.loc[header + 1 :].notna().to_numpy(), field_counts.loc[header + 1 :]
    # If the last column can be blank, an extra delimiter may be in mid-row rather than trailing.
    last_may_be_blank = (filled.any(axis=1) & ~filled[:, header_width - 1])[
        counts <= modal_width
    ].any()
    overflows = filled[:, header_width:].any(axis=1) | last_may_be_blank
    is_misaligned = (filled.sum(axis=1) > 1) & (
        (counts < header_width)
        | filled[:, field_counts[header] :].any(axis=1)
        | ((counts > modal_width) & overflows)
    )
    return {
        row: f"Row {row:,} has {count} values, but the header on row {header} has "
        f"{field_counts[header]}. Correct that row, and put quotes around any value that holds the "
        "separator."
        for row, count in counts[is_misaligned].items()
    }
