"""Parsing of formatted numbers: "1.234,5", "$1,200", "45%" and ">89"."""

import unicodedata
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ite_core._util.arrays import Flags, Floats

DECIMAL_MARKS = frozenset(".,")

_EXPONENT = r"([eE][+-]?\d+)?"
_BY_DECIMAL_MARK = {
    # The second grouping is the Indian one: 12,34,567.
    ".": r"[+-]?((\d+|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)"
    + _EXPONENT,
    ",": rf"[+-]?((\d+|[1-9]\d{{0,2}}([. '’]\d{{3}})+)(,\d+)?|,\d+){_EXPONENT}",
}
_QUALIFIER = r"^([<>]=?|[≤≥]) ?| ?[+%]$"
CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩]|USD|EUR|GBP|CHF|CAD|AUD|INR|SEK|NOK|DKK|kr"
# A bare "90-" is not parsed: it is as likely an open-ended age band.
_TRAILING_MINUS = r"^([^-()]*\d[.,]\d+)-$"
_BRACKETED = rf"^({CURRENCY})? *\(([^-()]*\d[^-()]*)\) ?({CURRENCY})?$"
_MIN_BRACKETED = 3
_MIN_HUNDREDS = 5  # more than there would be codes, such as 998 and 999
_LOOKALIKES = "[\uff01-\uff5e\u00a0\u2009\u202f\uffe0-\uffe6]"  # full-width forms and odd spaces


@dataclass(frozen=True)
class ParsedNumerals:
    """The result of parsing a text column as numbers."""

    values: Floats  # NaN where there is no number, or it is unresolved
    is_qualified: Flags  # a bound or a percentage, read as its number
    is_ambiguous: Flags  # such as 1,234: a decimal or a thousand, depending on the locale
    marks: frozenset[str]  # the decimal marks of the cells that can be read in only one way


def parse_numerals(text: pd.Series, file_marks: Set[str] = frozenset()) -> ParsedNumerals:
    """Parse `text`. A cell such as 1,234 follows its column's decimal mark, or else `file_marks`.

    With neither, a point is a decimal mark, and a comma separates thousands of money.
    Money seldom has three decimals, so "1.202 €" is unresolved unless the column shows otherwise.
    """
    if (plain := _parse_plain_numbers(text, file_marks)) is not None:
        all_false = np.zeros(len(text), dtype=bool)
        return ParsedNumerals(plain, all_false, all_false, frozenset())
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    bare, qualified, bracketed, is_money = _strip_affixes(
        pd.Series(distinct, dtype="str").fillna("")
    )
    point, comma = (bare.str.fullmatch(_BY_DECIMAL_MARK[mark]).to_numpy() for mark in ".,")
    ambiguous = point & comma & bare.str.contains("[.,]").to_numpy()
    unambiguous_by_mark = {".": point & ~comma, ",": comma & ~point}
    marks = frozenset(mark for mark, cells in unambiguous_by_mark.items() if cells.any())
    marks = marks or _infer_marks_from_grouping(bare, ambiguous, is_money)
    evidence = marks or (file_marks - {"."} if is_money else file_marks)
    if evidence == {","}:
        point = point & ~comma
    elif evidence != {"."}:
        assumed = bare.str.contains("," if is_money else ".", regex=False).to_numpy() & (
            not evidence
        )
        is_unresolved = ambiguous & ~assumed
        point, comma = point & ~is_unresolved, comma & ~is_unresolved
    values = np.full(len(bare), np.nan)
    values[comma] = _parse_floats(_remove_grouping(bare[comma], ".").str.replace(",", "."))
    values[point] = _parse_floats(_remove_grouping(bare[point], ","))
    if bracketed.any():
        values[bracketed] *= (
            -1 if _uses_accounting_negatives(values, bracketed, is_money) else np.nan
        )
    qualified = qualified & ~np.isnan(values)
    return ParsedNumerals(values[codes], qualified[codes], ambiguous[codes], marks)


def parse_plain_column(column: pd.Series, file_marks: Set[str] = frozenset()) -> Floats | None:
    """Return a raw text column as floats if every cell is a plain number or empty, else None."""
    plain = _parse_plain_numbers(column, file_marks) if column.dtype == "str" else None
    return plain if plain is not None and np.isfinite(plain).sum() == column.count() else None


def _parse_plain_numbers(text: pd.Series, file_marks: Set[str]) -> Floats | None:
    """Fast path for machine-formatted numbers. Return None if `text` needs full parsing."""
    if "," not in file_marks:
        with suppress(pa.ArrowInvalid):
            _parse_floats(text.iloc[:20])  # Arrow is slow to fail on a long column of words
            values = _parse_floats(text)
            hundreds = (values >= 100) & (values == np.floor(values))
            # "1.202" beside "356" may be thousands.
            if not (hundreds.any() and (values % 1 > 0).any() and np.nanmax(values) < 1000):
                return values
    return None


def _infer_marks_from_grouping(bare: pd.Series, ambiguous: Flags, is_money: bool) -> frozenset[str]:
    """Infer the decimal mark: beside integers such as "356", "1.202" is in thousands."""
    if not ambiguous.any() or bare.str.fullmatch(r"-?\d{4,}").any():
        return frozenset()
    hundreds = bare.str.fullmatch(r"-?[1-9]\d{0,2}" if is_money else r"-?[1-9]\d\d").sum()
    used = {mark for mark in DECIMAL_MARKS if bare[ambiguous].str.contains(mark, regex=False).any()}
    return DECIMAL_MARKS - used if hundreds >= (1 if is_money else _MIN_HUNDREDS) else frozenset()


def _uses_accounting_negatives(values: Floats, bracketed: Flags, is_money: bool) -> bool:
    """Return whether brackets mean a negative value, rather than an uncertain one.

    They do in money, and where several bracketed values extend the distribution below zero.
    """
    others = values[~bracketed & ~np.isnan(values)]
    inside = values[bracketed & ~np.isnan(values)]
    if not len(others) or others.min() < 0:
        return False
    if is_money or len(inside) < _MIN_BRACKETED:
        return is_money
    return bool(others.min() + inside.min() < np.concatenate([others, -inside]).std())


def _strip_affixes(text: pd.Series) -> tuple[pd.Series, Flags, Flags, bool]:
    """Return the bare numerals, the qualifier and bracket masks, and whether they are money."""
    if text.str.fullmatch(r"-?[\d.,]*").all():
        all_false = np.zeros(len(text), dtype=bool)
        return text, all_false, all_false, False
    has_lookalikes = text.str.contains(_LOOKALIKES)
    text = text.mask(
        has_lookalikes, text[has_lookalikes].map(lambda cell: unicodedata.normalize("NFKC", cell))
    )
    text = _move_trailing_minus(text.str.replace("^[−–]", "-", regex=True))
    unbracketed = text.str.replace(_BRACKETED, r"\1\2\3", regex=True)
    bracketed, text = (unbracketed != text).to_numpy(), unbracketed
    bare = text.str.replace(_QUALIFIER, "", regex=True)
    qualified = (bare != text).to_numpy()
    currency_cells = bare[bare.str.contains(rf"^-?(?:{CURRENCY}) *-?\d|\d ?(?:{CURRENCY})$")]
    if len(currency_cells):
        # Strip only the most common symbol, so that two currencies are never mixed.
        symbol = currency_cells.str.replace(r"[-\d., '’]", "", regex=True).mode()[0]
        bare = bare.str.replace(symbol, "", n=1).str.replace("- ", "-").str.strip()
    return bare, qualified, bracketed, len(currency_cells) > 0


def _move_trailing_minus(text: pd.Series) -> pd.Series:
    """Rewrite "2.8-" as "-2.8", unless every number has that form and is probably a label."""
    signed = text.str.replace(_TRAILING_MINUS, r"-\1", regex=True)
    return signed if ((signed == text) & text.str.contains(r"\d")).any() else text


def _remove_grouping(text: pd.Series, separator: str) -> pd.Series:
    return text.str.replace(f"[{separator} '’]", "", regex=True)


def _parse_floats(text: pd.Series) -> Floats:
    values = pa.array(text, pa.large_string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)
