"""Selection of the step labels that may be stored in a model file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Integers
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.tables.cells import MISSING_TOKENS, NUMERIC_MISSING_TOKENS, Label, normalise_label

# Replaces identifiers, and rare labels that no prediction depends on.
NOT_STORED = "(not stored)"
# In a model of format version 2, replaces every rare label, including those of a needed rule.
WITHHELD = "(withheld)"

_MISSING_CODE_PATTERN = re.compile(r"-\d|-?(?:77+|88+|9+[6-9])")
_MAX_SCALE_LEVELS = 12
# Distinct values per row in a column of identifiers. Integer amounts seldom repeat either, so
# their threshold is stricter.
_MIN_DISTINCT_TEXT, _MIN_DISTINCT_INTEGERS = 0.9, 0.99


@dataclass(frozen=True)
class ShareableLabelFilter:
    """A predicate for the labels of `columns` that a model file may store.

    With `keeps_rare`, it accepts every label. Otherwise it accepts a label that `FEWEST_PATIENTS`
    patients have, or that any such column might have, such as a short scale's 5.
    """

    columns: Sequence[pd.Series]
    patient_indices: Integers  # the patient index of each row
    keeps_rare: bool = False

    @cached_property
    def patient_counts(self) -> pd.Series:
        """The number of patients with each label, by its key."""
        cells = pd.concat([column.astype(object) for column in self.columns], ignore_index=True)
        rows, distinct = pd.factorize(cells, use_na_sentinel=False)
        keys = pd.Series([*map(normalise_label, distinct)]).take(rows).to_numpy()
        return pd.Series(np.tile(self.patient_indices, len(self.columns))).groupby(keys).nunique()

    @property
    def common_labels(self) -> list[str]:
        return self.patient_counts.index[self.patient_counts >= MIN_CELL_SIZE].tolist()

    def __call__(self, label: Label) -> bool:
        if self.keeps_rare:
            return True
        name, counts = normalise_label(label), self.patient_counts
        if name in NUMERIC_MISSING_TOKENS or counts.get(name, 0) >= MIN_CELL_SIZE:
            return True
        return len(counts) <= _MAX_SCALE_LEVELS and bool(re.fullmatch(r"-?\d", name))

    def filter_labels(self, labels: Sequence[Label]) -> tuple[Label, ...]:
        """Return the accepted `labels`, followed by `NOT_STORED` if any was removed."""
        return _mark_removal(tuple(filter(self, labels)), labels)

    def filter_codes(self, codes: Sequence[Label]) -> tuple[Label, ...]:
        """As `filter_labels`, but a conventional missing-value code is always accepted."""
        accepted = (
            code
            for code in codes
            if _MISSING_CODE_PATTERN.fullmatch(normalise_label(code)) or self(code)
        )
        return _mark_removal(tuple(accepted), codes)


def holds_identifiers(column: pd.Series) -> bool:
    """Return whether nearly every row has a unique label or integer."""
    distinct = pd.Series(
        [cell for cell in column.dropna().unique() if normalise_label(cell) not in MISSING_TOKENS]
    )
    value_count = int(column.isin(distinct).sum())
    if len(distinct) <= _MAX_SCALE_LEVELS or value_count < len(column) / 2:
        return False
    if not pd.api.types.is_numeric_dtype(column):
        return len(distinct) >= _MIN_DISTINCT_TEXT * value_count
    return bool((distinct % 1 == 0).all()) and len(distinct) >= _MIN_DISTINCT_INTEGERS * value_count


def _mark_removal(accepted: tuple[Label, ...], labels: Sequence[Label]) -> tuple[Label, ...]:
    return accepted + (NOT_STORED,) * (len(accepted) < len(labels))
