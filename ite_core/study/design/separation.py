"""Detection of covariates that separate the arms, or whose missingness separates the outcome."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.study.design.sites import is_cluster_assigned

# Judgements. An arm's absence from a group is structural if its expected count there is at least
# this, and the probability that none of the group's units gets the arm is below the level.
_MIN_EXPECTED_COUNT = 20
_SIGNIFICANCE_LEVEL = 1e-3
# Judgements too. Poor baseline health raises the odds of a missing value, but seldom by this much.
_MIN_MISSING_PROPORTION = 0.8
_MIN_ODDS_RATIO = 4.0


@dataclass(frozen=True)
class Assignment:
    arm: Integers
    units: Integers  # as `get_assignment_units` returns them

    def is_withheld(self, arm: int, mask: Flags) -> bool:
        """Return whether `arm` is structurally absent from the patients in `mask`."""
        in_arm = self.arm == arm
        if mask.sum() * in_arm.mean() < _MIN_EXPECTED_COUNT or in_arm[mask].any():
            return False
        proportion = self._count_units(in_arm) / self._count_units(in_arm | ~in_arm)
        return bool((1 - proportion) ** self._count_units(mask) < _SIGNIFICANCE_LEVEL)

    def find_arm_bounds(self, arm: int, numbers: Floats) -> tuple[float, float]:
        """Return the bounds of `numbers` within which `arm` is given; infinite with no rule."""
        arm_values = numbers[self.arm == arm]
        low, high = np.fmin.reduce(arm_values), np.fmax.reduce(arm_values)
        return (
            low if self.is_withheld(arm, numbers < low) else -np.inf,
            high if self.is_withheld(arm, numbers > high) else np.inf,
        )

    def is_separated_by(self, codes: Floats, is_categorical: bool) -> bool:
        """Return whether `codes` separate the arms. A few levels that lack an arm may be strata."""
        arms, is_missing = range(self.arm.max() + 1), np.isnan(codes)
        groups = [is_missing, ~is_missing]
        if is_categorical:
            labels = np.unique(codes, return_inverse=True)[1]
            if labels.max() > 1 and not is_cluster_assigned(self.arm, labels):
                return False
            groups += [labels == label for label in range(labels.max() + 1)]
        elif np.isfinite([self.find_arm_bounds(arm, codes) for arm in arms]).any():
            return True
        return any(self.is_withheld(arm, group) for arm in arms for group in groups)

    def _count_units(self, mask: Flags) -> int:
        return int(np.count_nonzero(np.bincount(self.units[mask])))


def is_recorded_after_outcome(is_missing: Flags, harm: Floats) -> bool:
    """Return whether nearly all with `harm` lack the value, as when only survivors are measured.

    Adjusting for such missingness would adjust for the outcome, and mask part of the effect. Its
    odds ratio is tested by the lower limit of Woolf's 95% interval.
    """
    counts = 0.5 + np.array(
        [
            [(rows & (harm == outcome)).sum() for rows in (~is_missing, is_missing)]
            for outcome in (0, 1)
        ]
    )
    odds = counts[:, 1] / counts[:, 0]
    lower_limit = odds[1] / odds[0] / np.exp(2 * np.sqrt((1 / counts).sum()))
    return bool(
        counts[1, 1] >= _MIN_MISSING_PROPORTION * counts[1].sum() and lower_limit >= _MIN_ODDS_RATIO
    )
