"""A report as a Word file, whose tables can be edited."""

import io
import re

from docx import Document
from docx.document import Document as WordDocument
from docx.shared import Pt

from ite_core.reporting.sections.section import Report, Section

DOCX_MIME_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def render_docx(report: Report) -> bytes:
    """Return `report` as a .docx file, with all text and tables but no charts."""
    document = Document()
    document.core_properties.title = _strip_invalid_xml(report.title)[:255]
    document.core_properties.author = document.core_properties.comments = ""
    document.add_heading(_strip_invalid_xml(report.title), 0)
    for line in report.preface:
        document.add_paragraph(_strip_invalid_xml(line))
    for chapter, sections in report.chapters.items():
        document.add_heading(chapter, 1)
        for section in sections:
            if section.findings or section.table is not None:
                _add_section(document, section)
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def _add_section(document: WordDocument, section: Section) -> None:
    document.add_heading(_strip_invalid_xml(section.title), 2)
    for finding in section.findings:
        document.add_paragraph(_strip_invalid_xml(finding))
    if section.table is not None and len(section.table):
        table = document.add_table(0, section.table.shape[1], "Light List")
        for values in [section.table.columns, *section.table.to_numpy()]:
            for cell, value in zip(table.add_row().cells, values, strict=True):
                cell.paragraphs[0].add_run(_strip_invalid_xml(value)).font.size = Pt(9)
    for note in section.notes:
        document.add_paragraph(_strip_invalid_xml(note), "Caption")


def _strip_invalid_xml(value: object) -> str:
    return _INVALID_XML_PATTERN.sub("", str(value))
