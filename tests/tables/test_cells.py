import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ite_core.tables.cells import (
    encode_labels,
    find_ambiguous_zeros,
    get_canonical_labels,
    normalise_label,
    parse_bounds,
    parse_numbers,
)

UNREADABLE = None


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200", "$950", "-$5"], [1200, 950, -5]),
        (["2.8-", "1.5", "(-1)", "(a)"], [-2.8, 1.5, UNREADABLE, UNREADABLE]),
        (["(0.4)", "(2.8)", "(5)", "0.2", "7"], [-0.4, -2.8, -5, 0.2, 7]),
        (["76.2", "(82)", "66.7"], [76.2, UNREADABLE, 66.7]),
        (["76", "(82)", "(61)", "(70)", "55"], [76, *[UNREADABLE] * 3, 55]),
        (["(0.4)", "(2.8)", "(5)", "0.2", "-7"], [*[UNREADABLE] * 3, 0.2, -7]),
        ([" 1,607.00 ", " -   ", "-"], [1607, 0, np.nan]),
        ([" $ 1,607.00 ", " $ -   ", "$-"], [1607, 0, 0]),
        (["1.607,00 €", "- €"], [1607, 0]),
        (["61   ", "-    ", "-   "], [61, np.nan, np.nan]),
        (["1.202 €", "356 €", "0 €"], [1202, 356, 0]),
        (["1.202 €", "2.500 €"], [UNREADABLE] * 2),
        (["$1.202", "$0.356"], [1.202, 0.356]),
        (["1.202", "356", "804", "718", "120", "990"], [1202, 356, 804, 718, 120, 990]),
        (["1.202", "998", "999", "2"], [1.202, 998, 999, 2]),
        (["($1,200)", "$ (30.5)", "$950"], [-1200, -30.5, 950]),
        (["90-", "71", "1,200.5-"], [UNREADABLE, 71, -1200.5]),
        (["(1)", "(2)"], [UNREADABLE] * 2),
        (["1.234,5 €", "2.000 €"], [1234.5, 2000]),
        (["1\u00a0234,5", "1'000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.5", "1,234"], [1.5, 1234]),
        (["1,234", "7"], [UNREADABLE, 7]),
        (["$5", "$6", "€7"], [5, 6, UNREADABLE]),
        ([">89", "<0.5", "≥ 3", "90+", "45%"], [89, 0.5, 3, 90, 45]),
        (["\uff12\uff18.\uff14", "−2", "1e3", "+4"], [28.4, -2, 1000, 4]),
        (["10²", "72 kg", "1,2,3", "inf", "20-24", "0x1A"], [UNREADABLE] * 6),
        (["", " NA ", ".", "#DIV/0!", "-", "Unknown", None], [np.nan] * 7),
        ([True, "FALSE", 2.5, "3"], [1, 0, 2.5, 3]),
        ([1.234, "0,5"], [1.234, 0.5]),
    ],
)
def test_parse_numbers_returns_expected_values(cells, expected):
    numbers, is_unparsed = parse_numbers(pd.Series(cells))
    np.testing.assert_array_equal(numbers, np.array(expected, dtype=float))
    assert is_unparsed.tolist() == [value is UNREADABLE for value in expected]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_parse_numbers_round_trips_locale_formats(cents, marks, pattern):
    formatted = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    numbers, _ = parse_numbers(pd.Series(map(pattern.format, formatted)))
    assert numbers.tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    "variants",
    [(1, 1.0, "1", "1.0", " 01", True), ("Usual care", "usual\u00a0 CARE.\0"), ("é", "e\u0301")],
)
def test_normalise_label_merges_spelling_variants(variants):
    assert len(set(map(normalise_label, variants))) == 1


def test_case_is_merged_except_in_genotypes():
    assert list(
        get_canonical_labels(pd.Series(["II", "ii", "II", "Yes", "YES", "Yes"])).values()
    ) == [
        "II",
        "Yes",
    ]
    genotypes = list(get_canonical_labels(pd.Series(["aa", "Aa", "AA", "AA "])).values())
    assert genotypes == ["AA", "Aa", "aa"]
    indices, is_unknown = encode_labels(pd.Series(["aa", "aA", "n/a"]), genotypes)
    np.testing.assert_array_equal(indices, [2, np.nan, np.nan])
    assert is_unknown.tolist() == [False, True, False]


def test_parse_bounds_reads_inequalities_and_ranges():
    cells = ["130", "<130", "≥ 130", "90+", "50-55", "1,5 to 2,5", "-3", "55-50", "high", None]
    low, high = parse_bounds(pd.Series(cells))
    nans = [np.nan] * 3
    np.testing.assert_array_equal(low, [130, -np.inf, 130, 90, 50, 1.5, -3, *nans])
    np.testing.assert_array_equal(high, [130, 130, np.inf, np.inf, 55, 2.5, -3, *nans])
    np.testing.assert_array_equal(parse_bounds(pd.Series([1, None])), [[1, np.nan]] * 2)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("days", ["1", "12", "3", "-"], ["-"]),
        ("days", ["1", "12", "0", "-"], []),
        ("cost", ["410", "405", "–"], ["–"]),
        ("systolic", ["140", "120", "-"], []),
        ("systolic", ["140", "120", "None"], ["None"]),
    ],
)
def test_dash_is_ambiguous_only_where_zero_is_plausible(name, cells, expected):
    assert find_ambiguous_zeros(pd.Series(cells, name=name)) == expected
