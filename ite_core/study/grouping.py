"""Partitions of a cohort's patients by any column of its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.text import count_decimal_places, format_values
from ite_core.errors import InputError
from ite_core.study.blueprint import Cohort
from ite_core.study.schema import Covariate
from ite_core.tables.cells import (
    encode_labels,
    get_canonical_labels,
    normalise_label,
    parse_numbers,
)

MAX_GROUPS = 500
_MAX_DISCRETE_VALUES = 6  # a numeric column with more distinct values is cut at its tertiles


@dataclass(frozen=True)
class Grouping:
    """A partition of patients. `group_index` holds each patient's index in `names`."""

    column: str
    names: list[str]  # the last group is for missing values
    group_index: Integers


def list_grouping_columns(cohort: Cohort) -> list[str]:
    """Return the covariates, then all other columns except the arm, results and identifier."""
    excluded = _get_result_keys(cohort) | {
        normalise_label(name) for name in (cohort.setup.id or "", *cohort.schema.names)
    }
    return cohort.schema.names + [
        str(name) for name in cohort.table if normalise_label(name) not in excluded
    ]


def _get_result_keys(cohort: Cohort) -> set[str]:
    return set(map(normalise_label, cohort.setup.result_columns))


def group_by(cohort: Cohort, column: str, cuts: Sequence[float] | None = None) -> Grouping:
    """Return the subgroups of `column`. A number is cut at `cuts`, by default its tertiles."""
    setup = cohort.setup
    if normalise_label(column) in _get_result_keys(cohort):
        raise InputError(
            f"{column!r} is the arm or a result. Group by what was known before treatment."
        )
    cells = cohort.get_column(column)
    column = str(cells.name)
    numbers, is_unreadable = (part.to_numpy() for part in parse_numbers(cells))
    is_categorical = is_unreadable.any() or normalise_label(column) == normalise_label(
        setup.cluster or ""
    )
    for covariate, codes in zip(cohort.schema.covariates, cohort.codes.T, strict=True):
        if normalise_label(covariate.name) == normalise_label(column):
            if covariate.levels and cuts is None:
                return _build_grouping(column, list(covariate.levels), codes)
            if not covariate.levels:
                numbers, is_categorical = codes, False
    if cuts is None and (
        is_categorical or len(np.unique(numbers[~np.isnan(numbers)])) <= _MAX_DISCRETE_VALUES
    ):
        return group_by_label(cohort, column)
    if is_categorical and is_unreadable.any():
        raise InputError(f"{column!r} holds labels, so it cannot be cut. Leave out the cuts.")
    return _group_by_cut_points(
        column,
        numbers,
        _compute_tertiles(numbers) if cuts is None else _validate_cuts(column, cuts),
    )


def group_by_quartile(covariate: Covariate, codes: Floats) -> Grouping:
    """Return the quartile groups of a numeric covariate, or the levels of a categorical one."""
    if covariate.levels or covariate.is_indicator:
        return _build_grouping(covariate.name, list(covariate.levels or ("0", "1")), codes)
    cut_points = compute_rounded_quantiles(covariate, codes, np.array([0.25, 0.5, 0.75]))
    return _group_by_cut_points(covariate.name, codes, np.array(cut_points), covariate.unit)


def group_by_label(cohort: Cohort, column: str) -> Grouping:
    """Return one group per distinct value of `column`, such as a site."""
    cells = cohort.get_column(column)
    labels = list(get_canonical_labels(cells).values())
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"{column!r} has {len(labels):,} different values ({format_values(labels, 3)}), and "
            f"the limit is {MAX_GROUPS} groups. Choose another column, or group its values."
        )
    return _build_grouping(
        str(cells.name), [str(label) for label in labels], encode_labels(cells, labels)[0]
    )


def compute_rounded_quantiles(
    covariate: Covariate, codes: Floats, probabilities: Floats
) -> list[float]:
    """Return quantiles of `codes`, rounded for readability and to disclose no exact value."""
    observed = codes[~np.isnan(codes)]
    if not len(observed):
        return [covariate.centre]
    spread = np.ptp(np.quantile(observed, [0.1, 0.9])) or covariate.scale
    cut_points = np.quantile(observed, probabilities, method="higher").round(
        -int(np.log10(spread / 10) // 1)
    )
    # A cut at the minimum leaves an empty group, so a rare indicator is cut at its upper value.
    return np.unique(cut_points[cut_points > observed.min()]).tolist() or [covariate.high]


def format_cut_point(cut_point: float, unit: str) -> str:
    """Format `cut_point` unrounded, so that the text splits patients as the number does."""
    return f"{cut_point:,.12g} {unit}".strip()


def _group_by_cut_points(
    column: str, numbers: Floats, cut_points: Floats, unit: str = ""
) -> Grouping:
    cut_labels = [format_cut_point(cut_point, unit) for cut_point in cut_points]
    interval_labels = [f"{low} to below {high}" for low, high in pairwise(cut_labels)]
    indices = np.where(np.isnan(numbers), np.nan, np.digitize(numbers, cut_points))
    return _build_grouping(
        column, [f"Below {cut_labels[0]}", *interval_labels, f"{cut_labels[-1]} or more"], indices
    )


def _build_grouping(column: str, names: list[str], indices: Floats) -> Grouping:
    return Grouping(column, [*names, "Unknown"], np.nan_to_num(indices, nan=len(names)).astype(int))


def _compute_tertiles(numbers: Floats) -> Floats:
    """Return the tertiles, rounded for readability and to disclose no exact value."""
    low, *cut_points, high = np.nanquantile(numbers, [0.1, 1 / 3, 2 / 3, 0.9])
    return np.unique(
        np.round(cut_points, count_decimal_places(float(high - low or np.nanstd(numbers)), 2))
    )


def _validate_cuts(column: str, cuts: Sequence[float]) -> Floats:
    cuts = np.ravel(cuts).tolist()
    if not cuts or not all(isinstance(cut, int | float) and np.isfinite(cut) for cut in cuts):
        raise InputError(f"Cut {column!r} at one or more numbers, not {cuts!r}.")
    return np.unique(np.array(cuts, dtype=float))
