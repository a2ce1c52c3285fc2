"""Predictions for a set of patients, with their covariance and support."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ite_core._util.arrays import Flags, Floats
from ite_core.inference.scores import compute_contrasts
from ite_core.outcomes.target import Target
from ite_core.outcomes.utility import Utility
from ite_core.sampling.estimate import Z_95
from ite_core.study.blueprint import Blueprint, BlueprintMixin
from ite_core.support.grading import NONE, SupportGrades

LIKELY_BENEFIT = "likely benefit"
TOO_CLOSE = "too close to call"
LIKELY_HARM = "likely harm"
CANNOT_SAY = "cannot say"

# A missed marker makes for large errors, so probabilities come from Student's t, scaled to agree
# with the 95% interval. Its degrees of freedom were chosen by calibration: benchmarks/honesty.py.
_DEGREES_OF_FREEDOM = 6
_TAIL_PROBABILITY = 0.025
_TAIL_SCALE = stdtrit(_DEGREES_OF_FREEDOM, 1 - _TAIL_PROBABILITY) / Z_95

Interval = tuple[Floats, Floats, Floats]  # estimate, low and high, each (patients, arms − 1)


@dataclass(frozen=True)
class Assessment(BlueprintMixin):
    """Estimates exist for every patient, but must be displayed only where `supported`."""

    blueprint: Blueprint
    ids: pd.Index
    codes: Floats  # (patients, covariates)
    expected: Floats  # (patients, arms, targets)
    covariance: Floats  # (patients, arms − 1, targets, targets), of the effects
    support: SupportGrades

    @property
    def supported(self) -> Flags:
        """Whether each contrast with the comparator is supported, (patients, arms − 1)."""
        return self.support.contrast_grades < NONE

    def estimate_combination(self, weights: Floats) -> Interval:
        """Return a weighted sum of the effects on the targets, with its 95% limits.

        The limits imply no impossible mean, and lie within what the limits of the sum's parts
        allow: net benefit within net health and cost, and net health within each outcome.
        """
        estimate, standard_error = self._compute_moments(weights)
        parts = self._split_weights(weights)
        if parts:
            _, lower_bound, upper_bound = np.sum(
                [self.estimate_combination(part) for part in parts], axis=0
            )
        else:
            lower_bound, upper_bound = self._compute_possible_range(weights)
        margin = Z_95 * standard_error
        low, high = (
            np.maximum(estimate - margin, lower_bound),
            np.minimum(estimate + margin, upper_bound),
        )
        return estimate, low, high

    def estimate_effect(self, target: Target) -> Interval:
        return self.estimate_combination(self.targets.make_unit_weights(target))

    def probability(self, weights: Floats, above: float = 0.0) -> Floats:
        """Compute the probability that a weighted sum of the effects exceeds a threshold.

        With `Utility.health` it is the probability of benefit, or of a worthwhile one. It is about
        the average effect in similar patients, and is not one patient's own chance of benefiting.

        Parameters
        ----------
        weights
            The weight of each target, shaped (targets,).
        above
            The threshold.

        Returns
        -------
        ndarray of shape (patients, arms − 1)
            The probability for each arm against the comparator.
        """
        estimate, standard_error = self._compute_moments(weights)
        probability = stdtr(
            _DEGREES_OF_FREEDOM, (estimate - above) / standard_error.clip(1e-150) * _TAIL_SCALE
        )
        # At most one tail's probability lies beyond a limit, even a truncated one.
        _, low, high = self.estimate_combination(weights)
        probability = probability.clip(
            np.where(above < low, 1 - _TAIL_PROBABILITY, 0),
            np.where(above > high, _TAIL_PROBABILITY, 1),
        )
        lower_bound, upper_bound = self._compute_possible_range(weights)
        return np.where(above < lower_bound, 1.0, np.where(above > upper_bound, 0.0, probability))

    def _split_weights(self, weights: Floats) -> list[Floats]:
        """Split `weights` into health and cost, or else by target. One target has no parts."""
        is_cost = np.array([target.is_cost for target in self.targets])
        if weights[is_cost].any() and weights[~is_cost].any():
            return [weights * is_cost, weights * ~is_cost]
        return list(np.diag(weights)[weights != 0]) if np.count_nonzero(weights) > 1 else []

    def _compute_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the weighted sum's estimate and standard error."""
        variance = (self.covariance @ weights @ weights).clip(0)
        return compute_contrasts(self.expected) @ weights, np.sqrt(variance)

    def _compute_possible_range(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the weighted sum's minimum and maximum over the targets' possible means."""
        target_indices = np.flatnonzero(weights)
        estimate, ends = (
            compute_contrasts(self.expected) @ weights,
            self._error_bounds[..., target_indices] * weights[target_indices],
        )
        return estimate + ends.min(0).sum(-1), estimate + ends.max(0).sum(-1)

    @cached_property
    def _error_bounds(self) -> Floats:
        """Bounds on each effect's error, (2, patients, arms − 1, targets), given the comparator."""
        by_target = zip(self.targets, np.moveaxis(self.expected[:, 1:], 2, 0), strict=True)
        return np.stack(
            [target.family.compute_shift_bounds(means) for target, means in by_target], axis=-1
        )

    def classify_effects(self, utility: Utility | None = None) -> np.ndarray:
        """Return each contrast's status, (patients, arms − 1), from net health and not cost."""
        _, low, high = self.estimate_combination((utility or Utility(self.targets)).health)
        return np.select(
            [~self.supported, low > 0, high < 0],
            [CANNOT_SAY, LIKELY_BENEFIT, LIKELY_HARM],
            TOO_CLOSE,
        )

    def to_frame(self, utility: Utility, blank: bool = True) -> pd.DataFrame:
        """Return a row for each patient and each arm but the comparator."""
        contrast_count = len(self.arms) - 1
        columns: dict[str, Floats] = {}
        for target in self.targets:
            columns[f"{target.name}_comparator"] = self.expected[
                :, [0] * contrast_count, target.index
            ]
            columns[f"{target.name}_arm"] = self.expected[:, 1:, target.index]
            columns |= _name_interval_columns(f"{target.name}_effect", self.estimate_effect(target))
        if self.targets.secondary_outcomes:
            columns |= _name_interval_columns(
                "net_health", self.estimate_combination(utility.health)
            )
        if utility.wtp is not None:
            columns |= _name_interval_columns(
                "net_benefit", self.estimate_combination(utility.net_benefit)
            )
        columns["probability_of_benefit"] = self.probability(utility.health)
        is_displayed = self.supported | (not blank)
        return pd.DataFrame(
            {
                "patient": self.ids.to_flat_index().repeat(contrast_count),
                "arm": list(self.arms[1:]) * len(self.ids),
                **{
                    name: np.where(is_displayed, part, np.nan).ravel()
                    for name, part in columns.items()
                },
                "status": self.classify_effects(utility).ravel(),
                "notes": np.repeat(np.array(self.support.notes, dtype=object), contrast_count),
            }
        )


def _name_interval_columns(name: str, interval: Interval) -> dict[str, Floats]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
