"""Selection of a surrogate's terms by weighted least squares."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.numerics.stepwise import StepwiseRegression

_MIN_GAIN = 6.0  # as a multiple of the expected gain of a pure-noise column
_ERROR_TOLERANCE = 1e-8  # a residual below this fraction of the variance is rounding error
_COLLINEARITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class LinearFit:
    selected: Integers  # column indices, in order of selection
    slopes: Floats
    intercept: float


def select_forward(
    columns: Floats, values: Floats, weights: Floats, ridge_penalties: Floats, max_terms: int
) -> list[LinearFit]:
    """Return a linear fit for each column of `values`, all on the same selected `columns`.

    Each step adds the column with the largest relative reduction in any fit's squared error,
    until no reduction exceeds the noise threshold or `max_terms` is reached.
    """
    weights = weights / weights.sum()
    column_count = columns.shape[1]
    stacked = np.hstack([columns, values], dtype=float)
    means = weights @ stacked
    stacked -= means
    stacked *= np.sqrt(weights)[:, None]
    gram = stacked.T @ stacked
    gram[np.diag_indices(column_count)] += ridge_penalties
    regression = StepwiseRegression(gram, column_count, _COLLINEARITY_TOLERANCE)
    min_rss = _ERROR_TOLERANCE * regression.residual_sums_of_squares + 1e-300
    min_gain = _MIN_GAIN * float(weights @ weights)
    selected = np.array(regression.add_columns(min_gain, max_terms, min_rss), dtype=int)
    slopes = regression.get_coefficients(selected)
    intercepts = means[column_count:] - means[selected] @ slopes
    return [LinearFit(selected, *pair) for pair in zip(slopes.T, intercepts, strict=True)]
