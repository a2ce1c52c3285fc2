"""Conversion of Arrow-compatible tables to pandas."""

import pandas as pd
import pyarrow as pa

from ite_core.errors import InputError


def to_dataframe(table: object) -> pd.DataFrame:
    """Convert a table to a pandas DataFrame.

    Parameters
    ----------
    table
        A pandas DataFrame, or any table with the Arrow PyCapsule interface, such as a pyarrow
        Table or a polars DataFrame.

    Returns
    -------
    pandas.DataFrame
        `table` itself if it is a pandas DataFrame.

    Raises
    ------
    InputError
        If `table` is neither.
    """
    if isinstance(table, pd.DataFrame):
        return table
    try:
        return pd.DataFrame.from_arrow(table)
    except (TypeError, pa.ArrowException) as error:
        raise InputError(
            "Expected a pandas DataFrame or an Arrow-compatible table (pyarrow, polars), got "
            f"{type(table).__name__}. Use read_table to read a file."
        ) from error
