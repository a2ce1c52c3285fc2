"""Excel formulas that were never calculated, as in a workbook that a script wrote."""

import io
import re
import zipfile
from pathlib import PurePosixPath
from xml.etree import ElementTree

from ite_core.errors import InputError

_WORKBOOK, _RELATIONSHIPS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")
_CHUNK_BYTES = 1 << 22


def check_formulas(data: bytes, sheet_name: str, header_row: int) -> None:
    """Refuse a sheet with an uncalculated formula in or below `header_row`.

    openpyxl stores no result for a formula. XlsxWriter stores 0 for every one, and sets
    `fullCalcOnLoad` so that Excel replaces them.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not {_WORKBOOK, _RELATIONSHIPS} <= set(archive.namelist()):
            return
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK))
        path = _find_sheet_path(archive, workbook, sheet_name)
        if path is None or not _has_formulas(archive, path):
            return
        results = _read_results(archive, path, header_row)
    recalculates = any(
        settings.get("fullCalcOnLoad") in ("1", "true")
        for settings in workbook.findall("{*}calcPr")
    )
    cell = results.get(None) or (recalculates and len(results) == 1 and results.get("0"))
    if cell:
        raise InputError(
            f"Cell {cell} of the sheet {sheet_name!r} has a formula with no calculated value. "
            "Open the workbook in a spreadsheet program, recalculate it and save it again."
        )


def _find_sheet_path(
    archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str
) -> str | None:
    relationship_ids = {
        value
        for sheet in workbook.findall("{*}sheets/{*}sheet")
        for attribute, value in sheet.items()
        if sheet.get("name") == sheet_name and attribute.endswith("}id")
    }
    for relationship in ElementTree.fromstring(archive.read(_RELATIONSHIPS)):
        # A target is either absolute or relative to xl/.
        path = str(PurePosixPath("/xl", relationship.get("Target", ""))).lstrip("/")
        if relationship.get("Id") in relationship_ids and path in archive.namelist():
            return path
    return None


def _has_formulas(archive: zipfile.ZipFile, path: str) -> bool:
    """Search the bytes, since parsing a large sheet's XML in Python is slow."""
    with archive.open(path) as file:
        overlap = b""
        while chunk := file.read(_CHUNK_BYTES):
            if _FORMULA_TAG.search(overlap + chunk):
                return True
            overlap = chunk[-32:]
    return False


def _read_results(archive: zipfile.ZipFile, path: str, header_row: int) -> dict[str | None, str]:
    """Map each kind of stored result (None, "0" or "other") to the first cell that has it."""
    results: dict[str | None, str] = {}
    row_number = 0
    with archive.open(path) as file:
        for _, row in ElementTree.iterparse(file):
            if not row.tag.endswith("}row"):
                continue
            reference = row.get("r", "")
            row_number = int(reference) if reference.isdecimal() else row_number + 1
            namespace = row.tag.removesuffix("row")
            for cell in row if row_number >= header_row else ():
                if cell.find(f"{namespace}f") is None:
                    continue
                value = cell.findtext(f"{namespace}v")
                # A formula such as =IF(A1>0, A1, "") stores an empty string.
                is_absent = not value and cell.get("t") not in ("str", "inlineStr")
                kind = None if is_absent else "0" if value == "0" else "other"
                results.setdefault(kind, cell.get("r", f"in row {row_number}"))
            row.clear()
    return results
