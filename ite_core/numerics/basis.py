"""Univariate basis functions: a line, two steps and two hinges."""

import numpy as np

from ite_core._util.arrays import Floats

# Model files store these codes, so their order is fixed.
LINEAR, ABOVE, BELOW, RIGHT_HINGE, LEFT_HINGE = range(5)
STEPS, HINGES = (ABOVE, BELOW), (RIGHT_HINGE, LEFT_HINGE)


def evaluate_basis(values: Floats, shape: int, knot: Floats | float) -> Floats:
    """Evaluate one basis function elementwise.

    Parameters
    ----------
    values : ndarray
        The points x.
    shape : int
        `LINEAR` for x, `ABOVE` for 1{x > knot}, `BELOW` for 1{x <= knot}, `RIGHT_HINGE` for
        max(x - knot, 0) or `LEFT_HINGE` for max(knot - x, 0).
    knot : float or ndarray
        The knot, broadcast against `values`. `LINEAR` ignores it.

    Returns
    -------
    ndarray of the shape of `values`
    """
    if shape == LINEAR:
        return values
    if shape in STEPS:
        return (values > knot if shape == ABOVE else values <= knot).astype(np.float32)
    return np.maximum(values - knot if shape == RIGHT_HINGE else knot - values, 0)
