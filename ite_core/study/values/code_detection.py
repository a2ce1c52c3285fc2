"""Missing-value codes: those that the set-up declares, and those detected from the values."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats, Integers
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.study.setup import Setup
from ite_core.tables.cells import Label, clean_text, get_canonical_labels, parse_numbers
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.missing_codes import blank_codes

# 7 to 9, 77, 88, 96 to 99, 666, 995 to 999, 99.9 and the like.
_CODE_PATTERN = re.compile(r"[789]|([678])\1+|9+[5-9]|9+\.9*[789]")
_NEGATIVE_CODE_PATTERN = re.compile(r"-[1-9]")
_UNKNOWN_LABELS = frozenset({"unknown", "unk", "nk", "not known", "not recorded", "not available"})
_NONZERO_NAME_PATTERN = re.compile(
    r"weight|height|^wt|^ht|bmi|bp|pressure|systol|diastol|pulse|heart.?rate|^hrt?\d*$|ejec|lvef"
    r"|ha?emoglobin|hba1c|cholest|sodium|temperature|glucose|creatinine",
    re.IGNORECASE,
)
_TAIL_SIZE = 10
_MAX_MISSING_PROPORTION = 0.2
# Thresholds on the log odds against a tail's extending so far. They are judgements:
# benchmarks/refusals.py lists what they detect in real studies.
_MIN_LOG_ODDS = 12
_MIN_LOG_ODDS_BELOW_ZERO = 3


def blank_declared_codes(table: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """Return `table` with each code in `setup.missing` blanked. Absent columns are ignored."""
    return blank_codes(table, setup.missing)


def find_suspected_codes(column: pd.Series) -> tuple[Label, ...]:
    """Return the conventional codes that are isolated at either end. A pulse of 99 is not."""
    values = parse_numbers(column)[0].dropna().to_numpy()
    distinct, counts = np.unique(values, return_counts=True)
    # Codes at one end inflate the standard deviation and mask those at the other, so drop them.
    low_count, high_count = _count_leading_codes(distinct), _count_leading_codes(distinct[::-1])
    inner = slice(low_count if distinct[:low_count].max(initial=-9) <= -9 else 0, None)
    high_count = _count_isolated_codes(distinct[inner], counts[inner], high_count)
    below_high_codes = slice(len(distinct) - high_count)
    low_count = _count_isolated_codes(
        -distinct[below_high_codes][::-1], counts[below_high_codes][::-1], low_count
    )
    codes = [*distinct[:low_count], *distinct[len(distinct) - high_count :]]
    if _NONZERO_NAME_PATTERN.search(str(column.name)) and is_zero_isolated(
        values[~np.isin(values, codes)]
    ):
        codes.append(0.0)
    return tuple(int(code) if code % 1 == 0 else float(code) for code in sorted(codes))


def _count_leading_codes(distinct: Floats) -> int:
    """Return the number of leading values in `distinct` that are conventional codes."""
    for index, value in enumerate(distinct):
        if not is_conventional_code(value):
            return index
    return len(distinct)


def is_conventional_code(value: float) -> bool:
    """Return whether `value` is written as missing-value codes are, such as 999 or -9."""
    text = clean_text(value)
    return bool(_CODE_PATTERN.fullmatch(text.lstrip("-")) or _NEGATIVE_CODE_PATTERN.fullmatch(text))


def _count_isolated_codes(distinct: Floats, counts: Integers, max_count: int) -> int:
    """Return how many of the last `max_count` values are jointly isolated from the rest.

    The gap must be three times the median spacing and half a standard deviation. It must also be
    improbable for the tail: k patients a gap g beyond a tail of mean excess s have odds of about
    exp(-k g / s). If all other values have the opposite sign, the change of sign is evidence too.
    """
    for count in range(min(max_count, len(distinct) - 2), 0, -1):
        remaining, frequencies = distinct[:-count], counts[:-count]
        gap, spacing = distinct[-count] - remaining[-1], np.median(np.diff(remaining[-_TAIL_SIZE:]))
        tail = np.repeat(
            remaining[-_TAIL_SIZE:], np.minimum(frequencies[-_TAIL_SIZE:], _TAIL_SIZE)
        )[-_TAIL_SIZE:]
        log_odds = gap * counts[-count:].sum() / max(tail.mean() - tail[0], spacing / 2)
        standard_deviation = np.sqrt(np.cov(remaining, fweights=frequencies, ddof=0))
        if remaining[-1] <= 0 < distinct[-count]:
            # A scale that really went below zero would not stop at -1 with so many patients.
            is_minus_one_code = (
                distinct[-1] == 1
                and _TAIL_SIZE <= counts[-1] < counts.sum() * _MAX_MISSING_PROPORTION
            )
            is_isolated = is_minus_one_code or (
                gap >= 3 * spacing and log_odds > _MIN_LOG_ODDS_BELOW_ZERO
            )
        else:
            is_isolated = (
                gap >= 3 * spacing and gap > standard_deviation / 2 and log_odds > _MIN_LOG_ODDS
            )
        if is_isolated:
            return count
    return 0


def is_zero_isolated(values: Floats) -> bool:
    """Return whether 0 is isolated, as a weight of 0 is, unlike a count or a skewed cost of 0."""
    positive = values[values > 0]
    distinct = np.unique(positive)
    if np.nanmin(values, initial=1) != 0 or len(distinct) <= _TAIL_SIZE:
        return False
    return bool(
        distinct[0] > 3 * np.median(np.diff(distinct)) and positive.mean() > 2 * positive.std()
    )


def refuse_suspected_codes(table: pd.DataFrame, setup: Setup) -> None:
    """Raise InputError for a suspected code in the arm, an outcome or the cost.

    A wrong guess in either direction could reverse the result.
    """
    names = [setup.treatment, setup.cost]
    names += [
        name for outcome in setup.outcomes.values() for name in (outcome.column, outcome.time)
    ]
    for name in filter(None, names):
        if not setup.is_vouched(name) and (
            cells := find_suspected_labels(*find_columns(table, [name]))
        ):
            raise InputError(
                f"{name!r} has what could be a code for unknown: {format_values(cells)}. "
                + format_remedy(name, cells)
            )


def find_suspected_labels(column: pd.Series) -> tuple[Label, ...]:
    """Return the suspected codes of a numeric column, or the labels that mean "unknown"."""
    if parse_numbers(column)[1].any():
        return tuple(
            label for name, label in get_canonical_labels(column).items() if name in _UNKNOWN_LABELS
        )
    return find_suspected_codes(column)


def format_remedy(column: str, cells: Sequence[Label]) -> str:
    flag = f"{column}={','.join(map(str, cells))}"
    return (
        f"If it means unknown, give missing={{{column!r}: {list(cells)!r}}} (--missing {flag!r}). "
        f"If it is a real value, give vouched=[{column!r}] (--vouched {column!r})."
    )
