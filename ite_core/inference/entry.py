"""The model of delayed entry (left truncation), and the probability of being under observation.

It assumes that entry and censoring are independent of the event time, given the arm and covariates.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.sampling import subsample_rows
from ite_core.aipw import MIN_OBSERVATION_PROBABILITY
from ite_core.estimators.hazard.model import Hazard, fit_hazard
from ite_core.outcomes.survival.follow_up import STEP_COUNT, Timeline

_MIN_EXPECTED_ENTRANTS = 5  # bounds a weight at a fifth of its arm's size
_MIN_SURVIVAL = 1e-6
_MAX_FIT_ROWS = 10_000  # a time budget; every row is an entry, so this is 10,000 events


@dataclass(frozen=True)
class EntryModel:
    """The distribution of the step of entry among the study's patients, given arm and features."""

    immediate: Hazard  # of entry at time 0
    delayed: Hazard | None  # of entry among the others; None if there are none
    calibration: Floats  # (arms, steps): the observed over the predicted number of entries
    min_entered: Floats  # (arms,)

    def predict_observation_probability(
        self, features: Floats, arm: Integers, exit_hazard: Floats, censoring_hazard: Floats
    ) -> Floats:
        """Return G_k = P(at risk in step k) / S_k, shaped (patients, steps).

        S_k is the probability of no event of any cause before step k, from `exit_hazard`. With
        p_k the probability of entry in step k and c_k the `censoring_hazard`, the risk set obeys

            G_k = G_(k-1) (1 - c_k) + p_k / S_k

        G_k is the probability of being under observation divided by that of surviving to entry,
        so it may exceed 1. Censoring may depend on the time of entry.
        """
        survival = np.cumprod(np.column_stack([np.ones(len(arm)), 1 - exit_hazard[:, :-1]]), axis=1)
        entering = _predict_entries(self.immediate, self.delayed, features, arm)
        entering *= self.calibration[arm] / survival.clip(_MIN_SURVIVAL)
        observed = entering.copy()
        for step in range(1, STEP_COUNT + 1):
            observed[:, step] += observed[:, step - 1] * (1 - censoring_hazard[:, step])
        # The floor for censoring is relative to the entrants, so sparse entry widens intervals.
        floor = MIN_OBSERVATION_PROBABILITY * entering.cumsum(axis=1).clip(max=1)
        return np.maximum(observed, floor).clip(self.min_entered[arm, None])


def fit_entry_model(
    features: Floats, arm: Integers, arm_count: int, timeline: Timeline, seed: int
) -> EntryModel:
    """Fit the distribution of `timeline.first_step`.

    It reads no event, so one fit serves every fold.
    """
    assert timeline.first_step is not None
    # A patient with no time at risk before the horizon never enters.
    has_entered = timeline.first_step <= timeline.last_step.clip(max=STEP_COUNT)
    entry_step = np.where(has_entered, timeline.first_step, STEP_COUNT)
    rows = subsample_rows(np.arange(len(arm)), _MAX_FIT_ROWS, seed)
    immediate = fit_hazard(
        features[rows], arm[rows], arm_count, np.zeros_like(rows), entry_step[rows] == 0
    )
    late_rows = subsample_rows(np.flatnonzero(entry_step > 0), _MAX_FIT_ROWS, seed)
    delayed = (
        fit_hazard(
            features[late_rows],
            arm[late_rows],
            arm_count,
            entry_step[late_rows],
            has_entered[late_rows],
        )
        if has_entered[late_rows].any()
        else None
    )
    # The hazard model shrinks the arms' differences over time, so each arm's totals are restored.
    observed = np.zeros((arm_count, STEP_COUNT + 1))
    np.add.at(observed, (arm[has_entered], entry_step[has_entered]), len(rows) / len(arm))
    predicted = np.eye(arm_count)[arm[rows]].T @ _predict_entries(
        immediate, delayed, features[rows], arm[rows]
    )
    min_entered = _MIN_EXPECTED_ENTRANTS / np.bincount(arm, minlength=arm_count).clip(1)
    return EntryModel(
        immediate,
        delayed,
        observed / predicted.clip(1e-12),
        min_entered.clip(max=MIN_OBSERVATION_PROBABILITY),
    )


def _predict_entries(
    immediate: Hazard, delayed: Hazard | None, features: Floats, arm: Integers
) -> Floats:
    """Return the uncalibrated probability of entry in each step, shaped (patients, steps)."""
    hazard = np.zeros((len(arm), STEP_COUNT + 1))
    if delayed:
        hazard += delayed.predict_step_hazards(features, arm)
    hazard[:, 0] = -np.expm1(
        -immediate.predict_period_hazards(features)[np.arange(len(arm)), arm, 0]
    )
    return -np.diff(np.cumprod(1 - hazard, axis=1), axis=1, prepend=1)
