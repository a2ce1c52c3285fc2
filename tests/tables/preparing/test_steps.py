import numpy as np
import pandas as pd
import pytest

from ite_core import InputError
from ite_core.tables.preparing import Between, Combine, Cut, Join, Keep, Merge, Unknown, prepare
from ite_core.tables.preparing.pipeline import preview_steps

NAN = np.nan


def apply_step(step, files=None, **columns):
    table = pd.DataFrame(columns)
    table.index = [7] * len(table)  # steps must not rely on a unique index
    return prepare(table, [step], files).table


def to_list(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize(
    ("step", "cells", "expected_rows"),
    [
        (Keep("x", among=["sk", "tPA"]), ["SK", "tPA ", "both", None], [0, 1]),
        (Keep("x", excluding="both"), ["SK", "both", None], [0, 2]),
        (Keep("X", among=["1", 2]), [1.0, 2, 3, NAN], [0, 1]),
        (Keep("x"), ["a", "NA", None], [0]),
        (Keep("x", at_least=18, at_most=80), [17, 18, 80, 81, NAN], [1, 2]),
        (Keep("x", at_least=18), ["<18", ">89", "20-24", "unknown"], [1, 2]),
        (Keep("x", at_most="2021-03-31"), ["31/03/2021 14:00", "01/04/2021", None], [0]),
    ],
)
def test_keep_filters_rows(step, cells, expected_rows):
    assert apply_step(step, x=cells, row=range(len(cells))).row.tolist() == expected_rows


def test_merge_recodes_in_place_or_into_new_column():
    dose = ["L", "m", "N", "?", "X"]
    labels = {"Heparin": ["L", "M"], "None": "N"}
    assert to_list(apply_step(Merge("x", labels), x=dose).x) == [
        "Heparin",
        "Heparin",
        "None",
        None,
        "X",
    ]
    merged = apply_step(Merge("x", labels, "arm", others="Other"), x=dose)
    assert to_list(merged.arm) == ["Heparin", "Heparin", "None", None, "Other"]
    assert merged.x.tolist() == dose
    assert to_list(apply_step(Merge("x", {1: 2, 2: 1}, "y"), x=[1.0, 2, 3, NAN]).y) == [
        "2",
        "1",
        "3",
        None,
    ]


def test_merge_in_place_is_idempotent():
    step = Merge("x", {"Heparin": ["L", "M"]}, others="None")
    prepared = apply_step(step, x=["L", "N"])
    assert prepare(prepared, [step]).table.x.tolist() == ["Heparin", "None"]


def test_unknown_blanks_listed_codes():
    assert to_list(apply_step(Unknown("x", [0, 9]), x=[0, 1, 9, 4]).x) == [None, 1, None, 4]
    assert to_list(apply_step(Unknown("x", ["U", 9]), x=["u", "Y", "9.0"]).x) == [None, "Y", None]


def test_combine_counts_any_event_despite_missing_values():
    actual = apply_step(
        Combine(["a", "b"], "any"), a=[1, 0, 0, NAN, NAN], b=["N", "Y", "N", "Y", "N"]
    )
    assert to_list(actual["any"]) == [1, 1, 0, 1, None]
    step = Combine(["a", "b"], "any", events=["MI", "Stroke"], times=["ta", "tb"])
    actual = apply_step(
        step, a=["MI", "No", "No"], b=["Stroke", "Stroke", "No"], ta=[5, 2, 8], tb=[3, 6, 9]
    )
    assert actual[["any", "any_time"]].to_numpy().tolist() == [[1, 3], [1, 6], [0, 8]]


def test_cut_bins_numeric_and_ordinal_columns():
    bands = apply_step(Cut("x", [65, 80], "band"), x=["64.9", "65", "<65", ">89", "70-74", ""]).band
    young, middle, old = "Under 65", "65 to under 80", "80 or more"
    assert to_list(bands) == [young, middle, young, old, middle, None]
    step = Cut("x", "III", "late", ["No", "Yes"], order=["I", "II", "III", "IV"])
    assert to_list(apply_step(step, x=["ii", "III", "IV", None]).late) == [
        "No",
        "Yes",
        "Yes",
        None,
    ]


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d%b%Y", "%B %d, %Y", "%Y%m%d", None],
)
def test_between_parses_each_date_format(date_format):
    start = pd.Series(pd.to_datetime(["1955-03-04", "2020-01-31", "2021-02-03", None]))
    end = pd.Series(pd.to_datetime(["2020-03-04", "2020-03-01", "2021-03-02", "2021-01-01"]))
    dates = {"a": start, "b": end}
    formatted = {
        name: date.dt.strftime(date_format) if date_format else date for name, date in dates.items()
    }
    actual = apply_step(Between("a", "b", "weeks", "weeks"), **formatted)
    np.testing.assert_allclose(actual.weeks, (end - start).dt.days / 7)


def test_between_requires_day_first_for_ambiguous_dates():
    dates = {"a": ["01/02/2021"], "b": ["01/03/2021"]}
    with pytest.raises(InputError, match="whether the day comes first"):
        apply_step(Between("a", "b", "days"), **dates)
    assert apply_step(Between("a", "b", "days", day_first=True), **dates).days.tolist() == [28]
    assert apply_step(Between("a", "b", "days", day_first=False), **dates).days.tolist() == [1]
    with pytest.raises(InputError, match="'31/01/2021' in 1 row, which is not a date"):
        apply_step(Between("a", "b", "days", day_first=False), a=["31/01/2021"], b=["01/03/2021"])


def test_join_matches_normalised_identifiers():
    labs = pd.DataFrame({"patient": ["003", "001", None, None, "009"], "egfr": [30, 10, 1, 2, 90]})
    step = Join("labs", "id", "egfr", file_id="patient")
    assert to_list(apply_step(step, {"labs": labs}, id=[1, 2, 3, 3, NAN]).egfr) == [
        10,
        None,
        30,
        30,
        None,
    ]


TABLE = pd.DataFrame({"id": [1, 2, 3], "age": ["50", "60-70", "old"], "arm": ["A", "B", "U"]})
FILES = {"labs": pd.DataFrame({"id": [1, 1], "egfr": 5}), "far": pd.DataFrame({"id": [8], "x": 5})}


@pytest.mark.parametrize(
    ("invalid_step", "message"),
    [
        (Keep("weight", at_least=40), "has no column 'weight'"),
        (Keep("arm", among=["C"]), "No rows are left. No row has 'C'"),
        (Keep("age", at_least=65), "'old' in 1 row, which is not a number"),
        (Keep("age", at_least=65, excluding="old"), "'60-70' in 1 row, which is on both sides"),
        (Join("labs", "id", ["egfr"]), "several rows for 1, so the join would repeat"),
        (Join("far", "id", ["x"]), "No identifier in 'far'"),
        (Join("far", "id", ["age"]), "Both files have 'age'"),
        (Join("bills", "id", ["cost"]), "Give the file 'bills' too"),
        (Merge("arm", {"X": ["A"], "Y": ["a"]}), "would be both 'X' and 'Y'"),
        (Merge("arm", {"A": ["B"], "B": ["A"]}), "name a new column"),
        (Cut("id", [2], "Age"), "already has 'Age'"),
        (Cut("id", [2, 1], "band"), "rising order"),
        (Cut("id", [2], "band", ["Low"]), "Give 2 labels"),
        (Combine(["arm"], "any"), "neither yes nor no"),
        (Between("id", "id", "days"), "not a date"),
    ],
)
def test_invalid_step_is_reported_and_other_steps_run(invalid_step, message):
    steps = [Cut("id", [2], "first"), invalid_step, Keep("id", at_most=2)]
    actual = preview_steps(TABLE, steps, FILES)
    assert [bool(effect.error_message) for effect in actual.effects] == [False, True, False]
    assert actual.table["first"].tolist() == ["Under 2", "2 or more"]
    with pytest.raises(InputError, match=message) as error_info:
        prepare(TABLE, steps, FILES)
    assert str(error_info.value).startswith(f"Step 2 ({invalid_step.describe()})")
