import io
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from ite_core import InputError, read_table
from ite_core.tables import limits, workbooks


@pytest.mark.parametrize("cell", ["XFD20000", "AZ1048576"])
def test_distant_cell_is_rejected_before_sheet_is_loaded(cell, monkeypatch):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active[cell] = "age", 1
    book.save(buffer)
    monkeypatch.delattr(workbooks, "_select_data_sheet")
    with pytest.raises(InputError, match=f"cell {cell} lies far outside"):
        read_table(buffer, name="a.xlsx")


def test_very_wide_row_is_named_in_error():
    with pytest.raises(InputError, match="Row 5,002 lies far outside"):
        read_table(b"a,b\n" + b"1,2\n" * 5000 + b"," * 4000)


@pytest.mark.parametrize("value", ["x" * 10_000, b"x" * 10_000, 0.5])
def test_parquet_size_limit_applies_to_decoded_size(value, monkeypatch):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int8), pa.array([value]))
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": repeated}), buffer, store_schema=False)
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6 if value == 0.5 else 10**7)
    with pytest.raises(InputError, match="unpacked"):
        read_table(buffer, name="a.parquet")


def build_ods(*rows):
    """Return an ODS buffer. Each row is its XML attributes, then those of each of its cells."""
    cell = '<table:table-cell office:value-type="string"{}><text:p>x</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row{row}>{''.join(map(cell.format, cells))}</table:table-row>"
        for row, *cells in rows
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<a><table:table table:name="S">{body}</table:table></a>')
    return buffer


def test_ods_is_read_unless_merged_or_sparse():
    valid_rows = [("", ""), ("", "")]
    assert read_table(build_ods(*valid_rows), name="a.ods").to_dict("list") == {"x": ["x"]}
    with pytest.raises(InputError, match="Row 3 has merged cells"):
        read_table(build_ods(*valid_rows, ("", ' table:number-rows-spanned="2"')), name="a.ods")
    distant_rows = (' table:number-rows-repeated="1000000"',), ("", "", "", "")
    with pytest.raises(InputError, match="Row 1,000,003 lies far outside"):
        read_table(build_ods(*valid_rows, *distant_rows), name="a.ods")
