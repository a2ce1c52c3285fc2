"""Parsing of cells as missing values, numbers or labels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ite_core._util.arrays import Flags, Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.numerals import CURRENCY, parse_numerals, parse_plain_column
from ite_core.tables.value_labels import get_label_numbers

Label = str | int | float | bool

# In lower case and without a final full stop. "None" is left out: it is a real arm and category.
MISSING_TOKENS = frozenset(
    {"", "?", "na", "n/a", "n.a", "<na>", "nan", "nat", "null", "\\n", "missing"}
    | {"#n/a", "#div/0!", "#value!", "#null!", "#ref!", "#num!", "#name?"}
)
DASHES = frozenset({"-", "--", "–", "—"})
# Missing in a numeric column, but valid labels elsewhere: "-" can be a test result.
NUMERIC_MISSING_TOKENS = frozenset(
    {*DASHES, "none", "unknown", "unk", "nd", "n/d", "nk"}
    | {f"not {word}" for word in ("applicable", "available", "done", "known", "recorded")}
)
NEGATIVE_TOKENS = ("no", "n", "0", "unchecked")
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_INVISIBLE = re.compile("\x1b\\[[\\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_INTEGER = re.compile(r"(-?)0*(\d+)(?:\.0+)?")
# Excel's accounting format writes zero as a dash, with three spaces after it or a currency.
_ACCOUNTING_ZERO = rf"\s*(?:-\s{{3}}|(?:{CURRENCY})\s*-|-\s*(?:{CURRENCY}))\s*"
_COST_NAME_PATTERN = re.compile(
    "[ck]ost|co[uû]t[s_ ]?\\b|custo|price|charge|bill|spend|expen", re.IGNORECASE
)
_RANGE = r"^(-?[\d.,]+) ?(?:[-–—]|to) ?(-?[\d.,]+)$"
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")


def clean_text(value: Any) -> str:
    """Return a cell or header for display, with single spaces and no control characters."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(value))).split())


def normalise_label(value: Any) -> str:
    """Return the key for matching labels and headers: "Drug " is "drug", and "1.0" is "1"."""
    text = unicodedata.normalize("NFKC", clean_text(value)).casefold().rstrip(".")
    integer_match = _INTEGER.fullmatch(text)
    return integer_match[1] + integer_match[2] if integer_match else _BOOLEAN_DIGITS.get(text, text)


def group_spellings(column: pd.Series) -> dict[str, Counter[Label]]:
    """Return the counts of each label's spellings by normalised key, numbers sorted first."""
    groups: dict[str, Counter[Label]] = defaultdict(Counter)
    counts = column.value_counts()
    for value, count in zip(counts.index.tolist(), counts.tolist(), strict=True):
        if count and normalise_label(value) not in MISSING_TOKENS:
            groups[normalise_label(value)][_to_label(value)] += count
    for name, group in list(groups.items()):
        # Genotypes are case-sensitive: "Aa", "AA" and "aa" are different labels.
        is_mixed_case = any(str(spelling) not in (name, name.upper()) for spelling in group)
        if len(group) > 1 and is_mixed_case and _GENOTYPE.fullmatch(name):
            del groups[name]
            groups.update(
                {str(spelling): Counter({spelling: count}) for spelling, count in group.items()}
            )
    return {name: groups[name] for name in sorted(groups, key=_get_sort_key)}


def get_canonical_labels(column: pd.Series) -> dict[str, Label]:
    """Return the most common spelling of each normalised key in `column`, in key order."""
    return {
        name: min(group, key=lambda spelling: (-group[spelling], str(spelling)))
        for name, group in group_spellings(column).items()
    }


def encode_labels(column: pd.Series, labels: Sequence[Label]) -> tuple[Floats, Flags]:
    """Return each cell's index in `labels` or NaN, and a mask of cells with an unknown label."""
    exact = {clean_text(label): index for index, label in enumerate(labels)}
    keys = [normalise_label(label) for label in labels]
    key_counts = Counter(keys)
    by_key = {name: index for index, name in enumerate(keys) if key_counts[name] == 1}
    by_key |= dict.fromkeys(MISSING_TOKENS, -1)
    codes, distinct = pd.factorize(column)
    matches = [
        exact.get(clean_text(value), by_key.get(normalise_label(value), -2))
        for value in distinct.tolist()
    ]
    indices = np.array([*matches, -1])[codes]
    return np.where(indices < 0, np.nan, indices), indices == -2


def _to_label(value: Any) -> Label:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else clean_text(value)


def _get_sort_key(name: str) -> tuple[bool, int, str]:
    return (False, len(name), name) if name.isdecimal() else (True, 0, name)


def to_text(column: pd.Series) -> pd.Series:
    """Return the cells as trimmed text, with missing-value tokens as NaN."""
    if column.dtype == object:
        column = column.map(_format_unambiguously)
    text = column.astype("str").str.strip()
    return text.mask(matches_any(text, MISSING_TOKENS))


def _format_unambiguously(value: Any) -> Any:
    """Format a float such as 1.234 as "1.2340", so that it is not parsed as thousands."""
    if isinstance(value, float) and np.isfinite(value):
        return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", clean_text(value))
    return value


def convert_arrow_strings(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with Arrow string columns as `str`, since pandas cannot use string views."""
    table = table.copy(deep=False)
    for index, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and "string" in str(dtype):
            cells = pa.array(table.iloc[:, index].array).to_pylist()
            table.isetitem(index, pd.array(cells, dtype="str"))
    return table


def replace_accounting_zeros(column: pd.Series) -> pd.Series:
    """Return `to_text(column)`, with accounting-format dashes in a numeric column as "0"."""
    text = to_text(column)
    is_zero = column.astype("str").str.fullmatch(_ACCOUNTING_ZERO)
    if not is_zero.any() or not text.str.contains(r"\d").any():
        return text
    # In a fixed-width file every value has trailing spaces, so they do not indicate a zero.
    is_padded = column.astype("str").str.contains(r"\d\s{3}$").any()
    return text.mask(is_zero & ~((text == "-") & is_padded), "0")


def matches_any(text: pd.Series, tokens: Iterable[str]) -> pd.Series:
    """Return a mask of the cells that equal one of the lower-case `tokens`."""
    return text.str.lower().str.rstrip(".").isin(list(tokens))


def is_blank(column: pd.Series) -> pd.Series:
    return column.isna() if pd.api.types.is_numeric_dtype(column) else to_text(column).isna()


def parse_numbers(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the cells as floats, and a mask of those that are neither numeric nor missing.

    A duration is a number of days.
    """
    column = column.infer_objects() if column.dtype == object else column
    if pd.api.types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta(days=1)
    if pd.api.types.is_numeric_dtype(column):
        # NumPy, since pandas's overhead dominates for a single row with many columns.
        values = column.to_numpy(float, na_value=np.nan)
        is_infinite = np.isinf(values)
        finite = np.where(is_infinite, np.nan, values)
        return pd.Series(finite, column.index), pd.Series(is_infinite, column.index)
    if not get_label_numbers(column) and (plain := parse_plain_column(column)) is not None:
        return pd.Series(plain, column.index), pd.Series(False, column.index)
    text = _to_numeral_text(column)
    text = text.mask(matches_any(text, NUMERIC_MISSING_TOKENS))
    for token, digit in _BOOLEAN_DIGITS.items():
        text = text.mask(matches_any(text, [token]), digit)
    numbers = pd.Series(parse_numerals(text).values, index=column.index)
    return numbers, text.notna() & numbers.isna()


def _to_numeral_text(column: pd.Series) -> pd.Series:
    """Return the cells as text, with value labels replaced by their numbers."""
    text = replace_accounting_zeros(column)
    if numbers := get_label_numbers(column):
        text = text.replace(
            {label.strip(): _format_unambiguously(n) for label, n in numbers.items()}
        )
    return text


def parse_bounds(column: pd.Series) -> tuple[Floats, Floats]:
    """Return each cell's lower and upper bound, or NaN where it has no number.

    They are equal for "130", infinite on one side for "<130" and "90+", and apart for "50-55".
    """
    low = parse_numbers(column)[0].to_numpy(copy=True)
    high = low.copy()
    if pd.api.types.is_numeric_dtype(column):
        return low, high
    text = to_text(column).str.normalize("NFKC")
    is_numeric = ~np.isnan(low)
    low[is_numeric & text.str.contains("^[<≤]").to_numpy()] = -np.inf
    high[is_numeric & text.str.contains(r"^[>≥]|\+$").to_numpy()] = np.inf
    first, last = (parse_numbers(end)[0].to_numpy() for _, end in text.str.extract(_RANGE).items())
    is_range = first < last
    low[is_range], high[is_range] = first[is_range], last[is_range]
    return low, high


def find_ambiguous_zeros(column: pd.Series) -> list[str]:
    """Return the tokens in a numeric column that could mean zero or missing: "None", or a dash.

    A dash could be zero in an amount whose zeros are not written as 0: money, or a quantity that
    comes near zero and seldom goes below it.
    """
    if pd.api.types.is_numeric_dtype(column):
        return []
    column = column.drop_duplicates()
    text = _to_numeral_text(column)
    numbers = parse_numbers(column)[0].dropna()
    is_near_zero = (numbers < 0).mean() < 0.02 and numbers.mean() < 3 * numbers.std()
    is_amount = (
        is_near_zero
        or _COST_NAME_PATTERN.search(str(column.name))
        or text.str.contains(CURRENCY).any()
    )
    tokens = {"none", *DASHES} if is_amount and (numbers != 0).all() else {"none"}
    return text[matches_any(text, tokens)].unique().tolist() if len(numbers) else []


def check_unambiguous(column: pd.Series) -> None:
    """Raise InputError for durations and ambiguous zeros, which only a covariate may have."""
    if pd.api.types.is_timedelta64_dtype(column.infer_objects()):
        raise InputError(f"{column.name!r} holds durations. Give it as a number of days or hours.")
    if tokens := find_ambiguous_zeros(column):
        raise InputError(
            f"{column.name!r} has {format_values(tokens)}, which could mean zero or unknown. "
            "Write 0, or name it in missing=."
        )


def find_qualified_cells(column: pd.Series) -> pd.Series:
    """Return the cells of a numeric column that could be labels: "<50", "2+", "5%" or "None"."""
    if pd.api.types.is_numeric_dtype(column):
        return column.iloc[:0]
    text = _to_numeral_text(column)
    return text[parse_numerals(text).is_qualified | matches_any(text, ["none"]).to_numpy()]
