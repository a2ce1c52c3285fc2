import io

import pandas as pd
import pytest

from ite_core import InputError, read_table
from ite_core.exports import to_csv
from ite_core.tables.cells import parse_numbers
from ite_core.tables.preparing import Join, prepare


def read_column(name, cells, delimiter=","):
    lines = [f"{name}{delimiter}x", *(f"{cell}{delimiter}{x}" for x, cell in enumerate(cells))]
    return read_table("\n".join(lines).encode())[name]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("v1", ["1.1", "1.10", "1.2"]),
        ("v1", ["1.10", "1.2"]),
        ("v1", [f"{site}.{patient}" for site in (1, 2) for patient in range(1, 120)] * 3),
        ("patient_id", ["1.10"]),
        ("id", ["1.1", "1.2"]),
        ("id", ["12E3", "12000"]),
    ],
)
def test_identifiers_keep_their_spelling(name, cells, delimiter):
    column = read_column(name, cells, delimiter)
    assert column.tolist() == cells
    assert read_table(to_csv(column.to_frame()).encode())[name].tolist() == cells


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("cost", ["1.10", "2.25", "3.50"]),
        ("dose", ["0.5", "0.50", "1.5"] * 5),
        ("weight", ["70.50", "81.2", "64"]),
        ("pt", ["12.0", "13.5"]),
        ("id", ["1.0", "2.0"]),
    ],
)
def test_measurements_are_parsed_as_numbers(name, cells):
    assert read_column(name, cells).tolist() == list(map(float, cells))


def test_identifiers_with_decimal_commas_keep_their_spelling():
    assert read_column("v1", ["1,1", "1,10"], ";").tolist() == ["1,1", "1,10"]


def test_measurements_that_resemble_identifiers_keep_their_values():
    assert parse_numbers(read_column("x1", ["1.10", "1.2", "1.250"]))[0].tolist() == [
        1.1,
        1.2,
        1.25,
    ]


def test_workbook_with_text_and_number_cells_keeps_identifiers_distinct():
    pd.DataFrame({"id": [1.1, "1.10", 1.101]}).to_excel(buffer := io.BytesIO(), index=False)
    assert read_table(buffer, name="a.xlsx").id.tolist() == ["1.1", "1.10", "1.101"]


def join_labs(name, labs):
    patients = read_table(f"{name},age\n1.1,50\n1.10,60\n1.2,70\n".encode())
    files = {"labs": read_table(f"{name},egfr\n{labs}".encode())}
    return prepare(patients, [Join("labs", name, ["egfr"])], files).table.egfr.fillna(0).tolist()


@pytest.mark.parametrize(
    ("name", "labs", "expected"),
    [
        ("id", "1.1,15\n1.2,90", [15, 0, 90]),
        ("id", "1.10,15", [0, 15, 0]),
        ("v1", "1.10,15\n1.2,90", [0, 15, 90]),
    ],
)
def test_join_matches_identifiers_by_spelling(name, labs, expected):
    assert join_labs(name, labs) == expected


def test_join_refuses_a_float_that_could_be_either_identifier():
    with pytest.raises(InputError, match=r"'1\.10' as text"):
        join_labs("v1", "1.10,15\n1.11,90")
