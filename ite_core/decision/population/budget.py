"""Allocate treatment to maximise health under a budget constraint."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.decision.population.frontier import compute_frontier
from ite_core.decision.population.patients import PolicyData
from ite_core.errors import InputError
from ite_core.sampling.design import SamplingDesign


@dataclass(frozen=True)
class Budget:
    """A limit on spending above the cost of giving every eligible patient the comparator.

    Parameters
    ----------
    total
        The budget, or None for no limit.
    eligible
        The number of eligible patients, who are assumed to resemble the study's.

    Raises
    ------
    InputError
        If `total` is negative or not finite, or `eligible` is outside 1 to 10 billion.
    """

    total: float | None = None
    eligible: int = 1000

    def __post_init__(self) -> None:
        if self.total is not None and not 0 <= self.total < np.inf:
            raise InputError(f"The budget must be a number from 0 up, not {self.total!r}.")
        if not 1 <= self.eligible <= 10**10:
            raise InputError(f"Give from 1 to 10 billion eligible patients, not {self.eligible!r}.")

    def list_totals(self, full_cost: float) -> list[float]:
        """Return rounded totals from 0 to cover `full_cost` per patient, including `total`."""
        unrounded_step = full_cost * self.eligible / 5
        magnitude = 10.0 ** np.floor(np.log10(unrounded_step or 1) - 0.5)
        step = np.ceil(unrounded_step / magnitude) * magnitude
        return sorted({*(step * np.arange(6)).tolist(), self.total or 0.0})


class BudgetAllocation:
    """A greedy solver of the linear programme: maximise health within a budget, harming no one.

    Each patient starts on their cheapest non-harmful arm, so savings are realised first. Upgrades
    are then funded in increasing order of incremental cost-effectiveness ratio (ICER).
    """

    def __init__(self, increments: Floats, sampling_design: SamplingDesign) -> None:
        """`increments` holds incremental health and cost, shaped (patients, arms, 2)."""
        # Round so that floating-point error cannot rank equal predictions.
        scales = np.abs(increments).max(axis=(0, 1)).clip(1e-300)
        increments = (increments / scales).round(12) * scales
        self._frontier = efficient = compute_frontier(increments, increments[..., 0] >= 0)
        costs = np.take_along_axis(increments[..., 1], efficient.arms, axis=1)
        costs = costs * sampling_design.relative_weights[:, None] / len(increments)
        is_finite = efficient.icers < np.inf
        self._prices, tier = np.unique(efficient.icers[is_finite], return_inverse=True)
        tier_costs = np.bincount(tier, np.diff(costs)[is_finite])
        self._cumulative_costs = costs[:, 0].sum() + np.r_[0, tier_costs.cumsum()]

    @property
    def full_cost(self) -> float:
        """The per-patient budget above which health no longer increases."""
        return float(self._cumulative_costs[-1])

    def allocate_budget(self, budget: float) -> Floats:
        """Return arm probabilities, (patients, arms). Ties are randomised, ignoring row order."""
        efficient = self._frontier
        tier = int(np.searchsorted(self._cumulative_costs, budget, side="right")) - 1
        if tier < len(self._prices):
            fraction = (budget - self._cumulative_costs[tier]) / (
                self._cumulative_costs[tier + 1] - self._cumulative_costs[tier]
            )
            price = self._prices[tier]
            step_probabilities = (efficient.icers < price) + fraction * (efficient.icers == price)
        else:
            step_probabilities = (efficient.icers < np.inf).astype(float)
        stop_probabilities = -np.diff(step_probabilities, prepend=1, append=0)
        choice, rows = np.zeros(stop_probabilities.shape), np.arange(len(stop_probabilities))
        for arms, probabilities in zip(efficient.arms.T, stop_probabilities.T, strict=True):
            choice[rows, arms] += probabilities
        return choice


@dataclass(frozen=True)
class CrossFittedAllocation:
    """Per-fold allocations. Budgets are per patient in the population, funded or not."""

    patients: PolicyData
    allocations: Sequence[BudgetAllocation]  # by fold

    @property
    def full_cost(self) -> float:
        return max(0.0, *(allocation.full_cost for allocation in self.allocations))

    def allocate_budget(self, budget: float) -> Floats:
        probabilities = np.zeros(self.patients.received.shape)
        for fold, allocation in zip(self.patients.fold_masks, self.allocations, strict=True):
            probabilities[fold] = allocation.allocate_budget(budget)
        return probabilities


def fit_allocations(patients: PolicyData) -> CrossFittedAllocation:
    return CrossFittedAllocation(
        patients,
        [
            BudgetAllocation(patients.predicted[fold], patients.sampling_design.take(fold))
            for fold in patients.fold_masks
        ],
    )
