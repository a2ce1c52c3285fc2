"""Weights that combine targets into health and cost, and those into net benefit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.target import Targets


def make_net_benefit_weights(wtp: float) -> Floats:
    """Return weights on (health gain, extra cost) for net monetary benefit: wtp * gain - cost.

    Unlike their ratio it is linear, so intervals carry over (Stinnett and Mullahy 1998).
    """
    return np.array([wtp, -1.0])


def check_amount(description: str, amount: object) -> None:
    if not isinstance(amount, Real) or not 0 <= float(amount) < np.inf:
        raise InputError(f"The {description} must be a number from 0 up, not {amount!r}.")


@dataclass(frozen=True)
class Utility:
    """An additive utility function. Each property is a vector of weights on the targets."""

    targets: Targets
    weights: Mapping[str, float] = field(default_factory=dict)  # override `Target.weight`
    wtp: float | None = None  # for one unit of the main outcome

    def __post_init__(self) -> None:
        secondary_names = [target.name for target in self.targets.secondary_outcomes]
        if not isinstance(self.weights, Mapping):
            raise InputError("Give weights by outcome, such as {'bleed': 1.5}.")
        for name, weight in self.weights.items():
            if name not in secondary_names:
                raise InputError(
                    f"{name!r} takes no weight. The main outcome's is 1, and the other outcomes "
                    f"are {format_values(secondary_names) or 'none'}."
                )
            check_amount(f"weight of {name!r}", weight)
        if self.wtp is not None:
            if not self.targets.cost:
                raise InputError(
                    "This study has no cost, so there is no net benefit. Leave out wtp."
                )
            check_amount("willingness to pay", self.wtp)

    @property
    def health(self) -> Floats:
        """Net health: the weighted sum of the gains, in the main outcome's unit."""
        return np.array(
            [
                0.0
                if target.is_cost
                else target.sign * self.weights.get(target.name, target.weight)
                for target in self.targets
            ]
        )

    @property
    def cost(self) -> Floats:
        return np.array([float(target.is_cost) for target in self.targets])

    @property
    def axis_names(self) -> list[str]:
        return ["health", "cost"] if self.targets.cost else ["health"]

    @property
    def axes(self) -> Floats:
        """A row for health gained and, where there is a cost, one for extra cost."""
        return np.array([self.health, self.cost] if self.targets.cost else [self.health])

    @property
    def net_benefit(self) -> Floats:
        if self.wtp is None:
            raise InputError(
                "Net benefit needs a price for health. Give wtp, the willingness to pay."
            )
        return make_net_benefit_weights(self.wtp) @ self.axes

    @property
    def objective(self) -> Floats:
        """The decision objective: net benefit if `wtp` is set, and otherwise net health."""
        return self.health if self.wtp is None else self.net_benefit
