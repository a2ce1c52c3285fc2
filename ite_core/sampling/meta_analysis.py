"""Random-effects meta-analysis and meta-regression of independent estimates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from ite_core._util.arrays import Floats
from ite_core.sampling.estimate import Estimate
from ite_core.storage.records import record

_BISECTION_STEPS = 60
_MIN_RELATIVE_ERROR = 1e-7  # a fixed price has no sampling error, only rounding error


@record("meta-analysis")
class MetaAnalysis:
    """The pooled mean of several trials' effects, and their heterogeneity."""

    mean: float
    variance: float  # of `mean`
    tau_squared: float  # the variance of the true effects between trials
    q_statistic: float  # Cochran's Q
    degrees_of_freedom: int

    @property
    def i_squared(self) -> float:
        """The proportion of the estimates' variation that is not sampling error."""
        return 1 - self.degrees_of_freedom / max(self.q_statistic, self.degrees_of_freedom)

    @property
    def p_value(self) -> float:
        """The p-value of Cochran's test that every trial has the same effect."""
        return float(chdtrc(self.degrees_of_freedom, self.q_statistic))

    @property
    def pooled(self) -> Estimate:
        """The mean, with the modified Hartung-Knapp interval (Röver, Knapp and Friede 2015)."""
        return Estimate.from_standard_error(self.mean, self.variance**0.5, self.degrees_of_freedom)

    @property
    def prediction(self) -> Estimate:
        """The prediction interval for the true effect in a new trial."""
        standard_error = (self.variance + self.tau_squared) ** 0.5
        return Estimate.from_standard_error(self.mean, standard_error, self.degrees_of_freedom)


@dataclass(frozen=True)
class MetaRegression:
    slopes: tuple[Estimate, ...]
    p_value: float  # of the F test that every slope is zero


def pool_estimates(
    estimates: Floats, variances: Floats, weights: Floats | None = None
) -> MetaAnalysis:
    """Pool `estimates` by random effects, with τ² by the method of Paule and Mandel (1982).

    `weights` replace the default weights, which are 1 / (`variances` + τ²).
    """
    variances, intercept = _clip_variances(estimates, variances), np.ones((len(estimates), 1))
    tau_squared = _estimate_tau_squared(estimates, variances, intercept)
    weights = 1 / (variances + tau_squared) if weights is None else weights
    weights = weights / weights.sum()
    return MetaAnalysis(
        float(weights @ estimates),
        float(weights**2 @ (variances + tau_squared)),
        tau_squared,
        _compute_q_statistic(estimates, variances, intercept),
        len(estimates) - 1,
    )


def fit_meta_regression(estimates: Floats, variances: Floats, moderators: Floats) -> MetaRegression:
    """Regress `estimates` on `moderators`, with the test of Knapp and Hartung (2003).

    `moderators` has shape (n_trials, n_slopes), full rank after centring, and at most
    n_trials - 2 columns.
    """
    scales, variances = moderators.std(axis=0), _clip_variances(estimates, variances)
    design = np.c_[np.ones(len(estimates)), (moderators - moderators.mean(axis=0)) / scales]
    total_variances = variances + _estimate_tau_squared(estimates, variances, design)
    weighted = design.T / total_variances
    covariance = np.linalg.inv(weighted @ design)
    slopes, covariance = (covariance @ weighted @ estimates)[1:], covariance[1:, 1:]
    degrees_of_freedom = len(design) - design.shape[1]
    statistic = slopes @ np.linalg.solve(covariance, slopes) / len(slopes)
    return MetaRegression(
        tuple(
            Estimate.from_standard_error(slope, standard_error, degrees_of_freedom)
            for slope, standard_error in zip(
                slopes / scales, np.sqrt(np.diag(covariance)) / scales, strict=True
            )
        ),
        float(fdtrc(len(slopes), degrees_of_freedom, statistic)),
    )


def _clip_variances(estimates: Floats, variances: Floats) -> Floats:
    return variances.clip((_MIN_RELATIVE_ERROR * np.abs(estimates).max()) ** 2 + 1e-100)


def _estimate_tau_squared(estimates: Floats, variances: Floats, design: Floats) -> float:
    """Return the τ² at which the generalised Q statistic equals its degrees of freedom."""
    degrees_of_freedom = len(design) - design.shape[1]
    if _compute_q_statistic(estimates, variances, design) <= degrees_of_freedom:
        return 0.0
    # Q decreases in τ², and is below its degrees of freedom at `high`.
    low, high = 0.0, len(estimates) * float(estimates.var()) / degrees_of_freedom
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if _compute_q_statistic(estimates, variances + middle, design) > degrees_of_freedom:
            low = middle
        else:
            high = middle
    return high


def _compute_q_statistic(estimates: Floats, variances: Floats, design: Floats) -> float:
    scales = np.sqrt(variances)
    design, values = design / scales[:, None], (estimates - estimates[0]) / scales
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    return float(residuals @ residuals)
