"""One patient's estimates for one target, scaled and formatted for display."""

import math
from dataclasses import dataclass, replace

from ite_core._util.text import count_decimal_places
from ite_core.decision.patient.result import PatientResult
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.text.family_display import (
    DEFAULT_DENOMINATOR,
    FamilyDisplay,
    get_family_display,
)
from ite_core.reporting.text.rounding import (
    compute_supported_decimals,
    format_estimate_parts,
    format_number,
)
from ite_core.reporting.text.units import UnitFormatter
from ite_core.sampling.estimate import Estimate


@dataclass(frozen=True)
class TargetDisplay:
    """Estimates in display units. Risks are counts per `denominator`; refused arms are omitted."""

    units: UnitFormatter
    target: Target
    scale: int  # the factor from the target's values to display units
    baseline: float
    effects: dict[int, Estimate]  # by arm index
    average_effects: dict[int, Estimate]  # the study's average effects

    @property
    def family_display(self) -> FamilyDisplay:
        return get_family_display(self.target)

    @property
    def denominator(self) -> int:
        """The number of people in a natural frequency, or 0 if values are displayed unscaled."""
        return self.scale if self.scale > 1 else 0

    @property
    def label(self) -> str:
        return self.target.label

    @property
    def unit(self) -> str:
        return self.family_display.format_unit(self.scale)

    @property
    def decimals(self) -> int:
        decimals = max(map(compute_supported_decimals, self.effects.values()), default=0)
        # Money is not conventionally written with one decimal.
        return 0 if self.denominator or (self.target.is_cost and decimals == 1) else decimals

    @property
    def levels(self) -> dict[int, float]:
        """Each arm's expected value, rounded to be consistent with the displayed differences."""
        decimals, family, scale = self.decimals, self.target.family, self.scale
        baseline = round(self.baseline, decimals)
        differences = {0: 0.0} | {arm: effect.estimate for arm, effect in self.effects.items()}
        return {
            arm: min(
                max(baseline + round(difference, decimals), family.low * scale), family.high * scale
            )
            for arm, difference in differences.items()
        }

    @property
    def benefit_slider_scale(self) -> tuple[float, float]:
        """The slider's step and maximum, both round; the maximum is about twice the largest ATE."""
        max_abs_effect = (
            max(max(-effect.low, effect.high) for effect in self.average_effects.values()) or 1
        )
        decimals = count_decimal_places(max_abs_effect / 8, 1)
        step = 10.0 ** -(min(decimals, 0) if self.denominator else decimals)
        return step, step * 10 * math.ceil(0.2 * max_abs_effect / step)

    def format_bare_level(self, arm: int) -> str:
        """Format the expected value of `arm` without a unit. A risk is never shown as 0 or 1."""
        level = self.levels[arm]
        if self.denominator and level in (0, self.denominator):
            return f"over {level - 1:,.0f}" if level else "under 1"
        return format_number(level, self.decimals)

    def format_level(self, arm: int) -> str:
        """Format the expected value of `arm`, such as "3.25 QALYs" or "18 in 100"."""
        return self.add_unit(self.format_bare_level(arm))

    def add_unit(self, number_text: str) -> str:
        if self.target.is_cost:
            return self.units.add_currency(number_text)
        return f"{number_text} {self.unit}".strip()

    def format_effect(self, arm: int) -> str:
        """Format the effect of `arm` with its interval, such as "6 fewer in 100 (1 to 11)"."""
        return "{} ({})".format(*self.format_effect_parts(arm))

    def format_effect_parts(self, arm: int) -> tuple[str, str]:
        """Return the effect of `arm` and its interval as separate strings."""
        return self._format_difference(self.effects[arm], self.decimals)

    def format_average_effect(self, arm: int) -> str:
        average = self.average_effects[arm]
        decimals = (
            0 if self.denominator else min(compute_supported_decimals(average), self.decimals)
        )
        return "{} ({})".format(*self._format_difference(average, decimals))

    def _format_difference(self, estimate: Estimate, decimals: int) -> tuple[str, str]:
        decrease_word = self.family_display.decrease_word
        point, low, high = (
            text.removeprefix("−") for text in format_estimate_parts(estimate, decimals)
        )
        direction = "more" if estimate.estimate > 0 else decrease_word
        change = (
            f"{point} {direction} {self.unit}"
            if self.denominator
            else f"{self.add_unit(point)} {direction}"
        )
        if self.target.is_cost:
            low, high = self.add_unit(low), self.add_unit(high)
        if estimate.low > 0:
            return change, f"{low} to {high}"
        if estimate.high < 0:
            return change, f"{high} to {low}"
        return change if point.strip(
            "0."
        ) else "about the same", f"{low} {decrease_word} to {high} more"


def get_risk_denominator(model: Model) -> int:
    """Return the denominator, 100 or 1,000, shared by all of the model's risks."""
    means = model.evidence.averages.means
    denominators = (
        get_family_display(target).select_denominator(float(means[:, target.index].max()))
        for target in model.targets
    )
    return max(DEFAULT_DENOMINATOR, *denominators)


def get_display_scale(model: Model, target: Target) -> int:
    """Return the factor that converts a value of `target` to display units."""
    return get_family_display(target).get_scale(get_risk_denominator(model))


def build_target_display(result: PatientResult, target: Target | None = None) -> TargetDisplay:
    """Return the display values of `target`, by default the main outcome."""
    target = target or result.model.targets.main
    scale = get_display_scale(result.model, target)
    return TargetDisplay(
        UnitFormatter(result.model),
        target,
        scale,
        result.get_baseline(target) * scale,
        {arm: effect.rescale(scale) for arm, effect in result.estimate_effects(target).items()},
        {
            arm: effect.rescale(scale)
            for arm, effect in result.estimate_average_effects(target).items()
        },
    )


def build_net_health_display(result: PatientResult) -> TargetDisplay:
    """Return the display values of net health, in equivalent units of the main outcome."""
    display, gains = (
        build_target_display(result),
        result.estimate_combination(result.utility.health),
    )
    scale = display.target.sign * display.scale
    return replace(display, effects={arm: gain.rescale(scale) for arm, gain in gains.items()})
