"""Ridge regression, linear or logistic, with a penalty for each column.

scikit-learn's logistic regression takes one scalar penalty, and a path here reuses one Gram matrix.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.numerics.glm import Glm
from ite_core.numerics.likelihood import GAUSSIAN, Likelihood

INTERCEPT_PENALTY = 1e-2  # small, but keeps the intercept of an arm with no events finite
_MIN_GAIN = 1e-2  # in log-likelihood; a smaller Newton step is far below the sampling error


def solve_ridge_path(
    design: Floats,
    values: Floats,
    weights: Floats,
    likelihood: Likelihood,
    penalties: Iterable[Floats],
) -> Iterator[Floats]:
    """Yield ridge coefficients (Hoerl and Kennard 1970) for each vector p in `penalties`.

    They minimise sum_i w_i l_i + sum_j p_j b_j², where l is the deviance of `likelihood`: the
    squared error, or twice the log loss.
    """
    design = design.astype(float)
    if likelihood == GAUSSIAN:
        weighted = design.T * weights
        gram, moments = weighted @ design, weighted @ values
        for penalty in penalties:
            yield np.linalg.solve(gram + np.diag(penalty), moments)
        return
    coefficients: Floats = np.zeros(design.shape[1])
    for penalty in penalties:
        model = Glm(design, values, weights, likelihood, penalty=np.diag(penalty))
        coefficients, _ = model.solve(coefficients, min_gain=_MIN_GAIN)
        yield coefficients


def make_arm_contrasts(arm_count: int) -> Floats:
    """Return orthonormal contrasts, (arms, arms - 1). Their ridge penalty is symmetric in arms."""
    return np.linalg.svd(np.eye(arm_count) - 1 / arm_count)[0][:, :-1]
