"""The quantity to explain: a target or a utility, as an effect or as one arm's mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.explain.case import Explainable
from ite_core.outcomes.target import COST, OUTCOME, Targets
from ite_core.outcomes.utility import Utility
from ite_core.tables.cells import Label, encode_labels

NET_HEALTH, NET_BENEFIT = "net-health", "net-benefit"
EFFECT, ARM, COMPARATOR = SIDES = ("effect", "arm", "comparator")


@dataclass(frozen=True)
class Quantity:
    measure: str = OUTCOME  # a target's name, NET_HEALTH or NET_BENEFIT
    side: str = EFFECT
    arm: int = 1  # an index into the model's arms
    wtp: float | None = None
    outcome_weights: tuple[tuple[str, float], ...] = ()

    @property
    def name(self) -> str:
        return self.measure if self.side == EFFECT else f"{self.measure}-{self.side}"

    def get_target_weights(self, targets: Targets) -> Floats:
        utility = Utility(targets, dict(self.outcome_weights), self.wtp)
        if self.measure == NET_BENEFIT:
            return utility.net_benefit
        return (
            utility.health
            if self.measure == NET_HEALTH
            else targets.make_unit_weights(targets[self.measure])
        )

    def get_output_weights(self, model: Explainable) -> Floats:
        """Return the quantity's weights on the outputs, of shape (arms, targets)."""
        arm_weights = np.zeros(len(model.arms))
        arm_weights[[0, self.arm]] = self.side != EFFECT, self.side != COMPARATOR
        return np.outer(arm_weights, self.get_target_weights(model.targets))


def list_measures(targets: Targets) -> list[str]:
    """Return the names of all explainable measures for `targets`."""
    return (
        targets.names
        + [NET_HEALTH] * bool(targets.secondary_outcomes)
        + [NET_BENEFIT] * bool(targets.cost)
    )


def parse_quantity(model: Explainable, name: str, arm: Label | None, utility: Utility) -> Quantity:
    """Return the Quantity for the `target` and `arm` arguments of `Model.explain`."""
    choices = {
        Quantity(measure, side).name: (measure, side)
        for measure in list_measures(model.targets)
        for side in SIDES
    }
    if name not in choices:
        if str(name).startswith((COST, NET_BENEFIT)) and not model.targets.cost:
            raise InputError(f"This study has no cost, so there is no {name}. Explain the outcome.")
        raise InputError(f"There is no target {name!r}. Choose from {', '.join(choices)}.")
    arm_index = _find_arm_index(model.arms, arm)
    return Quantity(*choices[name], arm_index, utility.wtp, tuple(utility.weights.items()))


def make_utility_quantity(utility: Utility, side: str, arm: int) -> Quantity:
    """Return the Quantity that `utility` maximises, in an interpretable unit."""
    measure = NET_BENEFIT if utility.wtp else COST
    if utility.wtp is None:
        measure = NET_HEALTH if utility.targets.secondary_outcomes else OUTCOME
    return Quantity(measure, side, arm, utility.wtp, tuple(utility.weights.items()))


def _find_arm_index(arms: list[Label], arm: Label | None) -> int:
    if arm is None and len(arms) == 2:
        return 1
    arm_index = np.nan if arm is None else encode_labels(pd.Series([arm]), arms)[0][0]
    if not arm_index > 0:
        raise InputError(
            f"Give the arm to set against {arms[0]!r}. Choose from {format_values(arms[1:])}."
        )
    return int(arm_index)
