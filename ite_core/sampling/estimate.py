"""A point estimate with its confidence interval."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ite_core.storage.records import record

Z_95 = float(ndtri(0.975))


@record("estimate")
class Estimate:
    """A point estimate and its 95% interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def from_standard_error(
        cls, estimate: float, standard_error: float, degrees_of_freedom: float = np.inf
    ) -> Estimate:
        margin = standard_error * stdtrit(degrees_of_freedom, 0.975)
        return cls(float(estimate), float(estimate - margin), float(estimate + margin))

    def includes(self, value: float) -> bool:
        return self.low <= value <= self.high

    def clip_limits(self, minimum: float, maximum: float) -> Estimate:
        """Return the estimate with its limits clipped to [`minimum`, `maximum`]."""
        return Estimate(self.estimate, max(self.low, minimum), min(self.high, maximum))

    def rescale(self, factor: float) -> Estimate:
        """Return the estimate multiplied by `factor`. A negative factor swaps the limits."""
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(self.estimate * factor, low, high)

    def shift_by(self, amount: float) -> Estimate:
        return Estimate(self.estimate + amount, self.low + amount, self.high + amount)

    def exp(self) -> Estimate:
        """Return the exponential, which converts a log ratio to a ratio."""
        return Estimate(*np.exp(np.minimum([self.estimate, self.low, self.high], 700)).tolist())
