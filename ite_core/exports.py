"""CSV export that escapes text which a spreadsheet would run as a formula."""

import csv
import io

import pandas as pd
import pyarrow as pa
import pyarrow.csv

# Where the list separator is a semicolon, a spreadsheet starts a new cell in mid-text too.
_FORMULA_PATTERN = '(^|[;\t\r\n])([ "\u00a0\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20])'
_NUMERIC_PATTERN = r"[-+]|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def to_csv(frame: pd.DataFrame) -> str:
    """Serialise a table as CSV that is safe to open in a spreadsheet.

    Parameters
    ----------
    frame
        The table. Its index is not written.

    Returns
    -------
    str
        CSV text. Text that would run as a formula gets a leading apostrophe; numbers are unchanged.
    """
    header = io.StringIO()
    csv.writer(header).writerow(_escape_formulas(pd.Series(frame.columns.to_flat_index())))
    columns = [
        pa.array(column if pd.api.types.is_numeric_dtype(column) else _escape_formulas(column))
        for _, column in frame.items()
    ]
    body = io.BytesIO()
    table = pa.Table.from_arrays(columns, names=[""] * len(columns))
    pyarrow.csv.write_csv(table, body, pyarrow.csv.WriteOptions(include_header=False))
    return header.getvalue().removesuffix("\r\n") + "\n" + body.getvalue().decode()


def _escape_formulas(cells: pd.Series) -> pd.Series:
    """Escape `cells`, matching each distinct value once, since most columns have few."""
    codes, distinct = cells.astype("str").factorize(use_na_sentinel=False)
    text = pd.Series(distinct)
    escaped = text.str.replace(_FORMULA_PATTERN, r"\1'\2", regex=True)
    escaped = escaped.str.replace(r"^([\t\r\n])", r"'\1", regex=True)
    return text.where(text.str.fullmatch(_NUMERIC_PATTERN), escaped).take(codes)
