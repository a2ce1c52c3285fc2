"""Plain-text rendering of sections, for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator

import pandas as pd

from ite_core.reporting.sections.section import Section

_LINE_WIDTH = 100


def render_lines(sections: Iterable[Section]) -> Iterator[str]:
    for index, section in enumerate(sections):
        yield from [""] * bool(index) + [section.title.upper()]
        yield from _wrap_paragraphs(section.findings)
        if section.table is not None and len(section.table):
            yield from _format_table(section.table)
        yield from _wrap_paragraphs(section.notes)


def _wrap_paragraphs(paragraphs: Iterable[str]) -> Iterator[str]:
    return (line for paragraph in paragraphs for line in textwrap.wrap(paragraph, _LINE_WIDTH))


def _format_table(table: pd.DataFrame) -> Iterator[str]:
    rows = [[str(cell) for cell in row] for row in [table.columns, *table.to_numpy()]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
