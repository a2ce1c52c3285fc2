"""Formatting of values in a study's units. The caller escapes the text."""

import math
import re
from dataclasses import dataclass

from ite_core.outcomes.target import OUTCOME, Target
from ite_core.reporting.text.family_display import FamilyDisplay, get_family_display
from ite_core.reporting.text.rounding import (
    compute_supported_decimals,
    format_estimate_parts,
    format_number,
)
from ite_core.sampling.estimate import Estimate
from ite_core.study.blueprint import BlueprintMixin
from ite_core.tables.cells import normalise_label

BETTER_AND_CHEAPER = "better health and saves money"
BETTER_BUT_COSTLIER = "better health at extra cost"
SAVES_BUT_HARMS = "saves money but harms"
WORSE_AND_COSTLIER = "harms and costs more"


def classify_quadrant(gain: float, extra_cost: float) -> str:
    """Return the quadrant of the cost-effectiveness plane. `gain` is direction × effect."""
    if gain >= 0:
        return BETTER_BUT_COSTLIER if extra_cost > 0 else BETTER_AND_CHEAPER
    return SAVES_BUT_HARMS if extra_cost < 0 else WORSE_AND_COSTLIER


@dataclass(frozen=True)
class UnitFormatter:
    """Formats amounts of money, and values of the target `name` (by default the main outcome)."""

    study: BlueprintMixin
    name: str = OUTCOME

    @property
    def target(self) -> Target:
        return self.study.targets[self.name]

    @property
    def family_display(self) -> FamilyDisplay:
        return get_family_display(self.target)

    @property
    def currency(self) -> str:
        return self.study.setup.about.currency

    @property
    def outcome_label(self) -> str:
        return self.target.label

    @property
    def outcome_unit(self) -> str:
        """The unit of an outcome after multiplication by `outcome_scale`."""
        return self.family_display.format_unit()

    @property
    def outcome_scale(self) -> int:
        return self.family_display.get_scale()

    @property
    def health_unit(self) -> str:
        """The denominator of a willingness to pay, such as "QALY gained" or "event averted"."""
        return self.family_display.health_unit

    def format_money(self, value: float, decimals: int | None = None) -> str:
        """Format `value` as money, such as "−$1,200"."""
        return self.add_currency(format_number(value, decimals))

    def format_wtp(self, wtp: float) -> str:
        """Format `wtp`, such as "$50,000 per QALY gained"."""
        decimals = 0 if wtp >= 100 else None
        return f"{self.format_money(wtp, decimals)} per {self.health_unit}"

    def format_outcome(self, value: float, decimals: int | None = None) -> str:
        """Format an outcome, such as "0.25 QALYs", or "18 in 100" for a risk of 0.18."""
        return f"{format_number(value * self.outcome_scale, decimals)} {self.outcome_unit}".strip()

    def format_value(self, value: float, decimals: int | None = None) -> str:
        """Format `value` as money if the target is the cost, and otherwise as an outcome."""
        return (
            self.format_money(value, decimals)
            if self.target.is_cost
            else self.format_outcome(value, decimals)
        )

    def format_interval(self, estimate: Estimate) -> str:
        return (
            self.format_money_interval if self.target.is_cost else self.format_outcome_interval
        )(estimate)

    def format_money_interval(self, estimate: Estimate) -> str:
        """Format an estimate of money, such as "$1,200 (−$300 to $2,700)"."""
        if math.isclose(estimate.low, estimate.high):  # a fixed price has no sampling error
            return self.format_money(
                estimate.estimate, 0 if abs(estimate.estimate) >= 100 else None
            )
        if (
            compute_supported_decimals(estimate) <= 0
        ):  # round limits near zero to ±1, to preserve their sign
            low, high = (
                math.copysign(max(abs(limit), 1), limit) if limit else 0
                for limit in (estimate.low, estimate.high)
            )
            estimate = Estimate(estimate.estimate, low, high)
        return "{} ({} to {})".format(*map(self.add_currency, format_estimate_parts(estimate)))

    def format_outcome_interval(self, estimate: Estimate) -> str:
        """Format an estimate, such as "0.25 QALYs (0.11 to 0.39)" or "−6 in 100 (−11 to −1)"."""
        point, low, high = format_estimate_parts(estimate.rescale(self.outcome_scale))
        return f"{point} {self.outcome_unit}".strip() + f" ({low} to {high})"

    def add_currency(self, number_text: str) -> str:
        sign = "−" if number_text.startswith("−") else ""
        currency = self.currency
        space = " " if currency[-1:].isalpha() else ""
        return f"{sign}{currency}{space}{number_text.removeprefix(sign)}"


def format_arm_names(study: BlueprintMixin) -> list[str]:
    """Return the arms' names for sentences, qualifying codes such as 0 and 1 with the column."""
    setup, arms = study.setup, study.arms
    is_coded = all(re.fullmatch(r"[-\d.]+|true|false|yes|no", normalise_label(arm)) for arm in arms)
    return [
        f"“{setup.get_label(setup.treatment)} = {arm}”" if is_coded else str(arm) for arm in arms
    ]
