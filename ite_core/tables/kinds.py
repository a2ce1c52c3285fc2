"""Inference of a column's kind: number, category or flag."""

import re

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.cells import (
    find_qualified_cells,
    is_blank,
    normalise_label,
    parse_numbers,
    to_text,
)
from ite_core.tables.value_labels import get_label_numbers

KINDS = ("number", "category", "flag")  # in a flag, blank means "no"
MAX_DISCRETE_VALUES = 10
MAX_CATEGORIES = 100

_CHECKED_LABELS = frozenset({"1", "yes", "y", "x", "checked", "✓", "✔"})
_MAX_BANDS = 20
_CODE_NAME_WORDS = frozenset(
    {"site", "siteid", "centre", "center", "clinic", "region", "country", "code", "type"}
    | {"race", "ethnicity", "ethnic", "marital", "diagnosis"}
)
_PATIENT_NAME_WORDS = frozenset(
    {"patient", "pat", "pt", "subject", "participant", "person", "record", "mrn"}
    | {"patientid", "patid", "ptid", "pid", "pidnum", "subjid", "usubjid", "caseid"}
)
_IDENTIFIER_NAME_WORDS = frozenset({"id", "no", "number", "num", "study", "case"})


def infer_kind(name: str, column: pd.Series) -> str:
    """Return the kind of an untyped covariate. Raise InputError for mixed numbers and text."""
    distinct = column.drop_duplicates()
    blank = is_blank(distinct)
    if blank.any() and 0 < (~blank).sum() <= MAX_DISCRETE_VALUES:
        labels = set(map(normalise_label, distinct[~blank]))
        if len(labels) == 1 and labels <= _CHECKED_LABELS:
            return "flag"
    if isinstance(column.dtype, pd.CategoricalDtype) or _is_fully_labelled(distinct):
        return "category"
    numbers, is_unparsed = parse_numbers(column)
    has_few_values = numbers.nunique() <= MAX_DISCRETE_VALUES
    if not is_unparsed.any():
        # "<50" and ">=50" are two bands, where ">89" among many ages is an age.
        is_all_text = numbers.isna().all()
        return (
            "category"
            if is_all_text or (has_few_values and len(find_qualified_cells(distinct)))
            else "number"
        )
    texts = to_text(column[is_unparsed]).drop_duplicates()
    if numbers.notna().sum() > is_unparsed.sum() and (
        not has_few_values or _has_few_unparsed(numbers, is_unparsed)
    ):
        raise InputError(
            f"{name!r} holds numbers but also {format_values(texts, 3)}. Correct those cells, or "
            "set the column's type: as a number they are read as missing."
        )
    if texts.str.match(r"\W*\d").sum() > _MAX_BANDS:
        raise InputError(
            f"{name!r} has {format_values(texts, 3)}, like dates, numbers with units, or numbers "
            "whose separator is unclear. Write plain numbers, or set the column's type to "
            "category."
        )
    return "category"


def _is_fully_labelled(distinct: pd.Series) -> bool:
    """Return whether all values, or all but one, have value labels: they may be unordered."""
    if not get_label_numbers(distinct):
        return False
    return to_text(distinct).str.fullmatch(r"-?[\d.]+").sum() <= 1


def _has_few_unparsed(numbers: pd.Series, is_unparsed: pd.Series) -> bool:
    """Return whether the unparsed cells are few enough to be typos in a numeric column."""
    return is_unparsed.sum() <= min(2, numbers.notna().sum() / 50)


def tokenise_name(name: object) -> set[str]:
    """Return the lower-case words of a column name: "followUp_days" has follow, up and days."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))}


def looks_like_codes(name: object, column: pd.Series) -> bool:
    """Return whether integers in `column` are probably category codes: sites, or "01" and "02"."""
    distinct = column.drop_duplicates()
    if not 2 < len(distinct) <= MAX_CATEGORIES or (parse_numbers(distinct)[0] % 1 > 0).any():
        return False
    if tokenise_name(name) & _CODE_NAME_WORDS:
        return True
    return not is_numeric_dtype(column) and bool(to_text(distinct).str.fullmatch(r"0\d+").any())


def looks_like_identifier(name: object) -> bool:
    words = tokenise_name(name)
    return (
        bool(words)
        and words <= _PATIENT_NAME_WORDS | _IDENTIFIER_NAME_WORDS
        and bool(words & _PATIENT_NAME_WORDS or "id" in words)
    )
