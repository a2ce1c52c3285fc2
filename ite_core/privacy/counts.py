"""Counts as text, suppressed where they are small enough to identify a patient."""

from ite_core.privacy.aggregates import MIN_CELL_SIZE

SUPPRESSED_COUNT = f"under {MIN_CELL_SIZE}"


def is_small_count(count: int) -> bool:
    return 0 < count < MIN_CELL_SIZE


def format_suppressed_count(count: int) -> str:
    """Return `count` as text, suppressed if it is between 1 and 9."""
    return SUPPRESSED_COUNT if is_small_count(count) else f"{count:,}"


def format_count_and_percent(count: int, total: int, decimals: int) -> str:
    """Return "count (percent)", suppressed if `count` or `total - count` is between 1 and 9."""
    if is_small_count(count):
        return SUPPRESSED_COUNT
    if is_small_count(total - count):
        return f"all but {SUPPRESSED_COUNT}"
    return f"{count:,} ({count / total:.{decimals}%})"
