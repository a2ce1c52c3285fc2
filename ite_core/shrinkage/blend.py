"""Stacking of the simple model and the raw estimator, weighted by held-out calibration."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.sampling.design import SamplingDesign
from ite_core.shrinkage.regression import RLearnerDesign
from ite_core.storage.records import record

# Estimators are early-stopped and stacked on their held-out folds, which biases their calibration
# there by about this many standard errors.
OPTIMISM_Z = 2.0
# At this standard deviation of raw effects, in noise units, the prior probability of a weight of
# one is a half. An estimator tuned on held-out patients seldom finds that much signal in noise.
_STRONG_SIGNAL = 0.5
_DECREASING_PRIOR_EXPONENT = (
    4  # the exponent with which the prior decreases in the estimator's weight
)
_INCREASING_PRIOR_EXPONENT = (
    2  # a little better than 0 on censored designs like those of benchmarks/survival.py
)
_REFERENCE_WEIGHT_VARIANCE = 0.015  # a little under the prior's variance of the weight
_WEIGHT_GRID = np.linspace(0, 1, 41)


@record("blend")
class StackingWeight:
    weight: float  # the posterior mean of the raw predictions' weight
    weight_variance: float  # its posterior variance
    full_weight_probability: float  # the posterior probability that it is one

    @property
    def raw_variance_weight(self) -> float:
        """The factor on the raw estimator's variance in an interval.

        Its error enters by the weight squared. While the weight is uncertain, the term for
        `weight_variance` replaces that error; in a very large study that term vanishes.
        """
        return max(
            self.full_weight_probability,
            self.weight**2 * (1 - self.weight_variance / _REFERENCE_WEIGHT_VARIANCE),
        )


@dataclass(frozen=True)
class EffectCalibration:
    """The raw estimator's predicted departure from a baseline model, and that model's residuals."""

    departures: Floats
    residuals: Floats
    weights: Floats
    sampling_design: SamplingDesign

    def estimate_slope(self, rows: Flags | slice = slice(None)) -> tuple[float, float]:
        """Return the slope of `residuals` on `departures`, with a cluster-robust standard error."""
        departures, residuals, weights = (
            self.departures[rows],
            self.residuals[rows],
            self.weights[rows],
        )
        information = weights @ departures**2
        if information <= 1e-10 * (weights @ residuals**2):
            return 0.0, np.inf
        slope = weights @ (departures * residuals) / information
        terms = weights * departures * (residuals - np.clip(slope, 0, 1) * departures)
        by_cluster = self.sampling_design.take(rows).sum_by_cluster(terms)
        standard_error = np.sqrt(max(by_cluster @ by_cluster, terms @ terms)) / information
        return float(slope), max(float(standard_error), 1e-6)


def build_calibration(
    regression: RLearnerDesign, predictions: Floats, baseline: Floats, fold: Integers
) -> EffectCalibration:
    """Set up the regression of the residuals around `baseline` on `predictions` - `baseline`.

    As in the best linear predictor of Chernozhukov et al. (2025), the slope is 1 for a correct
    departure and 0 for noise. Both predictions must be out-of-fold. Each fold's average effect is
    partialled out, since the mean of the other folds is negatively correlated with it.
    """
    by_fold = np.hstack(
        [regression.contrasts * (fold == fold_index)[:, None] for fold_index in np.unique(fold)]
    )
    residuals = regression.compute_residuals(baseline)
    residualised = regression.residualise(
        np.column_stack([regression.compute_treatment_term(predictions - baseline), residuals]),
        by_fold,
    )
    return EffectCalibration(
        residualised[:, 0], residualised[:, 1], regression.weights, regression.sampling_design
    )


def compute_signal_strength(
    regression: RLearnerDesign, shared_calibration: EffectCalibration
) -> float:
    """Return the standard deviation of raw effects around the shared one, in noise units."""
    variance = (
        shared_calibration.weights @ shared_calibration.departures**2 / regression.information
    )
    return float(np.sqrt(variance) / regression.noise_scale)


def fit_stacking_weight(
    slope: float, standard_error: float, signal_strength: float, shrunk_fraction: float
) -> StackingWeight:
    """Return the posterior of the stacking weight (Wolpert 1992).

    The prior decreases from 0 to 1, and has a point mass at 1 that grows with `signal_strength`.
    For the estimator's `shrunk_fraction` it increases instead, with no optimism correction.
    """
    decreasing, increasing = (
        (1 - _WEIGHT_GRID) ** _DECREASING_PRIOR_EXPONENT,
        _WEIGHT_GRID**_INCREASING_PRIOR_EXPONENT,
    )
    prior = (
        1 - shrunk_fraction
    ) * decreasing / decreasing.sum() + shrunk_fraction * increasing / increasing.sum()
    prior[-1] = min(signal_strength / _STRONG_SIGNAL, 1e6) ** 4 + 1e-12
    optimism = (1 - shrunk_fraction) * OPTIMISM_Z
    probabilities = softmax(
        np.log(prior + 1e-300) - ((_WEIGHT_GRID - slope) / standard_error + optimism) ** 2 / 2
    )
    weight = probabilities @ _WEIGHT_GRID
    return StackingWeight(
        float(weight), float(probabilities @ (_WEIGHT_GRID - weight) ** 2), float(probabilities[-1])
    )
