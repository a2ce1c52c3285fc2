"""A card for each outcome and for the cost, comparing the arms."""

from dataclasses import dataclass

from markupsafe import Markup

from ite_core._util.text import capitalise_first
from ite_core.decision.patient.result import PatientResult
from ite_core.reporting.aid.rendering import render_component
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text.answer import describe_number_needed_to_treat
from ite_core.reporting.text.scope import describe_excluded_harms
from ite_core.reporting.text.target_display import TargetDisplay, build_target_display
from ite_core.reporting.text.trade_off import build_net_summaries
from ite_core.reporting.text.units import format_arm_names
from ite_core.sampling.estimate import Estimate


@dataclass(frozen=True)
class IntervalRow:
    """A row of an interval plot. `position` is in percent of the plot's width."""

    name: str
    status: str
    arm: int
    position: Estimate


@dataclass(frozen=True)
class OutcomePanel:
    """The view model of one target's card, comparing `arm` with the comparator."""

    result: PatientResult
    display: TargetDisplay
    arm: int

    @property
    def tone(self) -> str:
        return "good" if self.display.effects[self.arm].estimate * self._sign > 0 else "bad"

    @property
    def bar_widths(self) -> dict[int, float]:
        """Bar widths by arm, in percent of the longest. All are 0 if any value is negative."""
        levels = self.display.levels
        max_level = max(levels.values()) if min(levels.values()) >= 0 else 0
        return {arm: 100 * level / max_level if max_level else 0 for arm, level in levels.items()}

    @property
    def icon_counts(self) -> tuple[int, int, int]:
        """The counts with the event on both arms, on exactly one, and on neither."""
        min_count, max_count = sorted(int(self.display.levels[arm]) for arm in (0, self.arm))
        return min_count, max_count - min_count, self.display.denominator - max_count

    @property
    def interval_rows(self) -> list[IntervalRow]:
        """The rows of the interval plot, with favourable effects to the right.

        With over two arms and one health outcome, there is a row for each arm. Otherwise the rows
        are this patient's effect and the ATE, or there are none for a risk or the cost.
        """
        result, display = self.result, self.display
        arm_names = format_arm_names(result.model)
        if arm_names[2:] and result.model.targets.health == [display.target]:
            rows = [
                (arm_names[arm], result.get_status(arm), arm, display.effects[arm])
                for arm in result.supported_arms
            ]
        elif display.denominator or display.target.is_cost:
            return []
        else:
            rows = [
                ("People like this", "", self.arm, display.effects[self.arm]),
                ("Average patient", "", 0, display.average_effects[self.arm]),
            ]
        axis_limit = max(max(-effect.low, effect.high) for *_, effect in rows) or 1
        return [
            IntervalRow(
                name, status, arm, effect.rescale(46 * self._sign / axis_limit).shift_by(50)
            )
            for name, status, arm, effect in rows
        ]

    @property
    def note(self) -> str:
        if self.display.target.is_cost:
            return f"{capitalise_first(wording.describe_quadrant(self.result, self.arm))}."
        return describe_number_needed_to_treat(self.display, self.arm)

    @property
    def _sign(self) -> int:
        return self.display.target.sign


def render_outcomes(result: PatientResult, arm: int) -> Markup:
    panels = [
        OutcomePanel(result, build_target_display(result, target), arm)
        for target in result.model.targets
    ]
    return render_component("outcomes", panels=panels, names=format_arm_names(result.model))


def render_net_summaries(result: PatientResult, arm: int) -> Markup:
    """Render the net summaries separately, so that a slider does not re-render the icon arrays."""
    note = (
        f"{wording.describe_unpersonalised_targets(result)} {describe_excluded_harms(result.model)}"
    )
    return render_component("balance", balances=build_net_summaries(result, arm), note=note)
