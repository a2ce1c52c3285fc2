"""Property tests: under any combination of formats, a file round-trips or is rejected."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from ite_core import InputError, read_table
from ite_core.tables.cells import parse_numbers, to_text

deterministic_settings = settings(max_examples=30, derandomize=True, deadline=None, database=None)
format_styles = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 99),
        "marks": st.sampled_from([",.", ".,", " ,", "'."]),
        "money": st.sampled_from(["{}", "£{}", "{} €", " $ {} "]),
        "cents": st.booleans(),
        "negative": st.sampled_from(["-{}", "−{}", "({})"]),
        "blank": st.sampled_from(["", "NA", ".", "#N/A", "unknown"]),
        "title": st.booleans(),
        "empty_row": st.booleans(),
        "order": st.permutations(range(5)),
    }
)


def make_formatted_table(style):
    """Return a table, and its rows as text formatted according to `style`."""
    rng, row_count = np.random.default_rng(style["seed"]), 40
    cost = rng.gamma(1.5, 900, row_count).round(2 * style["cents"]) * (rng.random(row_count) > 0.1)
    table = pd.DataFrame(
        {
            "name": rng.choice(["Müller", 'stage II, "late"', "a;b", "None"], row_count),
            "arm": rng.choice(["Drug", "Usual care"], row_count),
            "weight": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(75, 9, row_count)),
            "score": rng.normal(1, 3, row_count),
            "cost": cost,
        }
    ).round(2)

    def format_number(value, decimals=2):
        text = f"{abs(value):,.{decimals}f}".translate(str.maketrans(",.", style["marks"]))
        return style["negative"].format(text) if value < 0 else text

    def format_amount(value):
        is_dash = value == 0 and "$" in style["money"]
        return style["money"].format("-  " if is_dash else format_number(value, 2 * style["cents"]))

    formatted = table.assign(
        weight=table.weight.map(format_number, na_action="ignore").fillna(style["blank"]),
        score=table.score.map(format_number),
        cost=table.cost.map(format_amount),
    ).iloc[:, style["order"]]
    rows = [list(formatted), *formatted.to_numpy().tolist()]
    rows[9:9] = [[]] * style["empty_row"]
    return table, [["A trial"], []] * style["title"] + rows


def assert_round_trips(data, name, table, style):
    try:
        actual = read_table(data, name=name)
    except InputError as error:
        assert not style["cents"] and "decimals or thousands" in str(error)
        return
    for text_column in ("name", "arm"):
        assert to_text(actual[text_column]).tolist() == table[text_column].tolist()
    for numeric_column in ("weight", "score", "cost"):
        np.testing.assert_array_equal(
            parse_numbers(actual[numeric_column])[0], table[numeric_column]
        )


@deterministic_settings
@given(
    format_styles,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_delimited_text_round_trips(way, delimiter, quoting, ending, encoding):
    table, rows = make_formatted_table(way)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
    content = text.getvalue().replace("−", "–") if encoding == "cp1252" else text.getvalue()
    assert_round_trips(content.encode(encoding), "a.csv", table, way)


@settings(deterministic_settings, max_examples=10)
@given(format_styles, st.integers(0, 2))
def test_workbook_with_numbers_as_text_round_trips(way, margin):
    table, rows = make_formatted_table(way)
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append([None] * margin + [cell or None for cell in row])
    book.save(buffer)
    assert_round_trips(buffer, "a.xlsx", table, way)
