"""The wording and display scale of each family of targets."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from ite_core.outcomes.family import Family, Risk
from ite_core.outcomes.target import Target

DEFAULT_DENOMINATOR = 100
_RARE_RISK_DENOMINATOR = 1000
# Below this average risk, counts per 100 would round effects to 0.
_RARE_RISK_THRESHOLD = 0.1

type ObservedChart = Literal["histogram", "event_rates"]


@dataclass(frozen=True)
class FamilyDisplay:
    """Displays a target as an amount in its own unit. Subclasses override what differs."""

    target: Target

    mean_noun: ClassVar[str] = "expected outcome"
    mean_prefix: ClassVar[str] = ""  # turns the target's label into the name of its mean
    neutral_prefix: ClassVar[str] = ""  # likewise, in a sentence that must not imply harm
    decrease_word: ClassVar[str] = "less"
    observed_chart: ClassVar[ObservedChart] = "histogram"
    shows_number_needed_to_treat: ClassVar[bool] = False
    # If less is better, exports hold `reversal_origin` minus the mean, so that more is better.
    reversal_origin: ClassVar[int] = 0
    reversal_prefix: ClassVar[str] = "minus "

    @property
    def better_word(self) -> str:
        """The comparative in "... is better"."""
        return self.target.better

    @property
    def export_unit(self) -> str:
        """The unit of an unscaled mean."""
        return self.target.unit

    @property
    def health_unit(self) -> str:
        """The denominator of a willingness to pay, such as "QALY gained" or "event averted"."""
        unit = self.target.unit or f"unit of {self.target.label}"
        singular_unit = (
            unit.removesuffix("s") if unit.endswith(("Ys", "days", "years", "points")) else unit
        )
        return f"{singular_unit} {'gained' if self.target.sign > 0 else 'less'}"

    def select_denominator(self, max_mean: float) -> int:
        """Return the number of people needed to show `max_mean` as a frequency, or 0 if unused."""
        return 0

    def get_scale(self, denominator: int = DEFAULT_DENOMINATOR) -> int:
        """Return the factor from a mean to display units, with frequencies per `denominator`."""
        return 1

    def format_unit(self, denominator: int = DEFAULT_DENOMINATOR) -> str:
        """Return the unit of a mean after multiplication by `get_scale(denominator)`."""
        return self.target.unit

    def get_value_label(self, value: float) -> str | None:
        """Return the label of one patient's observed `value`, or None to show it as a number."""
        return None

    def format_mean_phrase(self, name: str) -> str:
        """Return a noun phrase for the mean of `name`, such as "the risk of stroke"."""
        return name

    def format_unit_phrase(self, name: str, plural_suffix: str) -> str:
        """Return a noun phrase for one unit of `name`, such as "case of stroke"."""
        unit = self.target.unit
        return f"unit{plural_suffix} of {name}" + (f" ({unit})" if unit else "")


class RiskDisplay(FamilyDisplay):
    """Displays a risk as a natural frequency, such as "18 in 100"."""

    mean_noun = "risk"
    mean_prefix = "risk of "
    neutral_prefix = "the chance of "
    decrease_word = "fewer"
    observed_chart = "event_rates"
    shows_number_needed_to_treat = True
    reversal_origin = 1
    reversal_prefix = "one minus the risk of "

    @property
    def better_word(self) -> str:
        return "more" if self.target.sign > 0 else "fewer"

    @property
    def export_unit(self) -> str:
        return "risk"

    @property
    def health_unit(self) -> str:
        return "extra event" if self.target.sign > 0 else "event averted"

    def select_denominator(self, max_mean: float) -> int:
        return _RARE_RISK_DENOMINATOR if max_mean < _RARE_RISK_THRESHOLD else DEFAULT_DENOMINATOR

    def get_scale(self, denominator: int = DEFAULT_DENOMINATOR) -> int:
        return denominator

    def format_unit(self, denominator: int = DEFAULT_DENOMINATOR) -> str:
        return f"in {denominator:,}"

    def get_value_label(self, value: float) -> str | None:
        return "happened" if value else "did not happen"

    def format_mean_phrase(self, name: str) -> str:
        return f"the {'chance' if self.target.sign > 0 else 'risk'} of {name}"

    def format_unit_phrase(self, name: str, plural_suffix: str) -> str:
        return f"case{plural_suffix} of {name}"


_DISPLAY_BY_FAMILY: dict[type[Family], type[FamilyDisplay]] = {Risk: RiskDisplay}


def get_family_display(target: Target) -> FamilyDisplay:
    """Return the display of `target`. A family without its own is displayed as an amount."""
    return _DISPLAY_BY_FAMILY.get(type(target.family), FamilyDisplay)(target)
