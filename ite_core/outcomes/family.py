"""Families of targets, as in a generalised linear model (McCullagh and Nelder 1989).

A family defines the range of the mean, the link scale on which an effect can be constant, and the
scaling, ratios, variance floor and metrics that suit its values. `Family` has the defaults, and a
subclass overrides those that differ. Wording is in `reporting.text.family_display`.
"""

from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ite_core._util.arrays import Flags, Floats
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN, Likelihood
from ite_core.storage.records import record

_LINK_EPSILON = 1e-6  # keeps a link finite at its bounds
_MAX_SHIFT_FRACTION = 0.99  # keeps an interval limit from implying a risk or cost of exactly 0
_MIN_EVENT_COUNT = 0.25  # keeps the estimated risk of an arm without events above 0


@record("continuous")
class Family:
    """A continuous target, with the identity link. The other families change the link."""

    # Whether each value is 0 or 1. It is for methods that are defined for two classes only.
    is_binary: ClassVar[bool] = False
    likelihood: ClassVar[Likelihood] = GAUSSIAN  # with which estimators train on scaled values
    has_nonlinear_link: ClassVar[bool] = False  # whether the link is not the identity
    fixed_dispersion: ClassVar[float | None] = None  # None if it is estimated from the residuals
    fixed_range: ClassVar[tuple[float, float] | None] = None  # None if it depends on the data
    accepts_pseudo_values: ClassVar[bool] = True  # as training labels, for censored patients
    marginal_ratios: ClassVar[tuple[str, ...]] = ("ratio_of_means",)  # of two arms' means
    conditional_ratio: ClassVar[str | None] = None  # exp(coefficient) of an adjusted regression
    rounded_format_spec: ClassVar[str] = ".3g"  # of a crude mean in a finding

    low: float = -np.inf
    high: float = np.inf

    def apply_link(self, mean: Floats) -> Floats:
        return mean

    def invert_link(self, linear: Floats) -> Floats:
        return linear

    def compute_slope(self, mean: Floats) -> Floats:
        """Return the derivative of the inverse link, evaluated at `mean`."""
        return np.ones_like(mean)

    def compute_variance(self, mean: Floats) -> Floats:
        """Return the variance function at `mean`, up to a constant factor."""
        return self.compute_slope(mean)

    def compute_secant(self, first: Floats, second: Floats) -> Floats:
        """Return (second - first) / (link(second) - link(first))."""
        link_difference = self.apply_link(second) - self.apply_link(first)
        is_distinct = self.has_nonlinear_link & (np.abs(link_difference) > 1e-6)
        return np.where(
            is_distinct,
            (second - first) / (link_difference + ~is_distinct),
            self.compute_slope(first),
        )

    def compute_shift_bounds(self, mean: Floats) -> Floats:
        """Return the lower and upper bounds on a shift of `mean`, along a new first axis."""
        margins = np.stack([np.minimum(self.low - mean, 0), np.maximum(self.high - mean, 0)])
        return _MAX_SHIFT_FRACTION * margins

    def select_scaling(self, centres: Floats, scale: float) -> tuple[Floats, float]:
        """Return the centres and scale for training, given the arms' means and the pooled SD."""
        return centres, scale

    def clip_means(self, means: Floats, sample_sizes: Floats) -> Floats:
        """Return the estimated `means`, moved off any bound at which a ratio is undefined."""
        return means

    def compute_variance_floor(self, sample_size: Floats | int) -> Floats | float:
        """Return the term added to the sampling variance of a mean of `sample_size` values."""
        return 0.0

    def get_ratio_links(self, means: Floats, min_value: float) -> dict[str, Family]:
        """Return the marginal ratios that are defined, each with the family that gives its link.

        `means` has each arm's mean, and `min_value` is the lower limit of the observed values.
        """
        is_defined = min_value >= 0 and (means > 0).all()
        return dict.fromkeys(self.marginal_ratios, Skewed()) if is_defined else {}

    def find_events(self, values: Floats) -> Flags:
        """Return a mask of the `values` that are events. A continuous target has none."""
        return np.zeros(len(values), dtype=bool)

    def compute_event_free_proportions(self, means: Floats) -> Floats | None:
        """Return the proportion without an event, or None if `means` do not determine it."""
        return None

    def count_minority_class(self, values: Floats) -> float:
        """Return the size of the rarest class in `values`, or infinity if there are no classes."""
        return np.inf

    def compute_minority_fraction(self, mean: float) -> float:
        """Return the rarest class's fraction at `mean`. Continuous values split at the median."""
        return 0.5

    def summarise_values(self, values: pd.Series) -> dict[str, float]:
        """Return descriptive statistics of the observed `values`, other than the mean, by label."""
        return {
            "SD": values.std(),
            "Median": values.median(),
            "Largest": values.max(),
            "Skewness": values.skew(),
            "Zeros": (values == 0).sum(),
        }

    def get_metrics(self, is_censored: bool) -> tuple[str, ...]:
        """Return the names of the valid performance metrics, besides those of calibration."""
        # The pseudo-values of a restricted mean have the right mean, but too large a variance.
        return () if is_censored else ("r_squared",)

    def compute_squares(self, values: Floats) -> Floats:
        """Return each patient's contribution to the second moment E[Y²]."""
        return values**2

    def select_calibration_family(self, predicted: Floats) -> Family:
        """Return the family whose link calibrates `predicted`: identity if any is out of range."""
        is_in_range = (self.low < predicted) & (predicted < self.high)
        return self if is_in_range.all() else Family(self.low, self.high)

    def standardise_means(self, means: Floats, standard_deviation: float) -> Floats:
        """Return `means` on a unitless scale, on which their differences can share a tolerance."""
        return means / (standard_deviation or 1)

    def format_mean(self, mean: float) -> str:
        """Format `mean` without a unit, to about three significant digits."""
        return f"{mean:,.0f}" if abs(mean) >= 100 else f"{mean:.3g}"


@record("skewed")
class Skewed(Family):
    """Non-negative and right-skewed. The log link applies to the mean, so zeros are allowed."""

    has_nonlinear_link: ClassVar[bool] = True

    low: float = 0.0

    def apply_link(self, mean: Floats) -> Floats:
        return np.log(np.maximum(mean, np.finfo(float).tiny))

    def invert_link(self, linear: Floats) -> Floats:
        return np.exp(linear)

    def compute_slope(self, mean: Floats) -> Floats:
        return mean

    def compute_variance(self, mean: Floats) -> Floats:
        return mean**2


@record("bounded")
class Bounded(Family):
    """Bounded by `low` and `high`. The link is the logit of the mean rescaled to (0, 1)."""

    has_nonlinear_link: ClassVar[bool] = True

    low: float = 0.0
    high: float = 1.0

    def apply_link(self, mean: Floats) -> Floats:
        return logit(
            np.clip((mean - self.low) / (self.high - self.low), _LINK_EPSILON, 1 - _LINK_EPSILON)
        )

    def invert_link(self, linear: Floats) -> Floats:
        return self.low + (self.high - self.low) * expit(linear)

    def compute_slope(self, mean: Floats) -> Floats:
        return (mean - self.low) * (self.high - mean) / (self.high - self.low)


@record("risk")
class Risk(Bounded):
    """The probability of an event, with the logit link."""

    is_binary: ClassVar[bool] = True
    likelihood: ClassVar[Likelihood] = BERNOULLI
    fixed_dispersion: ClassVar[float | None] = 1.0
    fixed_range: ClassVar[tuple[float, float] | None] = (0.0, 1.0)
    accepts_pseudo_values: ClassVar[bool] = False  # classifiers need labels of 0 or 1
    marginal_ratios: ClassVar[tuple[str, ...]] = ("risk_ratio", "odds_ratio")
    conditional_ratio: ClassVar[str | None] = "adjusted_odds_ratio"
    rounded_format_spec: ClassVar[str] = ".0%"

    def select_scaling(self, centres: Floats, scale: float) -> tuple[Floats, float]:
        return np.zeros_like(centres), 1.0

    def clip_means(self, means: Floats, sample_sizes: Floats) -> Floats:
        margins = _MIN_EVENT_COUNT / sample_sizes
        return means.clip(margins, 1 - margins)

    def compute_variance_floor(self, sample_size: Floats | int) -> Floats | float:
        # One pseudo-event keeps the variance positive in a group with few or no events.
        return 1 / sample_size**2

    def get_ratio_links(self, means: Floats, min_value: float) -> dict[str, Family]:
        return {"risk_ratio": Skewed(), "odds_ratio": self}

    def find_events(self, values: Floats) -> Flags:
        return values == 1

    def compute_event_free_proportions(self, means: Floats) -> Floats | None:
        return 1 - means

    def count_minority_class(self, values: Floats) -> float:
        event_count = float(values.sum())  # pseudo-values can sum to more than their number
        return min(event_count, abs(len(values) - event_count))

    def compute_minority_fraction(self, mean: float) -> float:
        return min(mean, 1 - mean)

    def summarise_values(self, values: pd.Series) -> dict[str, float]:
        return {"Events": values.sum()}

    def get_metrics(self, is_censored: bool) -> tuple[str, ...]:
        return ("r_squared", "c_statistic")

    def compute_squares(self, values: Floats) -> Floats:
        # y² = y, which makes the Brier score linear in y and so valid for pseudo-values.
        return values

    def select_calibration_family(self, predicted: Floats) -> Family:
        return self

    def standardise_means(self, means: Floats, standard_deviation: float) -> Floats:
        return self.apply_link(means)

    def format_mean(self, mean: float) -> str:
        return f"{mean:.1%}"
