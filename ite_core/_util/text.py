"""Text formatting for messages, labels and reports."""

import csv
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def format_values(values: Iterable[Any], max_count: int = 12) -> str:
    """Return the first `max_count` of `values`, quoted and comma-separated."""
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    quoted = [
        repr(f"{item[:60]}..." if isinstance(item, str) and item[60:] else item)
        for item in items[:max_count]
    ]
    return ", ".join(quoted) + (
        f" and {len(items) - max_count:,} more" if items[max_count:] else ""
    )


def split_list(text: str) -> list[str]:
    """Split `text` as a CSV row, so that a quoted item can contain a comma."""
    row = next(csv.reader([text], skipinitialspace=True), [])
    return [item.strip() for item in row if item.strip()]


def join_names(names: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]


def format_count(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def append_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def capitalise_first(text: str) -> str:
    """Upper-case the first letter. Unlike `str.capitalize`, this leaves the rest unchanged."""
    return text[:1].upper() + text[1:]


def format_p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def count_decimal_places(value: float, digits: int) -> int:
    """Return the decimal places, negative for tens and up, for `digits` significant digits."""
    return digits - 1 - math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
