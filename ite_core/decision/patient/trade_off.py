"""One patient's preferred arm as a function of a utility weight."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise

from ite_core._util.arrays import Floats
from ite_core.decision.patient.result import PatientResult
from ite_core.outcomes.target import Target
from ite_core.sampling.estimate import Estimate


@dataclass(frozen=True)
class ArmPreference:
    arm: int  # the one with the highest estimate
    overlapping_arms: list[int]  # arms whose intervals overlap that of `arm`


@dataclass(frozen=True)
class SwitchPoint:
    weight: float
    arm_before: int
    arm_after: int


def find_preferred_arm(result: PatientResult, weights: Floats | None = None) -> ArmPreference:
    """Return the arm with the highest utility. `weights` defaults to those of `result.utility`.

    The correlation between two arms' errors is unknown, so only disjoint intervals are decisive.
    """
    advantages = _estimate_advantages(
        result, result.utility.objective if weights is None else weights
    )
    best = max(advantages, key=lambda arm: advantages[arm].estimate)
    best_lower_limit = advantages.pop(best).low
    return ArmPreference(
        best, [arm for arm, other in advantages.items() if other.high >= best_lower_limit]
    )


def _estimate_advantages(result: PatientResult, weights: Floats) -> dict[int, Estimate]:
    return {0: Estimate(0.0, 0.0, 0.0)} | result.estimate_combination(weights)


@dataclass(frozen=True)
class TradeOff:
    """Target weights `start + w * slope`, for a weight w from 0 to `max_weight`."""

    result: PatientResult
    start: Floats
    slope: Floats
    max_weight: float

    @classmethod
    def with_cost(cls, result: PatientResult, reference: float) -> TradeOff:
        """Return the trade-off w * reference * health - (1 - w) * cost.

        This is (1 - w) times the net benefit at the price that w implies, so it has the same sign
        and is finite at w = 1.
        """
        health, cost = result.utility.health, result.utility.cost
        return cls(result, -cost, reference * health + cost, 1.0)

    @classmethod
    def with_outcome(cls, result: PatientResult, outcome: Target, max_weight: float) -> TradeOff:
        """Return the trade-off that varies the weight of `outcome` and fixes all others."""
        utility = result.utility
        start, unit = (
            replace(utility, weights={**utility.weights, outcome.name: weight}).objective
            for weight in (0.0, 1.0)
        )
        return cls(result, start, unit - start, max_weight)

    def evaluate_at(self, weight: float) -> ArmPreference:
        return find_preferred_arm(self.result, self.start + weight * self.slope)

    def find_switch_points(self) -> list[SwitchPoint]:
        """Return the weights at which the preferred arm changes. Utility is linear in w."""
        starts, ends = (
            _estimate_advantages(self.result, self.start + weight * self.slope)
            for weight in (0, self.max_weight)
        )
        crossings = {0.0, self.max_weight}
        for arm, other in combinations(starts, 2):
            start_gap, end_gap = (
                side[arm].estimate - side[other].estimate for side in (starts, ends)
            )
            if start_gap * end_gap < 0:
                crossings.add(self.max_weight * start_gap / (start_gap - end_gap))
        best_arms = [
            (low, self.evaluate_at((low + high) / 2).arm)
            for low, high in pairwise(sorted(crossings))
        ]
        return [
            SwitchPoint(weight, before, after)
            for (_, before), (weight, after) in pairwise(best_arms)
            if before != after
        ]
