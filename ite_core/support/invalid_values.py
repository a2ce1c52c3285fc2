"""Detect covariate values that are invalid even though they lie near the study's range.

The constants are judgements. benchmarks/refusals.py counts the real patients whom they refuse.
"""

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.study.schema import Covariate
from ite_core.tables.kinds import tokenise_name

_MAX_SCALE_VALUE = 20  # an integer column with a higher maximum may be a rounded measurement
_LOWER_BOUND_RATIO = 1.5  # as a ratio to the lowest value
_NEAR_ZERO_FRACTION = 1 / 30  # of the mean: a column that comes this close may well reach zero
_MIN_UNIT_RATIO = 1.8  # just under the 2.2 of pounds and kilograms
_MIN_ADULT_AGE, _MIN_ADULT_MEAN_AGE = 16, 25  # years

_MIN_UNIT_CHECK_ROWS = 20
_LARGE_UNIT_RATIO = 6  # case mix cannot scale a cohort's mean by this ratio and preserve its shape
_MAX_VARIATION_RATIO = 1.5  # as a ratio of coefficients of variation
_BODY_SIZE_TOKENS = frozenset(
    {"weight", "wt", "wtkg", "height", "ht", "kg", "lb", "lbs", "cm", "inches"}
)


def flag_impossible_values(covariate: Covariate, values: Floats) -> Flags:
    """Flag negative amounts, fractional counts, children among adults and values in a larger unit.

    A z-score threshold misses these, since zero is often few standard deviations below the mean.
    """
    low, high, centre = covariate.low, covariate.high, covariate.centre
    lower_bound = 0.0 if low >= 0 else -np.inf
    if low > max(centre, 0) * _NEAR_ZERO_FRACTION and not _is_scale(covariate):
        lower_bound = low / _LOWER_BOUND_RATIO
        if _is_body_size(covariate):
            lower_bound = max(lower_bound, min(low, centre / _MIN_UNIT_RATIO))
    if "age" in _tokenise_covariate(covariate) and centre > _MIN_ADULT_MEAN_AGE:
        lower_bound = max(lower_bound, min(low, _MIN_ADULT_AGE))
    upper_bound = 100 if covariate.unit == "%" and high <= 100 else np.inf
    is_fractional = _is_scale(covariate) & (np.abs(values - values.round()) > 1e-6)
    return (values < lower_bound) | (values > upper_bound) | is_fractional


def has_unit_mismatch(covariate: Covariate, values: Floats) -> bool:
    """Return whether the whole column `values` is a rescaled or recoded version of `covariate`.

    A change of unit scales the mean and standard deviation equally. Selecting sicker or older
    patients does not, and leaves most values within the study's range.
    """
    known_values = values[~np.isnan(values)].clip(-1e100, 1e100)
    if len(known_values) < _MIN_UNIT_CHECK_ROWS:
        return False
    outside_proportion = ((known_values < covariate.low) | (known_values > covariate.high)).mean()
    if covariate.is_integer and covariate.high - covariate.low == 1:
        # With 1/2 coding for 0/1, the value 1 is in range but has the opposite meaning.
        return bool(outside_proportion > 0.05 and len(np.unique(known_values)) == 2)
    if covariate.low < 0 or known_values.mean() <= 0 or known_values.std() == 0:
        return False
    log_mean_ratio = np.log(known_values.mean() / covariate.centre)
    if abs(np.log(known_values.std() / covariate.scale) - log_mean_ratio) > np.log(
        _MAX_VARIATION_RATIO
    ):
        return False
    if abs(log_mean_ratio) > np.log(_LARGE_UNIT_RATIO):
        return bool(outside_proportion > 0.05)
    is_corroborated = outside_proportion > 0.5 or _is_body_size(covariate)
    return bool(abs(log_mean_ratio) > np.log(_MIN_UNIT_RATIO) and is_corroborated)


def format_expected_values(covariate: Covariate) -> str:
    prefix = "a whole number from " if _is_scale(covariate) else ""
    return f"{prefix}{covariate.range_text}"


def _is_scale(covariate: Covariate) -> bool:
    return covariate.is_integer and covariate.high <= _MAX_SCALE_VALUE and abs(covariate.low) <= 3


def _is_body_size(covariate: Covariate) -> bool:
    """Return whether `covariate` is a weight or height, whose ranges overlap across units."""
    return not _tokenise_covariate(covariate).isdisjoint(_BODY_SIZE_TOKENS)


def _tokenise_covariate(covariate: Covariate) -> set[str]:
    return tokenise_name(f"{covariate.name} {covariate.label} {covariate.unit}")
