"""Size checks on a zipped workbook, before the reader loads each sheet as a dense grid."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from xml.parsers import expat

from ite_core.errors import InputError
from ite_core.tables import limits

UNMERGE_REMEDY = "Unmerge the cells, and give each patient their own value."

_OPEN_DOCUMENT = "content.xml"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>(?!</)')


def is_open_document(data: bytes) -> bool:
    return _OPEN_DOCUMENT in _get_part_sizes(data)


def check_uncompressed_size(data: bytes) -> None:
    limits.check_bytes(sum(_get_part_sizes(data).values()), unpacked=True)


def check_excel(data: bytes) -> None:
    for name in _get_part_sizes(data):
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            _check_excel_sheet(_iter_chunks(data, name))


def _check_excel_sheet(chunks: Iterator[bytes]) -> None:
    filled_count, last_cell, rightmost_cell = 0, (b"", b"0"), (b"", b"0")
    for chunk in chunks:
        cells = _FILLED_CELL.findall(chunk)
        filled_count += len(cells)
        last_cell = cells[-1] if cells else last_cell
        rightmost_cell = max(
            [rightmost_cell, *dict(cells).items()], key=lambda cell: (len(cell[0]), cell[0])
        )
    row_count = int(last_cell[1])
    column_count = sum(
        (letter - 64) * 26**power for power, letter in enumerate(reversed(rightmost_cell[0]))
    )
    edges = dict.fromkeys(b"".join(cell).decode() for cell in (last_cell, rightmost_cell))
    limits.check_density(row_count, column_count, filled_count, f"The cell {' or '.join(edges)}")


def check_open_document(data: bytes) -> None:
    """Check the size, and reject merged cells, which the reader does not report."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = _SheetExtent().handle_element
    for chunk in _iter_chunks(data, _OPEN_DOCUMENT):
        parser.Parse(chunk)


@dataclass
class _SheetExtent:
    """The extent of an OpenDocument sheet during parsing. Empty cells are run-length encoded."""

    row: int = 0
    column: int = 0
    max_column: int = 0
    filled_count: int = 0

    def handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self.row = self.max_column = self.filled_count = 0
        elif tag == "table:table-row":
            self.row, self.column = self.row + _get_count(attributes, "rows-repeated"), 0
        elif tag.endswith("table-cell"):
            self.column += _get_count(attributes, "columns-repeated")
            if "office:value-type" in attributes:
                if _get_count(attributes, "rows-spanned") > 1:
                    raise InputError(f"Row {self.row:,} has merged cells. {UNMERGE_REMEDY}")
                self.filled_count, self.max_column = (
                    self.filled_count + 1,
                    max(self.max_column, self.column),
                )
                limits.check_density(
                    self.row, self.max_column, self.filled_count, f"Row {self.row:,}"
                )


def _get_count(attributes: dict[str, str], attribute: str) -> int:
    text = attributes.get(f"table:number-{attribute}", "")
    return int(text) if text.isdecimal() else 1


def _get_part_sizes(data: bytes) -> dict[str, int]:
    file = io.BytesIO(data)
    parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    return {part.filename: part.file_size for part in parts}


def _iter_chunks(data: bytes, name: str) -> Iterator[bytes]:
    with zipfile.ZipFile(io.BytesIO(data)).open(name) as content:
        while chunk := content.read(1 << 22):
            yield chunk
