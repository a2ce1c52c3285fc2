"""Rounding of estimates to the precision that their uncertainty supports."""

from ite_core._util.text import count_decimal_places
from ite_core.sampling.estimate import Estimate


def compute_supported_decimals(estimate: Estimate) -> int:
    """Return the decimals whose last digit is 1/40 to 1/4 of the margin of error."""
    margin = (estimate.high - estimate.low) / 2
    return min(
        count_decimal_places(margin / 4, 1), count_decimal_places(estimate.estimate or margin, 4)
    )


def format_number(value: float, decimals: int | None = None) -> str:
    """Format `value`, such as "−1,200". Without `decimals`, use up to three significant digits."""
    if decimals is None:
        text = format_number(value, count_decimal_places(value, 3))
        return text.rstrip("0").rstrip(".") if "." in text else text
    return f"{round(value, decimals):z,.{max(decimals, 0)}f}".replace("-", "−")


def format_estimate_parts(estimate: Estimate, decimals: int | None = None) -> tuple[str, str, str]:
    """Return the point estimate, lower limit and upper limit as strings.

    A non-zero limit is never rounded to zero, because its sign determines significance.
    """
    display_decimals = compute_supported_decimals(estimate) if decimals is None else decimals
    low, high = (
        format_number(
            limit,
            display_decimals if round(limit, display_decimals) else count_decimal_places(limit, 1),
        )
        for limit in (estimate.low, estimate.high)
    )
    use_display_decimals = round(estimate.estimate, display_decimals) or estimate.includes(0)
    point = format_number(
        estimate.estimate,
        display_decimals if use_display_decimals else count_decimal_places(estimate.estimate, 1),
    )
    return point, low, high


def format_probability(probability: float) -> str:
    """Return an estimated probability as a percentage that is never 0% or 100%."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "over 99%" if probability > 0.5 else "under 1%"


def format_unitless_interval(estimate: Estimate | None) -> str:
    """Format a unitless estimate, such as "0.83 (0.75 to 0.92)". Return "" for None."""
    if estimate is None:
        return ""
    values = estimate.estimate, estimate.low, estimate.high
    return "{} ({} to {})".format(
        *(format_number(value, 2 if abs(value) < 100 else 0) for value in values)
    )
