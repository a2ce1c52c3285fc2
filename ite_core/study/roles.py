"""Parsing of the arm, identifier and cluster columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Integers
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.study.setup import Setup
from ite_core.tables.cells import (
    Label,
    encode_labels,
    get_canonical_labels,
    is_blank,
    normalise_label,
    to_text,
)
from ite_core.tables.headers import find_columns, find_optional_column
from ite_core.tables.kinds import looks_like_identifier

MAX_ARMS = 8
_MAX_ROWS_PER_ID = 50


def has_arm(table: pd.DataFrame, setup: Setup) -> Flags:
    return ~is_blank(*find_columns(table, [setup.treatment])).to_numpy()


def infer_arms(column: pd.Series, comparator: Label) -> tuple[Label, ...]:
    """Return the arm labels in `column`, with `comparator` first."""
    labels = list(get_canonical_labels(column).values())
    if len(labels) > MAX_ARMS:
        raise InputError(
            f"{column.name!r} has {len(labels):,} different values ({format_values(labels, 9)}), "
            f"like a dose. Up to {MAX_ARMS} distinct arms can be compared: group the values into "
            "arms."
        )
    comparator_index = _find_label_index(comparator, labels)
    if comparator_index is None:
        raise InputError(
            f"No patient has the comparator {comparator!r} in {column.name!r}, which holds "
            f"{_format_label_counts(column, labels) or 'nothing'}. Choose one of those."
        )
    if len(labels) < 2:
        raise InputError(
            f"All {len(column):,} patients are in the arm {comparator!r} and 0 in any other, so "
            "there is nothing to compare."
        )
    labels.insert(0, labels.pop(comparator_index))
    return tuple(labels)


def encode_arms(column: pd.Series, arms: Sequence[Label]) -> Integers:
    indices, is_unseen = encode_labels(column, arms)
    if is_unseen.any():
        raise InputError(
            f"{column.name!r} has {format_values(column[is_unseen].unique(), 4)}, but the study's "
            f"arms are {format_values(arms)}. Relabel or remove those rows."
        )
    return indices.astype(np.int64)


def _find_label_index(label: Label, labels: list[Label]) -> int | None:
    index = encode_labels(pd.Series([label]), labels)[0][0]
    return None if np.isnan(index) else int(index)


def _format_label_counts(column: pd.Series, labels: list[Label]) -> str:
    indices, _ = encode_labels(column, labels)
    return ", ".join(
        f"{label!r} ({(indices == index).sum():,})" for index, label in enumerate(labels)
    )


def parse_allocation(
    allocation: Mapping[Any, float] | float | None, arms: Sequence[Label]
) -> dict[str, float] | None:
    """Return each arm's probability. A scalar `allocation` is that of the non-comparator arm."""
    if allocation is None:
        return None
    if not isinstance(allocation, Mapping):
        allocation = {arms[0]: 1 - allocation, arms[1]: allocation}
    probabilities = {
        normalise_label(arm): float(probability) for arm, probability in allocation.items()
    }
    total = sum(probabilities.values())
    if (
        set(probabilities) != set(map(normalise_label, arms))
        or min(probabilities.values()) <= 0
        or not abs(total - 1) < 0.02
    ):
        raise InputError(
            f"allocation must give each of {format_values(arms)} a probability above 0, adding up "
            "to 1."
        )
    return {str(arm): probabilities[normalise_label(arm)] / total for arm in arms}


def is_identifier(name: object, column: pd.Series) -> bool:
    """Return whether `name` denotes an identifier and few rows share each value.

    The second condition excludes a column such as "ID14", which is death by day 14.
    """
    return looks_like_identifier(name) and column.nunique() * _MAX_ROWS_PER_ID > max(
        column.count(), 2 * _MAX_ROWS_PER_ID
    )


def read_ids(table: pd.DataFrame, name: str | None) -> pd.Index:
    if (column := find_optional_column(table, name)) is None:
        return table.index
    if not pd.api.types.is_numeric_dtype(column.infer_objects()):
        column = to_text(column)
    repeated = column[column.duplicated() & column.notna()]
    if len(repeated):
        raise InputError(
            f"{column.name!r} repeats in {len(repeated):,} rows "
            f"({format_values(repeated.unique(), 3)}). Repeated rows would count one patient as "
            "several: keep one row for each patient, or merge start-stop rows with the Intervals "
            "step."
        )
    return pd.Index(column)


def encode_clusters(table: pd.DataFrame, name: str | None) -> Integers:
    if (column := find_optional_column(table, name)) is None:
        return np.arange(len(table))
    distinct = list(get_canonical_labels(column).values())
    clusters, _ = pd.factorize(encode_labels(column, distinct)[0])
    if (clusters < 0).any():
        raise InputError(
            f"The cluster column {column.name!r} is blank in {(clusters < 0).sum():,} rows. "
            "Give every patient a cluster, their own if they belong to none."
        )
    return clusters
