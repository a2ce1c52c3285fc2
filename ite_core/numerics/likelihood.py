"""The likelihoods under which a learner is trained. A fitted predictor stores its own."""

import numpy as np
from scipy.special import expit, logit

from ite_core._util.arrays import Floats
from ite_core.storage.records import record

_MIN_PROBABILITY = 1e-6  # keeps the logit finite


@record("gaussian")
class Gaussian:
    """Squared error, with the identity link."""

    def apply_link(self, mean: float) -> float:
        return mean

    def invert_link(self, linear: Floats) -> Floats:
        return linear

    def compute_slope(self, mean: Floats) -> Floats:
        """Return the derivative of the inverse link, evaluated at `mean`."""
        return np.ones_like(mean)

    def clip_means(self, means: Floats) -> Floats:
        return means

    def compute_loss(self, linear: Floats, values: Floats, weights: Floats) -> float:
        """Return the weighted squared error of the predictions `linear`."""
        return float(weights @ (linear - values) ** 2)


@record("bernoulli")
class Bernoulli:
    """Log loss for values of 0 or 1, with the logit link."""

    def apply_link(self, mean: float) -> float:
        return logit(np.clip(mean, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    def invert_link(self, linear: Floats) -> Floats:
        return expit(linear)

    def compute_slope(self, mean: Floats) -> Floats:
        """Return the derivative of the inverse link, evaluated at `mean`."""
        return mean * (1 - mean)

    def clip_means(self, means: Floats) -> Floats:
        return means.clip(0, 1)

    def compute_loss(self, linear: Floats, values: Floats, weights: Floats) -> float:
        """Return the weighted log loss of the log-odds `linear`."""
        return float(weights @ (np.logaddexp(0, linear) - values * linear))


type Likelihood = Gaussian | Bernoulli

GAUSSIAN, BERNOULLI = Gaussian(), Bernoulli()
