"""Refuse outlying outcomes or costs that would determine the result on their own.

Nothing is trimmed or down-weighted, since a real tail belongs in the mean. The user corrects the
outliers or lists the column in `vouched`.
"""

import numpy as np

from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.numerics.outliers import find_outliers
from ite_core.study.blueprint import Cohort


def refuse_outliers(cohort: Cohort) -> None:
    """Raise InputError if a continuous target that is not in `vouched` has outliers."""
    for target in cohort.targets:
        name, values = target.measure.column, cohort.values[:, target.index]
        if not target.has_numeric_column or cohort.setup.is_vouched(name):
            continue
        is_observed = ~np.isnan(values)
        values = values[is_observed]
        if (is_outlier := find_outliers(values, cohort.arm[is_observed], target.is_cost)).any():
            outlier_text = format_values(
                [f"{value:g}" for value in np.unique(values[is_outlier])], 5
            )
            raise InputError(
                f"{name!r} has {outlier_text} in {format_count(is_outlier.sum(), 'row')}, where "
                f"all others lie from {values[~is_outlier].min():g} to "
                f"{values[~is_outlier].max():g}. So few patients would decide the result. Correct "
                f"or blank those cells, or if they are true give vouched=[{name!r}] (--vouched "
                f"{name!r})."
            )
