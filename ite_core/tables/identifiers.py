"""Identifiers of the form site.patient, in which 1.1 and 1.10 are different patients."""

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.tables.cells import clean_text, to_text
from ite_core.tables.kinds import MAX_DISCRETE_VALUES, looks_like_identifier

# A comma before three digits separates thousands.
_SITE_AND_PATIENT = r"\d+(?:\.[1-9]\d*|,[1-9]\d?)"
# Spellings that parsing loses: the trailing zero of "1.10", or the letter of "12E3".
_LOSSY_NUMERAL = r"\d+\.\d*[1-9]0+|\d+,[1-9]0|\d+[eE]\d+"
_SAMPLE_ROWS = 200


def read_decimal_identifiers(column: pd.Series) -> pd.Series | None:
    """Return a column of cells as text if it holds identifiers that parsing could merge.

    Without a name such as "id", the evidence is "1.10" beside "1.2", which neither a fixed nor
    a shortest number format writes. Such text is still parsed if its role is a number.
    """
    is_named = looks_like_identifier(column.name)
    if not is_named and not _matches_pattern(_to_text(column.head(_SAMPLE_ROWS))):
        return None
    text = _to_text(column)
    distinct = text.dropna().drop_duplicates()
    is_lossy = distinct.str.fullmatch(_LOSSY_NUMERAL).any()
    if is_named:
        return text if is_lossy or _matches_pattern(distinct) else None
    # A few repeated values, such as the doses 0.5 and 0.50, are labels that must merge.
    is_varied = len(distinct) > MAX_DISCRETE_VALUES or len(distinct) == text.count()
    if not (is_lossy and is_varied and _matches_pattern(distinct)):
        return None
    decimal_counts = distinct.str.replace(r"^\d+[.,]", "", regex=True).str.len()
    return text if decimal_counts.nunique() > 1 else None


def check_comparable(left: pd.Series, right: pd.Series) -> None:
    """Refuse to match two identifier columns if one has "1.10" and the other the float 1.1."""
    for numbers, cells in ((left, right), (right, left)):
        if not pd.api.types.is_float_dtype(numbers) or pd.api.types.is_numeric_dtype(cells):
            continue
        text = _to_text(cells.drop_duplicates()).dropna()
        lossy = text[text.str.fullmatch(_LOSSY_NUMERAL)]
        ambiguous = lossy[pd.to_numeric(lossy.str.replace(",", ".")).isin(numbers)]
        if len(ambiguous):
            raise InputError(
                f"One table has the identifier {format_values(ambiguous, 3)} as text, and the "
                f"other has {numbers.name!r} as numbers, in which 1.1 and 1.10 are equal. Store "
                "that column as text, or name it 'id' in a CSV file."
            )


def _to_text(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.map(clean_text, na_action="ignore").astype("str")
    return to_text(column)


def _matches_pattern(text: pd.Series) -> bool:
    return bool(text.count() and text.dropna().str.fullmatch(_SITE_AND_PATIENT).all())
