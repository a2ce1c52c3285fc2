"""Size limits on tables. Exceeding one raises InputError before the table is loaded."""

from ite_core.errors import InputError

MAX_ROWS = 2_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000
MAX_COVARIATES = 500
MAX_BYTES = 1_000_000_000  # of a file, and of a compressed file's contents
_SPARSITY_MIN_CELLS = 2_000_000  # about 100 MB as a dense grid
_MAX_CELLS_PER_FILLED = 50  # grid cells per non-empty cell


def check_shape(row_count: int, column_count: int) -> None:
    sizes = {
        "rows": (row_count, MAX_ROWS),
        "columns": (column_count, MAX_COLUMNS),
        "cells": (row_count * column_count, MAX_CELLS),
    }
    for unit, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(
                f"The table has {size:,} {unit}; the limit is {limit:,}. Keep only the columns "
                "that you need, or a random sample of the patients."
            )


def check_bytes(size: int, unpacked: bool = False) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"The file{', unpacked,' if unpacked else ''} is larger than the limit of "
            f"{MAX_BYTES / 1e6:,g} MB. Keep only the columns that you need, or save it as Parquet."
        )


def check_density(row_count: int, column_count: int, filled_count: int, outlier: str) -> None:
    """Raise InputError if one `outlier` cell or row would make the dense grid too large."""
    if row_count * column_count > max(_SPARSITY_MIN_CELLS, _MAX_CELLS_PER_FILLED * filled_count):
        raise InputError(
            f"{outlier} lies far outside the rest, and stretches the table to {row_count:,} rows "
            f"and {column_count:,} columns. Delete it, and save the file again."
        )
    check_shape(row_count - 1, column_count)
