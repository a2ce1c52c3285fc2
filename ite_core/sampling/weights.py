"""Sampling weights in model fitting: effective sample sizes, and weighted quantiles."""

import numpy as np

from ite_core._util.arrays import Flags, Floats

# Fewer events can have small weights by chance, so they cannot raise the size above Kish's.
_MIN_EFFECTIVE_TERMS = 10


def compute_effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size, (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def scale_to_information(weights: Floats, residuals: Floats | None = None) -> Floats:
    """Return `weights`, scaled so that a weighted likelihood has the sample's true information.

    The factor sum w r² / sum w² r² equates the model-based and sandwich variances of a mean with
    `residuals` r (Rao and Scott 1984), so priors and penalties keep their meaning. Without
    `residuals` the result sums to Kish's effective size, which understates the information in a
    sample that over-represents a rare event. Weights of 1 are returned unchanged.
    """
    terms = weights if residuals is None or not residuals.any() else weights * residuals**2
    factor = terms.sum() / (weights * terms).sum()
    if compute_effective_size(terms / terms.max()) < _MIN_EFFECTIVE_TERMS:
        factor = min(factor, weights.sum() / (weights * weights).sum())
    return weights * factor


def compute_weighted_quantile(
    values: Floats, weights: Floats, probabilities: Floats | float
) -> Floats:
    """Return quantiles by linear interpolation. With equal `weights` they are `np.quantile`'s."""
    order = np.argsort(values, kind="stable")
    weights = weights[order] / weights.max()
    positions = weights.cumsum() - weights / 2 - weights[0] / 2
    return np.asarray(np.interp(probabilities * positions[-1], positions, values[order]))


def sample_by_weight(weights: Floats) -> Flags:
    """Return a mask of rows that form an equal-probability sample of the weighted population.

    It is rejection sampling with a fixed seed, for tests that cannot take weights.
    """
    return np.random.default_rng(0).random(len(weights)) < weights / weights.max()
