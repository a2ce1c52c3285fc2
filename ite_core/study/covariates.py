"""Fitting a covariate's encoding: first literally, then from aggregates that are safe to share."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.numerics.outliers import find_outliers
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.ranges import estimate_range
from ite_core.study.schema import Covariate, encode_checkbox
from ite_core.study.setup import About, Setup
from ite_core.study.values.code_detection import find_suspected_codes
from ite_core.tables.cells import (
    NEGATIVE_TOKENS,
    clean_text,
    encode_labels,
    get_canonical_labels,
    is_blank,
    parse_numbers,
)
from ite_core.tables.kinds import MAX_CATEGORIES, infer_kind
from ite_core.tables.preparing.missing_codes import mask_codes

POOLED_LABEL = "Other (rare labels)"


def fit_covariate(name: str, column: pd.Series, setup: Setup) -> Covariate | None:
    """Return the encoding of `column`, or None if it is uninformative.

    The codes in `setup.missing` must already be blanked in `column`.
    """
    kind, missing_codes = (
        infer_covariate_kind(name, column, setup.types.get(name)),
        setup.get_missing_codes(name),
    )
    has_outliers = False
    if kind == "number" and not setup.is_vouched(name):
        missing_codes += find_suspected_codes(column)
        column = mask_codes(column, missing_codes)
        is_outlier = _mark_outliers(parse_numbers(column)[0].to_numpy())
        column, has_outliers = column.mask(is_outlier), bool(is_outlier.any())
    covariate = describe_covariate(name, column, kind, setup.about) or _describe_missingness_only(
        name, column, setup.about
    )
    covariate = covariate and aggregate_covariate(covariate, column)
    return covariate and replace(
        covariate, missing_codes=missing_codes, has_outliers=has_outliers and not covariate.levels
    )


def _mark_outliers(values: Floats) -> Flags:
    is_observed, is_outlier = ~np.isnan(values), np.zeros(len(values), dtype=bool)
    if is_observed.any():
        is_outlier[is_observed] = find_outliers(
            values[is_observed], np.zeros(is_observed.sum(), dtype=int), is_cost=False
        )
    return is_outlier


def infer_covariate_kind(name: str, column: pd.Series, declared_kind: str | None = None) -> str:
    """Extend `infer_kind`: a checkbox may also hold its own label, as REDCap exports it."""
    if declared_kind or (kind := infer_kind(name, column)) != "category":
        return declared_kind or kind
    labels = get_canonical_labels(column)
    has_single_label = len(labels) == 1 and not labels.keys() & NEGATIVE_TOKENS
    return "flag" if has_single_label and is_blank(column).sum() >= MIN_CELL_SIZE else kind


def _describe_missingness_only(name: str, column: pd.Series, about: About) -> Covariate | None:
    """Return a one-level covariate for a constant column in which only missingness varies."""
    labels = tuple(map(str, get_canonical_labels(column).values()))
    if len(labels) != 1 or is_blank(column).sum() < MIN_CELL_SIZE:
        return None
    return replace(_create_base_covariate(name, about), levels=labels)


def aggregate_covariate(covariate: Covariate, column: pd.Series) -> Covariate | None:
    """Return `covariate` with no label, count, proportion or bound from under ten patients."""
    codes, _ = covariate.encode(column)
    values, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    if counts.sum() < MIN_CELL_SIZE:
        return None
    if covariate.levels:
        covariate = _pool_rare_labels(covariate, counts)
    elif counts.sum() - counts.max() >= MIN_CELL_SIZE:
        low, high = estimate_range(codes)
        covariate = replace(covariate, low=low, high=high)
    elif counts.max() >= MIN_CELL_SIZE:
        modal_levels = (clean_text(values[counts.argmax()]),)
        covariate = Covariate(covariate.name, covariate.label, covariate.unit, 0, modal_levels)
    else:
        return None
    codes, _ = covariate.encode(column)
    missing_count = int(np.isnan(codes).sum())
    has_indicator = missing_count >= MIN_CELL_SIZE
    proportions = _compute_proportions(codes) if covariate.levels else ()
    return replace(
        covariate,
        proportions=proportions,
        missing_count=missing_count * has_indicator,
        has_missing_indicator=has_indicator,
    )


def _pool_rare_labels(covariate: Covariate, counts: Integers) -> Covariate:
    """Pool the rare labels into one level, or treat them as missing if the pool is also rare."""
    is_rare = counts < MIN_CELL_SIZE
    if is_rare.all() or counts[is_rare].sum() >= MIN_CELL_SIZE:
        levels = (*compress(covariate.levels, ~is_rare), POOLED_LABEL)
        return replace(covariate, levels=levels, has_pooled_level=True, is_checkbox=False)
    levels = tuple(compress(covariate.levels, ~is_rare))
    is_checkbox = covariate.is_checkbox and not is_rare[0]
    return replace(
        covariate, levels=levels, is_checkbox=is_checkbox, has_rare_labels=bool(is_rare.any())
    )


def _create_base_covariate(name: str, about: About) -> Covariate:
    return Covariate(name, about.labels.get(name, name), about.units.get(name, ""), missing_count=0)


def describe_covariate(name: str, column: pd.Series, kind: str, about: About) -> Covariate | None:
    """Return the covariate with every label and exact bounds, or None if empty or constant."""
    describers = {
        "flag": _describe_checkbox,
        "category": _describe_category,
        "number": _describe_number,
    }
    return describers[kind](_create_base_covariate(name, about), column)


def _describe_number(base: Covariate, column: pd.Series) -> Covariate | None:
    numbers, _ = parse_numbers(column)
    unit = "days" if pd.api.types.is_timedelta64_dtype(column) else base.unit
    observed = numbers.dropna().to_numpy()
    distinct = np.unique(observed)
    if len(distinct) < 2:
        return None
    return replace(
        base,
        unit=unit,
        missing_count=len(numbers) - len(observed),
        low=float(distinct[0]),
        high=float(distinct[-1]),
        centre=float(observed.mean()),
        # A rare indicator has a tiny standard deviation, so the scale is at least the spacing.
        scale=float(max(observed.std(), np.diff(distinct).min())),
        is_integer=bool(np.all(distinct == distinct.round())),
    )


def _describe_category(base: Covariate, column: pd.Series) -> Covariate | None:
    levels = tuple(str(level) for level in get_canonical_labels(column).values())
    if len(levels) > MAX_CATEGORIES or len(levels) > max(10, len(column) / 2):
        raise InputError(
            f"{base.name!r} has {len(levels):,} different labels ({format_values(levels, 3)}), "
            "like an identifier, a date or free text. Leave it out of the covariates, or group "
            "its values."
        )
    if len(levels) < 2:
        return None
    codes, _ = encode_labels(column, levels)
    return replace(
        base,
        missing_count=int(np.isnan(codes).sum()),
        levels=levels,
        proportions=_compute_proportions(codes),
    )


def _describe_checkbox(base: Covariate, column: pd.Series) -> Covariate | None:
    checked_labels = [
        str(label)
        for name, label in get_canonical_labels(column).items()
        if name not in NEGATIVE_TOKENS
    ]
    if len(checked_labels) > 1:
        raise InputError(
            f"{base.name!r} has {format_values(checked_labels, 4)}, so it is not a tick box. Make "
            "it a category."
        )
    if not checked_labels:
        return None
    codes, _ = encode_checkbox(column, checked_labels)
    if codes.all():
        return None
    return replace(
        base,
        levels=("No", checked_labels[0]),
        proportions=_compute_proportions(codes),
        is_checkbox=True,
    )


def _compute_proportions(codes: Floats) -> tuple[float, ...]:
    observed = codes[~np.isnan(codes)].astype(int)
    return tuple((np.bincount(observed) / len(observed)).tolist())
