"""The cost-effectiveness efficiency frontier."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class Frontier:
    """For each patient, the arms that no arm or mixture of arms dominates on health and cost."""

    arms: Integers  # (patients, arms), cheapest first; the last repeats once no step is left
    icers: Floats  # (patients, arms − 1): each step's ICER; infinite where there is no step


def compute_frontier(increments: Floats, is_allowed: Flags | bool = True) -> Frontier:
    """Return the frontier under extended dominance (Karlsson and Johannesson 1996).

    `increments` holds health and cost, shaped (patients, arms, 2). From the cheapest arm, each step
    goes to the more effective arm with the lowest incremental cost-effectiveness ratio (ICER).
    The increments are treated as known, and arms as divisible.
    """
    health, cost = increments[..., 0], np.where(is_allowed, increments[..., 1], np.inf)
    rows = np.arange(len(increments))
    arms = [np.where(cost == cost.min(axis=1, keepdims=True), health, -np.inf).argmax(axis=1)]
    icers = []
    for _ in range(increments.shape[1] - 1):
        gain, extra_cost = (axis - axis[rows, arms[-1], None] for axis in (health, cost))
        ratios = np.divide(extra_cost, gain, out=np.full(gain.shape, np.inf), where=gain > 0)
        icers.append(ratios.min(axis=1))
        arms.append(np.where(icers[-1] < np.inf, ratios.argmin(axis=1), arms[-1]))
    # Rounding error could otherwise reorder three collinear arms.
    return Frontier(np.column_stack(arms), np.maximum.accumulate(np.column_stack(icers), axis=1))
