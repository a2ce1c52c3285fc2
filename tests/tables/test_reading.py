import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, read_table
from ite_core.tables import limits
from ite_core.tables.reading import SUFFIXES, list_sheet_names, read_patients


def format_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def format_costs(table, pattern):
    return table.assign(cost=table.cost.map(pattern.format))


def format_european_csv(table):
    swapped = format_costs(table, "{:,.2f} €").cost.str.translate(str.maketrans(",.", ".,"))
    return format_csv(table.assign(cost=swapped), sep=";", decimal=",")


def insert_row(text, line, row):
    lines = text.splitlines()
    return "\n".join([*lines[:line], row, *lines[line:]])


CSV_VARIANTS = {
    "plain": lambda t: format_csv(t).encode(),
    "european windows": lambda t: format_european_csv(t).encode("cp1252"),
    "utf-16 tabs": lambda t: format_csv(t, sep="\t").encode("utf-16"),
    "byte-order mark": lambda t: format_csv(t).replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda t: format_csv(t).replace("\n", "\r").encode(),
    "pounds": lambda t: format_csv(format_costs(t, "£{:,.2f}")).encode("cp1252"),
    "typographic minus": lambda t: format_csv(t).replace("-", "−").encode(),
    "title": lambda t: ("Trial of a drug\nExported,2020\n\n" + format_csv(t)).encode(),
    "comments": lambda t: (
        "#Key,Age at entry,Sex,Centre,Arm,Final score,Total cost\n#1,1,1,1,1,1,1\n" + format_csv(t)
    ).encode(),
    "wide comment": lambda t: ("# a, b, c, d, e, f, g, h, i\n" + format_csv(t)).encode(),
    "many comments": lambda t: ("# site; date; user\n" * 80 + format_csv(t, sep="\t")).encode(),
    "group names": lambda t: ("Who,,,,What,,\n" + format_csv(t)).encode(),
    "units": lambda t: insert_row(format_csv(t), 1, ",years,,,,points,$").encode(),
    "empty rows": lambda t: (
        insert_row(format_csv(t), 5, "\n  \n,,,,,,") + "\n,,,,,,\n\n"
    ).encode(),
    "total": lambda t: (format_csv(t) + f"Total,,,,,,{t.cost.sum():.2f}").encode(),
    "note": lambda t: (format_csv(t) + "\nCollected in the spring\n").encode(),
    "trailing separators": lambda t: format_csv(t).replace("\n", ",\n").encode(),
    "bare header": lambda t: format_csv(t).replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "some trailing": lambda t: format_csv(t).replace("\n", ",,\n", 9).encode(),
    "spaces": lambda t: format_csv(t).replace(",", " , ").encode(),
    "spaced quotes": lambda t: format_csv(t, quoting=csv.QUOTE_ALL).replace(",", ", ").encode(),
}


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_read_table_round_trips_csv_variants(table, form):
    assert_frame_equal(read_table(CSV_VARIANTS[form](table), name="a.CSV"), table)


WRITERS = {
    ".xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    ".parquet": lambda table, path: table.set_index("id").to_parquet(path),
    ".gz": lambda table, path: path.write_bytes(gzip.compress(format_csv(table).encode())),
    ".sav": pyreadstat.write_sav,
    ".dta": pyreadstat.write_dta,
    ".xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_reads_each_format_from_path_and_buffer(table, tmp_path, suffix):
    path = tmp_path / f"patients{suffix}"
    WRITERS[suffix](table, path)
    assert_frame_equal(read_table(path), table)
    buffer = io.BytesIO(path.read_bytes())
    assert list_sheet_names(buffer, path.name) == (["Sheet1"] if suffix == ".xlsx" else [])
    assert_frame_equal(read_table(buffer, name=path.name), table)
    if suffix != ".xpt":  # which records no length
        with pytest.raises(InputError, match="damaged"):
            read_table(path.read_bytes()[:-900], name=path.name)


def test_value_labels_and_declared_missing_codes(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"arm": [1, 2, 1], "age": [50, 999, 70]}),
        tmp_path / "a.sav",
        variable_value_labels={"arm": {1: "None", 2: "Drug"}},
        missing_ranges={"age": [999]},
    )
    expected = pd.DataFrame({"arm": ["None", "Drug", "None"], "age": [50, np.nan, 70]})
    assert_frame_equal(read_table(tmp_path / "a.sav"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n2", {"x": [1, 2]}),
        ("#,age\n1,61", {"#": [1], "age": [61]}),
        ("#id,sex\nP1,F\nP2,M", {"#id": ["P1", "P2"], "sex": ["F", "M"]}),
        ("## v2\n#id,age\nP1,61", {"#id": ["P1"], "age": [61]}),
        ("id;age\n#1;61\n#2;70", {"id": ["#1", "#2"], "age": [61, 70]}),
        ("#id,age\n#1,61\nP2,70", {"#id": ["#1", "P2"], "age": [61, 70]}),
        ("#Key,Sex\n#TEXT,TEXT\nid,sex\nP1,F", {"id": ["P1"], "sex": ["F"]}),
        ("age\n61", {"age": [61]}),
        (
            "weight, kg;dose, mg;arm\n70,5;2;A",
            {"weight, kg": [70.5], "dose, mg": [2], "arm": ["A"]},
        ),
        ("x;y\n1,5;2,5\n3,5;4,5", {"x": [1.5, 3.5], "y": [2.5, 4.5]}),
        ('x,y\n"1,5",2.5\n"1,234",1.234', {"x": [1.5, 1.234], "y": [2.5, 1.234]}),
        ('x,y\n"1,234",a\n"12,345",b', {"x": [1234, 12345], "y": ["a", "b"]}),
        ("x;y\n1.234;0,5\n>2.000;1,5", {"x": ["1234", ">2000"], "y": [0.5, 1.5]}),
        ("Na,K\nNA,4\n140,n/a", {"Na": [np.nan, 140], "K": [4, np.nan]}),
        ("x,test\n1,+\n-,-", {"x": [1, np.nan], "test": ["+", "-"]}),
        ("id,x\n12345678901234567,1", {"id": ["12345678901234567"], "x": [1]}),
        ("knee,x\nPartial,1\nTotal,2", {"knee": ["Partial", "Total"], "x": [1, 2]}),
        (",x\na,1\nb,2", {"(column 1)": ["a", "b"], "x": [1, 2]}),
        (",sex\nP1,Male", {"(column 1)": ["P1"], "sex": ["Male"]}),
        ("x,x\n1,2", {"x (column 1)": [1], "x (column 2)": [2]}),
        ('x,y\n"two\nlines",5\'10"', {"x": ["two\nlines"], "y": ["5'10\""]}),
        ('x,y\n"stage II, ""late""",1', {"x": ['stage II, "late"'], "y": [1]}),
        ('x,cost\na," 1,607.00 "\nb, -   ', {"x": ["a", "b"], "cost": [1607, 0]}),
        ("x,cost\n0.5,1.202 €\n1.5,356 €", {"x": [0.5, 1.5], "cost": [1202, 356]}),
        ("x,cost\n1,120\n2,-", {"x": [1, 2], "cost": ["120", "-"]}),
        ("a,b,c\nP1,1,2\nP2,,", {"a": ["P1", "P2"], "b": [1, np.nan], "c": [2, np.nan]}),
    ],
)
def test_read_table_parses_small_files(text, expected):
    assert_frame_equal(read_table(text.encode()), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (",,\n,,\n", "empty"),
        ("a,b\n", "no rows"),
        ("a;b\n1.234;x\n2.500;y", "'a' has '1.234', '2.500', which could be"),
        ("a,b,c\n1,2,3\n1,2\n1,2,3", "Row 3 has 2 values"),
        ("a,b,c\n1,2,3\n1,2,5,3\n1,2,3", "Row 3 has 4 values"),
        ("a,b,c\n1,2,\n1,2,5,\n1,2,3", "Row 3 has 4 values"),
        ("a,b\nP1,2,3\nP2,4,5", "Row 2 has 3 values"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "row 3 is not closed"),
        pytest.param('a,b\n"1,x\n' + "2,y\n" * 40_000, "row 2 is not closed", id="long quote"),
    ],
)
def test_read_table_rejects_ambiguous_files(text, message):
    with pytest.raises(InputError, match=message):
        read_table(text.encode())


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".pkl"])
def test_random_bytes_are_refused_for_every_suffix(suffix):
    with pytest.raises(InputError):
        read_table(np.random.default_rng(0).bytes(3000), name=f"a{suffix}")


def test_missing_file_is_named_in_error(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")


def build_workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        for name, sheet in sheets.items():
            sheet.to_excel(writer, sheet_name=name, index=False)
    return buffer.getvalue()


def test_sheet_is_selected_only_when_unambiguous(table):
    notes, rows = pd.DataFrame({"Notes": ["Read me"] * 30}), table.head(9)
    actual = read_table(build_workbook(Notes=notes, Data=rows), name="a.xlsx")
    assert_frame_equal(actual, rows)
    assert "'Data'" in actual.attrs["notices"][0]
    two_sheets = build_workbook(First=table.head(20), Second=rows)
    with pytest.raises(InputError, match="'First', 'Second' could each be"):
        read_table(two_sheets, name="a.xlsx")
    assert_frame_equal(read_table(two_sheets, "second", "a.xlsx"), rows)
    with pytest.raises(InputError, match="no sheet 'Third'"):
        read_table(two_sheets, "Third", "a.xlsx")
    with pytest.raises(InputError, match="empty"):
        read_table(build_workbook(Blank=pd.DataFrame()), name="a.xlsx")


def test_numeric_workbook_cells_ignore_decimal_commas_in_text():
    sheet = pd.DataFrame({"x": [1.234, "n/a", 5.678], "y": ["0,5", "1,5", "2,5"]})
    actual = read_table(build_workbook(Data=sheet), name="a.xlsx")
    np.testing.assert_array_equal(actual, [[1.234, 0.5], [np.nan, 1.5], [5.678, 2.5]])


def build_merged_workbook(table, *spans):
    book = openpyxl.load_workbook(io.BytesIO(build_workbook(Data=table)))
    book.active.insert_rows(1, 2)
    book.active["A1"], book.active["B2"] = "A trial", "age"
    for span in spans:
        book.active.merge_cells(span)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer


def test_merged_cells_are_rejected_only_in_data_rows(table):
    table = table.head(9)
    assert_frame_equal(
        read_table(build_merged_workbook(table, "A1:G1", "B2:B3"), name="a.xlsx"), table
    )
    with pytest.raises(InputError, match="Row 4 has merged cells in column 5"):
        read_table(build_merged_workbook(table, "E4:E8"), name="a.xlsx")


def test_parquet_string_views_are_read_as_text(table, tmp_path):
    with_string_view = table.astype({"sex": pd.ArrowDtype(pa.string_view())})
    with_string_view.assign(doses=[[1, 2]] * len(table)).to_parquet(tmp_path / "a.parquet")
    actual = read_table(tmp_path / "a.parquet")
    assert_frame_equal(actual, table)
    assert "'doses'" in actual.attrs["notices"][0]


def test_read_patients_keeps_row_numbers_and_blanks_short_row():
    patients = read_patients(b"Clinic list\nid,age,sex\n7,61,F\n\n8,F\n9,70,M\n")
    assert patients.index.tolist() == [3, 5, 6]
    assert patients.id.tolist() == [7, pd.NA, 9]
    assert patients.loc[5].isna().all()
    assert patients.attrs["refused"][5].startswith("Row 5 has 2 values")
    with pytest.raises(InputError, match="Row 2 has 3 values"):
        read_patients(b"a,b\nP1,2,3\nP2,4,5")


def test_row_and_decompressed_size_limits(monkeypatch, table):
    with pytest.raises(InputError, match="2,000,001 rows"):
        read_table(b"x\n" + b"1\n" * 2_000_001)
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    with pytest.raises(InputError, match="larger than"):
        read_table(format_csv(table).encode())
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 9000)
    for data, name in ((compressed, "a.xlsx"), (gzip.compress(b" " * 9000), "a.csv.gz")):
        with pytest.raises(InputError, match="unpacked"):
            read_table(data, name=name)
