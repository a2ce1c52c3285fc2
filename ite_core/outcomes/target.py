"""Targets: the outcomes and cost whose mean under each arm is estimated."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.censored import AccruedCost, TimeToEvent
from ite_core.outcomes.family import Family
from ite_core.outcomes.measures import Measure, NumericMeasure
from ite_core.storage.records import record

# The names of the main outcome and the cost. Any other outcome is named after its column.
OUTCOME, COST = "outcome", "cost"


@record("target")
class Target:
    """The estimand is E[Y(a) | X = x] for each arm a, and effects are differences of those."""

    name: str
    label: str
    unit: str  # the currency, for a cost
    role: Literal["health", "cost"]
    sign: int  # 1 if more is better, and −1 if less is
    family: Family
    measure: Measure
    index: int  # on the last axis of every array of values
    weight: float = 1.0  # of one unit of gain, in units of the main outcome's

    @property
    def is_cost(self) -> bool:
        return self.role == "cost"

    @property
    def has_numeric_column(self) -> bool:
        """Whether the measure's column holds amounts, and not event labels or status codes."""
        return isinstance(self.measure, NumericMeasure | AccruedCost)

    @property
    def time_to_event(self) -> TimeToEvent | None:
        """The measure of a censored outcome."""
        return self.measure if isinstance(self.measure, TimeToEvent) else None

    @property
    def censored_by(self) -> TimeToEvent | None:
        """The follow-up that censors this target: its own or, for a cost, an outcome's."""
        return self.measure.until if isinstance(self.measure, AccruedCost) else self.time_to_event

    @property
    def better(self) -> str:
        return "higher" if self.sign > 0 else "lower"


@record("targets")
class Targets:
    """A study's targets, in index order."""

    members: tuple[Target, ...]

    def __iter__(self) -> Iterator[Target]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, name: str) -> Target:
        if name not in self.names:
            raise InputError(
                f"There is no target {name!r}. Choose from {format_values(self.names)}."
            )
        return self.members[self.names.index(name)]

    @property
    def names(self) -> list[str]:
        return [target.name for target in self]

    @property
    def main(self) -> Target:
        """The outcome in whose unit health is measured and priced."""
        return self[OUTCOME]

    @property
    def health(self) -> list[Target]:
        return [target for target in self if not target.is_cost]

    @property
    def secondary_outcomes(self) -> list[Target]:
        return [target for target in self.health if target.name != OUTCOME]

    @property
    def cost(self) -> Target | None:
        return next((target for target in self if target.is_cost), None)

    def format_subject(self, target: Target) -> str:
        """Return the noun for `target` in "the effect on ...". A sole outcome is "health"."""
        return target.role if target.is_cost or not self.secondary_outcomes else f"“{target.label}”"

    def make_unit_weights(self, target: Target) -> Floats:
        """Return the one-hot weights that select `target`."""
        return np.eye(len(self))[target.index]

    def read_values(self, table: pd.DataFrame) -> Floats:
        """Return the values in `table`, shaped (patients, targets), with NaN where missing."""
        return np.column_stack([target.measure.read_values(table) for target in self])
