"""The encoding of covariates, in three representations.

A *table* is the user's DataFrame. *Codes* have one float column per covariate: a number, a level
index, or NaN. *Features* are the estimators' input: centred, scaled, one-hot encoded and imputed.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.errors import InputError
from ite_core.numerics.outliers import find_beyond_range
from ite_core.storage.records import record
from ite_core.study.values.stated_ranges import may_contain_ranges, parse_ranges
from ite_core.tables.cells import NEGATIVE_TOKENS, Label, encode_labels, parse_numbers
from ite_core.tables.frames import to_dataframe
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.missing_codes import mask_codes

_NUMERIC_SOURCE, _MISSINGNESS_SOURCE = (
    -1,
    -2,
)  # feature sources; a source of 0 or more is a level index
_CHUNK_CELL_COUNT = 100_000  # a chunk fits in the CPU cache

type Patients = pd.DataFrame | pd.Series | dict[str, Any]


def to_patient_table(patients: Patients) -> pd.DataFrame:
    """Return `patients` as a DataFrame. A Series or a dict becomes a single row."""
    if isinstance(patients, str | os.PathLike | list):
        raise InputError(
            "Give patients as a DataFrame, or one as a row of it or a dict by covariate. "
            "Open a file with read_table(path) first."
        )
    if not isinstance(patients, pd.Series | dict):
        return to_dataframe(patients)
    table = pd.DataFrame([patients])
    table.attrs = getattr(patients, "attrs", {})  # a row keeps its file's value labels
    return table


@record("covariate")
class Covariate:
    """The encoding of one covariate: `levels` and `proportions` if categorical, else a scale.

    A covariate with one level has a constant zero feature: its other values were too rare to fit.
    """

    name: str
    label: str
    unit: str
    missing_count: int  # a count under ten is stored as 0
    levels: tuple[str, ...] = ()
    proportions: tuple[float, ...] = ()
    low: float = 0.0  # see `estimate_range`
    high: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    is_integer: bool = False
    is_checkbox: bool = False  # a checkbox: its levels are "No" and the checked label
    has_missing_indicator: bool = False  # whether it has a missingness indicator feature
    missing_codes: tuple[Label, ...] = ()  # missing-value codes
    has_pooled_level: bool = False  # whether the last level pools every unlisted label
    has_rare_labels: bool = False  # whether the study had labels too rare to pool
    has_outliers: bool = False  # whether the study had outliers

    @property
    def is_indicator(self) -> bool:
        """Whether the covariate is a numeric 0/1 indicator."""
        return not self.levels and self.is_integer and (self.low, self.high) == (0, 1)

    def encode(self, column: pd.Series) -> tuple[Floats, Flags]:
        """Return the codes of `column`, and a mask of unseen levels or non-numeric cells."""
        column = mask_codes(column, self.missing_codes)
        if not self.levels:
            numbers, is_unreadable = parse_numbers(column)
            return numbers.to_numpy(), is_unreadable.to_numpy()
        if self.is_checkbox:
            return encode_checkbox(column, self.levels[1:])
        indices, is_unseen = encode_labels(column, self.levels)
        if self.has_pooled_level:
            return np.where(is_unseen, len(self.levels) - 1, indices), np.zeros_like(is_unseen)
        return indices, is_unseen

    def encode_for_scoring(self, column: pd.Series) -> tuple[Floats, Flags, Flags]:
        """Return the result of `encode` for patients to score, and a mask of range cells."""
        codes, is_unreadable = self.encode(column)
        if self.levels or not may_contain_ranges(column):
            return codes, is_unreadable, np.zeros_like(is_unreadable)
        is_range, values = parse_ranges(
            mask_codes(column, self.missing_codes), self.centre, self.scale
        )
        return np.where(is_range, values, codes), is_unreadable & ~is_range, is_range

    def decode(self, codes: Floats) -> Floats | ExtensionArray:
        """Return the table cells for `codes`: the inverse of `encode`."""
        if not self.levels:
            return codes
        indices = np.nan_to_num(codes, nan=-1).astype(int)
        return pd.array(np.array([*self.levels, None])[indices], dtype="str")

    def find_outliers(self, codes: Floats) -> Flags:
        """Return a mask of outliers. A fit treats them as missing, or they would set the scale."""
        return self.has_outliers & find_beyond_range(codes, self.low, self.high, 1)

    def list_feature_specs(self) -> list[tuple[int, float, float, float]]:
        """Return (source, centre, scale, imputed value) for each feature of the covariate.

        The imputed value is the study's mean, which is zero. Patients with a rare label would be
        isolated there, as a mixture of levels that they do not have, so they get the modal level.
        """
        imputes_mode = self.has_rare_labels and not self.has_missing_indicator
        level_specs = [
            (
                level,
                proportion,
                1.0,
                imputes_mode * (float(level == np.argmax(self.proportions)) - proportion),
            )
            for level, proportion in enumerate(self.proportions)
        ]
        numeric_spec = (_NUMERIC_SOURCE, self.centre, self.scale, 0.0)
        specs = level_specs[1:] if len(level_specs) == 2 else level_specs or [numeric_spec]
        if self.has_missing_indicator:
            specs.append((_MISSINGNESS_SOURCE, 0.0, 1.0, 1.0))
        return specs

    @property
    def range_text(self) -> str:
        return f"{self.format_value(self.low)} to {self.format_value(self.high)}"

    def format_value(self, code: float) -> str:
        """Return `code` as display text: a level, or a number with its unit."""
        if np.isnan(code):
            return "unknown"
        if self.levels:
            return self.levels[int(code)]
        number = f"{code:,.0f}" if abs(code) >= 1000 else f"{code:.4g}"
        return f"{number} {self.unit}".strip()


@dataclass(frozen=True)
class EncodedCovariates:
    """Arrays of shape (n_patients, n_covariates). The code of an unreadable cell is NaN."""

    codes: Floats
    is_unreadable: Flags
    is_range: Flags  # given as a range, such as "<130"


@record("schema")
class Schema:
    """The encodings of a study's covariates, in column order."""

    covariates: tuple[Covariate, ...]

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.covariates]

    @cached_property
    def feature_to_covariate(self) -> Integers:
        """The covariate index of each feature."""
        widths = [len(covariate.list_feature_specs()) for covariate in self.covariates]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, table: pd.DataFrame) -> EncodedCovariates:
        """Encode a cohort. Columns are matched by name, and other columns are ignored."""
        encoded = map(
            Covariate.encode, self.covariates, find_columns(table, self.names), strict=False
        )
        codes, unreadable = map(np.column_stack, zip(*encoded, strict=True))
        for covariate, column in zip(self.covariates, codes.T, strict=True):
            column[covariate.find_outliers(column)] = np.nan
        return EncodedCovariates(codes, unreadable, np.zeros_like(unreadable))

    def encode_for_scoring(self, table: pd.DataFrame) -> EncodedCovariates:
        """Encode patients to score: ranges are parsed, and outliers are kept for refusal."""
        encoded = map(
            Covariate.encode_for_scoring,
            self.covariates,
            find_columns(table, self.names),
            strict=False,
        )
        # Column-major layout, because the checks process one covariate at a time.
        return EncodedCovariates(*(np.array(columns).T for columns in zip(*encoded, strict=True)))

    def build_features(self, codes: Floats) -> Floats:
        """Return the feature matrix for `codes`, of shape (n_patients, n_features)."""
        sources, centres, scales, imputed = self._feature_specs
        features = np.empty((len(codes), len(sources)), dtype=np.float32)
        chunk_size = _CHUNK_CELL_COUNT // len(sources) + 1
        for start in range(0, len(codes), chunk_size):
            cells = codes[start : start + chunk_size].take(self.feature_to_covariate, axis=1)
            raw = np.where(
                sources == _NUMERIC_SOURCE,
                cells,
                (cells == sources) & (sources != _MISSINGNESS_SOURCE),
            )
            # Clipping keeps an outlier, which is flagged elsewhere, from overflowing float32.
            clipped = ((raw - centres) / scales).clip(-1e3, 1e3)
            features[start : start + chunk_size] = np.where(np.isnan(cells), imputed, clipped)
        return features

    @cached_property
    def _feature_specs(self) -> Floats:
        return np.array(
            [spec for covariate in self.covariates for spec in covariate.list_feature_specs()]
        ).T.copy()

    def decode(self, codes: Floats) -> pd.DataFrame:
        """Return the table for `codes`: the inverse of `encode`."""
        pairs = zip(self.covariates, codes.T, strict=True)
        return pd.DataFrame(
            {covariate.name: covariate.decode(column) for covariate, column in pairs}
        )


def encode_checkbox(column: pd.Series, checked_labels: Sequence[str]) -> tuple[Floats, Flags]:
    """Return 1 for each cell in `checked_labels`, 0 for a blank or "no", and a mask of others."""
    indices, is_unseen = encode_labels(column, [*checked_labels, *NEGATIVE_TOKENS])
    return np.where(is_unseen, np.nan, indices < len(checked_labels)), is_unseen
