"""The eleven simulation designs that the R package grf offers in `generate_causal_data`.

They are those of Wager and Athey (2018: aw), Athey and Imbens (2016: ai), Künzel et al. (2019) and
Nie and Wager (2021: nw). As in grf, the outcome's mean is scaled to the noise's standard deviation.
The effect is scaled to a fifth of that, unless it is constant.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from ite_core._util.arrays import Floats
from ite_core.benchmark.cases import BenchmarkCase, make_two_arm_case
from ite_core.benchmark.sources import Files

_TRAINING_ROWS, _TEST_ROWS, _COVARIATE_COUNT = 2000, 500, 10
_EFFECT_STD = 0.2

_CovariateFunction = Callable[
    [Floats], Floats | float
]  # takes covariates of shape (covariates, patients)


@dataclass(frozen=True)
class _Design:
    is_uniform: bool  # covariates are uniform, or else standard normal
    effect: _CovariateFunction
    propensity: _CovariateFunction
    baseline: _CovariateFunction
    # Künzel's covariates are correlated, and its baseline has random slopes and additional noise.
    has_random_baseline: bool = False


def _apply_relu(values: Floats) -> Floats:
    return np.maximum(values, 0)


def _compute_sigmoid_product(x: Floats) -> Floats:
    return (1 + expit(20 * (x[0] - 1 / 3))) * (1 + expit(20 * (x[1] - 1 / 3)))


def _compute_beta_propensity(x: Floats) -> Floats:
    """Return (1 + the density of Beta(2, 4)) / 4."""
    return (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4


def _compute_sine_interaction(x: Floats) -> Floats:
    return np.sin(np.pi * x[0] * x[1])


DESIGNS = {
    "simple": _Design(
        False,
        lambda x: _apply_relu(x[0]),
        lambda x: 0.4 + 0.2 * (x[0] > 0),
        lambda x: x[1] - _apply_relu(-x[2]),
    ),
    "aw1": _Design(True, lambda x: 0, _compute_beta_propensity, lambda x: 2 * x[0] - 1),
    "aw2": _Design(True, _compute_sigmoid_product, lambda x: 0.5, lambda x: 0),
    "aw3": _Design(
        True, _compute_sigmoid_product, _compute_beta_propensity, lambda x: 2 * x[0] - 1
    ),
    "ai1": _Design(False, lambda x: x[0] / 4, lambda x: 0.5, lambda x: x[0] / 2 + x[1]),
    "ai2": _Design(
        False,
        lambda x: _apply_relu(x[:2]).sum(0) / 2,
        lambda x: 0.5,
        lambda x: x[:2].sum(0) / 2 + x[2:6].sum(0),
    ),
    "kunzel": _Design(
        False, lambda x: 8.0 * (x[1] > 0.1), lambda x: 0.01, lambda x: 5.0 * (x[0] > 0.5), True
    ),
    "nw1": _Design(
        True,
        lambda x: x[:2].mean(0),
        lambda x: _compute_sine_interaction(x).clip(0.1, 0.9),
        lambda x: _compute_sine_interaction(x) + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2,
    ),
    "nw2": _Design(
        False,
        lambda x: x[0] + np.logaddexp(0, x[1]),
        lambda x: 0.5,
        lambda x: _apply_relu(np.maximum(x[0] + x[1], x[2])) + _apply_relu(x[3] + x[4]),
    ),
    "nw3": _Design(
        False,
        lambda x: 1,
        lambda x: expit(-x[1] - x[2]),
        lambda x: 2 * np.logaddexp(0, x[:3].sum(0)),
    ),
    "nw4": _Design(
        False,
        lambda x: _apply_relu(x[:3].sum(0)) - _apply_relu(x[3] + x[4]),
        lambda x: 1 / (1 + np.exp(-x[:2]).sum(0)),
        lambda x: (_apply_relu(x[:3].sum(0)) + _apply_relu(x[3] + x[4])) / 2,
    ),
}
REPLICATIONS = range(1, 2 * len(DESIGNS) + 1)


def simulate_grf_case(replication: int, files: Files) -> BenchmarkCase:
    """Simulate a replication. Its number cycles through the designs, and is the seed."""
    design = list(DESIGNS.values())[(replication - 1) % len(DESIGNS)]
    rng, row_count = np.random.default_rng([replication, 3]), _TRAINING_ROWS + _TEST_ROWS
    x = (rng.uniform if design.is_uniform else rng.normal)(size=(_COVARIATE_COUNT, row_count))
    mean = np.zeros(row_count)
    if design.has_random_baseline:
        indices = np.arange(_COVARIATE_COUNT)
        x = np.linalg.cholesky(0.5 ** np.abs(indices - indices[:, None])) @ x
        mean += rng.uniform(-5, 5, _COVARIATE_COUNT) @ x + rng.normal(size=row_count)
    effect, propensity = (
        np.zeros(row_count) + function(x) for function in (design.effect, design.propensity)
    )
    arm = rng.binomial(1, propensity)
    mean += design.baseline(x) + propensity * effect
    effect = effect * _EFFECT_STD / effect.std() if effect.std() else effect
    outcome = mean / mean.std() + (arm - propensity) * effect + rng.normal(size=row_count)
    covariates, is_test = pd.DataFrame(x.T).add_prefix("x"), np.arange(row_count) >= _TRAINING_ROWS
    return replace(
        make_two_arm_case(covariates, pd.Series(arm), outcome, effect, is_test), unit=0.01
    )
