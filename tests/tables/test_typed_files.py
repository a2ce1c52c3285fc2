import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from ite_core import InputError, read_table

WRITERS = {
    ".sav": pyreadstat.write_sav,
    ".dta": pyreadstat.write_dta,
    ".xpt": pyreadstat.write_xport,
}


def read_formatted(directory, suffix, display_format, values):
    path = directory / f"a{suffix}"
    table = pd.DataFrame({"row": range(len(values)), "t": np.array(values, dtype=float)})
    WRITERS[suffix](table, path, variable_format={"t": display_format})
    return read_table(path).t


@pytest.mark.parametrize(
    ("suffix", "display_format", "units_per_hour"),
    [
        (".sav", "TIME9", 3600),
        (".sav", "DTIME11", 3600),
        (".xpt", "TIME8", 3600),
        (".xpt", "HHMM5", 3600),
        (".dta", "%tcHH:MM", 3_600_000),
    ],
)
def test_durations_exceed_24_hours(tmp_path, suffix, display_format, units_per_hour):
    hours = np.array([6, 30, 54.5, np.nan])
    durations = read_formatted(tmp_path, suffix, display_format, hours * units_per_hour)
    np.testing.assert_array_equal(durations / pd.Timedelta(hours=1), hours)


@pytest.mark.parametrize(
    "display_format", ["%td", "%tdDD/NN/CCYY", "%dD_m_Y", "%tw", "%tm", "%tq", "%th", "%tcCCYY"]
)
def test_stata_dates_agree_with_pandas(tmp_path, display_format):
    scale = 10**10 if display_format.startswith("%tc") else 1
    dates = read_formatted(tmp_path, ".dta", display_format, np.array([-3, 121, np.nan]) * scale)
    expected = pd.read_stata(tmp_path / "a.dta").t
    assert dates.dtype != float
    assert pd.to_datetime(dates).tolist() == expected.tolist()


def test_spss_month_is_a_date(tmp_path):
    seconds = (np.datetime64("2020-03-01") - np.datetime64("1582-10-14")).astype(int) * 86_400
    assert read_formatted(tmp_path, ".sav", "MOYR8", [seconds]).tolist() == ["2020-03-01"]


@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.parametrize(("word", "encoding"), [("Álvaro Łoś", "utf-8"), ("Müller", "cp1252")])
def test_old_stata_text_is_decoded(version, word, encoding):
    placeholder = "x" * len(word.encode(encoding))
    table = pd.DataFrame({"name": [placeholder, "b"], "arm": pd.Categorical(["a", placeholder])})
    table.to_stata(buffer := io.BytesIO(), version=version, write_index=False)
    data = buffer.getvalue().replace(placeholder.encode(), word.encode(encoding))
    assert read_table(data, name="a.dta").to_dict("list") == {
        "name": [word, "b"],
        "arm": ["a", word],
    }


def write_workbook(result=None, formula_cell="B3"):
    """Return a workbook with one formula. `result` is its (type, stored value), if it has any."""
    book = openpyxl.Workbook()
    book.active.title = "Plain"
    for sheet in (book.active, book.create_sheet("Data")):
        for row in (["Title"], ["age", "cost"], [50, 7], [60, 8]):
            sheet.append(row)
    book["Data"][formula_cell] = "=A3*2"
    book.save(source := io.BytesIO())
    if result is None:
        return source
    book_xml = b'<c r="B3" t="%s"><f>A3*2</f><v>%s</v></c>' % result
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(output := io.BytesIO(), "w") as new:
        for name in old.namelist():
            before, _, rest = old.read(name).partition(b'<c r="B3"><f>')
            new.writestr(name, before + (rest and book_xml + rest.partition(b"</c>")[2]))
    return output


@pytest.mark.parametrize("result", [None, (b"n", b"0")])
def test_uncalculated_formula_is_refused(result):
    with pytest.raises(InputError, match="Cell B3 of the sheet 'Data' has a formula"):
        read_table(write_workbook(result), "Data", "a.xlsx")


@pytest.mark.parametrize(("result", "expected"), [((b"n", b"100"), 100), ((b"str", b""), np.nan)])
def test_calculated_formula_gives_its_value(result, expected):
    table = read_table(write_workbook(result), "Data", "a.xlsx")
    np.testing.assert_array_equal(table.cost, [expected, 8])


def test_formulas_outside_the_table_are_ignored():
    assert read_table(write_workbook(), "Plain", "a.xlsx").cost.tolist() == [7, 8]
    assert read_table(write_workbook(formula_cell="B1"), "Data", "a.xlsx").cost.tolist() == [7, 8]
