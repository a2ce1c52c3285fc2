"""Single-index model: one prognostic score shared by the arms, and a link function for each arm.

This is the risk-modelling approach of the PATH statement: benefit varies with the prognostic
score. β has a spike-and-slab prior:

    E[Y(a) | x] = intercept_a + scale_a (exp(curvature_a s) − 1) / curvature_a,   s = x·β

It has few parameters, so it can be estimated from an arm too small for more flexible learners. It
is correctly specified only if each arm's outcome is linear or exponential in the same score.
"""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.estimators.classical.sparse import UNPENALISED, SparsePosterior
from ite_core.estimators.contract import Sample
from ite_core.numerics.likelihood import GAUSSIAN
from ite_core.numerics.ridge import INTERCEPT_PENALTY, solve_ridge_path
from ite_core.privacy.ranges import compute_outer_bounds
from ite_core.storage.records import record

# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_ITERATION_COUNT = 30
_INITIAL_PENALTY = 30.0  # of the ridge regression that initialises the iteration
_EXTRAPOLATION_MARGIN = (
    0.25  # extrapolation allowed beyond the score's training range, as a fraction of it
)


@record("index")
class SingleIndexPredictor:
    slopes: Floats  # (features,)
    link_parameters: Floats  # (3, arms): each arm's intercept, scale and curvature
    limits: tuple[float, float]

    def predict(self, features: Floats) -> Floats:
        score = (features @ self.slopes).clip(*self.limits)[:, None]
        intercept, scale, curvature = self.link_parameters
        return (intercept + scale * _apply_link(score, curvature))[..., None]


def _apply_link(score: Floats, curvature: Floats) -> Floats:
    """Return expm1(curvature × score) / curvature, which tends to `score` at zero curvature."""
    curvature = np.where(np.abs(curvature) < 1e-4, 1e-4, curvature)
    return np.expm1((curvature * score).clip(max=20)) / curvature


def fit_single_index(train: Sample, validation: Sample, seed: int) -> SingleIndexPredictor:
    """Fit by Gauss-Newton iteration; each step is a sparse regression on the Jacobian."""
    features, values = train.features.astype(float), train.values[:, 0].astype(float)
    weights, arm_indicators = train.weights[:, 0], np.eye(train.arm_count)[train.arm]
    feature_count = features.shape[1]

    def evaluate_model(parameters: Floats) -> tuple[Floats, Floats]:
        score = features @ parameters[:feature_count]
        intercept, scale, curvature = _unpack_link_parameters(parameters[feature_count:])[
            :, train.arm
        ]
        link = _apply_link(score, curvature)
        curvature_derivative = (_apply_link(score, curvature + 1e-3) - link) / 1e-3
        score_derivative = scale * np.exp((curvature * score).clip(max=20))
        link_jacobians = [
            arm_indicators * slope[:, None]
            for slope in (np.ones_like(link), link, scale * curvature_derivative)
        ]
        # The largest arm's scale is fixed at one, which identifies the scale of the score.
        link_jacobians[1][:, 0] = 0
        return intercept + scale * link, np.hstack(
            [features * score_derivative[:, None], *link_jacobians]
        )

    penalty = np.repeat([_INITIAL_PENALTY, INTERCEPT_PENALTY], [feature_count, train.arm_count])
    initial_parameters = next(
        solve_ridge_path(
            np.hstack([features, arm_indicators]), values, weights, GAUSSIAN, [penalty]
        )
    )
    parameters = np.r_[initial_parameters, np.zeros(2 * train.arm_count)]
    posterior = SparsePosterior(np.repeat([0, UNPENALISED], [feature_count, 3 * train.arm_count]))
    posterior.precisions[-2 * train.arm_count :] = 1.0
    predictions, jacobian = evaluate_model(parameters)
    for _ in range(_ITERATION_COUNT):
        squared_error = weights @ (values - predictions) ** 2
        noise_variance = max(
            squared_error / max(weights.sum() - posterior.degrees_of_freedom, 1), 1e-6
        )
        weighted = jacobian.T * (weights / noise_variance)
        gram = weighted @ jacobian
        direction = (
            posterior.update_sites(gram, weighted @ (values - predictions) + gram @ parameters)
            - parameters
        )
        # The linearisation is only local: backtrack if a step raises the error by over 5%.
        for step_size in (1, 0.3, 0.1, 0.03, 0):
            predictions, jacobian = evaluate_model(parameters + step_size * direction)
            if weights @ (values - predictions) ** 2 <= 1.05 * squared_error:
                break
        parameters = parameters + step_size * direction
    low, high = compute_outer_bounds(features @ parameters[:feature_count, None])[:, 0].tolist()
    limits = low - _EXTRAPOLATION_MARGIN * (high - low), high + _EXTRAPOLATION_MARGIN * (high - low)
    return SingleIndexPredictor(
        parameters[:feature_count], _unpack_link_parameters(parameters[feature_count:]), limits
    )


def _unpack_link_parameters(parameters: Floats) -> Floats:
    """Return (3, arms) link parameters. Scales are stored minus one, so they shrink to equality."""
    return parameters.reshape(3, -1) + np.array([[0], [1], [0]])
