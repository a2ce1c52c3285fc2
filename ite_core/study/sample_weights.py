"""Parsing and validation of the `sample_weight` column."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_count
from ite_core.errors import InputError
from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label, parse_numbers
from ite_core.tables.headers import find_optional_column


def read_sample_weights(table: pd.DataFrame, setup: Setup) -> Floats:
    """Return each row's sampling weight, divided by the maximum so that the scale has no effect.

    Every weight is 1 if `setup` has no `sample_weight`, or if a new cohort lacks that column.

    Raises
    ------
    InputError
        If a weight is blank, negative or not a finite number, if every weight is 0, or if the
        column is also a covariate.
    """
    column = find_optional_column(table, setup.sample_weight)
    if column is None or not len(column):
        return np.ones(len(table))
    name = setup.sample_weight
    if normalise_label(name) in map(normalise_label, setup.covariates):
        raise InputError(
            f"{name!r} is both the sample_weight and a covariate. A sampling weight can depend on "
            "the outcome, and a new patient has none: remove it from the covariates."
        )
    weights = parse_numbers(column)[0].to_numpy(float)
    causes = {"blank or not a finite number": ~np.isfinite(weights), "negative": weights < 0}
    for cause, is_invalid in causes.items():
        if is_invalid.any():
            raise InputError(
                f"The sample_weight column {name!r} is {cause} in "
                f"{format_count(int(is_invalid.sum()), 'row')}. Give each row the number of people "
                "that it represents, or 0 to leave it out."
            )
    if not weights.any():
        raise InputError(
            f"The sample_weight column {name!r} is 0 in every row. Give each row the number of "
            "people that it represents."
        )
    return weights / weights.max()


def drop_zero_weights(table: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """Return the rows of `table` whose sampling weight is positive."""
    return table[read_sample_weights(table, setup) > 0] if setup.sample_weight else table
