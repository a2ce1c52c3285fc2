"""The grid's steps, merged into periods that each hold enough events to learn a hazard from."""

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.outcomes.survival.follow_up import KNOT_SPACING, STEP_COUNT
from ite_core.privacy.aggregates import MIN_CELL_SIZE, find_pool_starts
from ite_core.storage.records import record

_MAX_PERIODS = 16


@record("periods")
class Periods:
    period: Integers  # (steps,), the period that each step lies in
    fractions: Floats  # (steps,), each step's fraction of its period's cumulative hazard
    is_pooled: bool = False  # if False, `fractions` is positive only in steps with an event

    @property
    def count(self) -> int:
        return int(self.period[-1]) + 1

    @property
    def step_weights(self) -> Floats:
        """The (periods, steps) matrix that maps periods' cumulative hazards to steps'."""
        return (self.period == np.arange(self.count)[:, None]) * self.fractions

    def to_horizon(self) -> Periods:
        return Periods(self.period[: STEP_COUNT + 1], self.fractions[: STEP_COUNT + 1])

    def pool_events(self, start_step: int = 0) -> Periods:
        """Return periods that a model file may hold, which show no single event's step.

        A period's hazard is spread evenly, unless ten or more events are tied in one step of it.
        Its last step holds an event, so a boundary between long periods moves to a fixed knot.
        No hazard is spread over the steps up to `start_step`, which precede a landmark.
        """
        if self.is_pooled:
            return self
        ends = np.bincount(self.period).cumsum() - 1
        event_steps = np.bincount(self.period, self.fractions > 0)
        is_tied = (event_steps == 1) & (self.count > 1)
        is_long = np.diff(ends, prepend=start_step) >= KNOT_SPACING
        is_movable = np.r_[is_long[:-1] & is_long[1:] & ~is_tied[:-1] & ~is_tied[1:], False]
        ends = np.where(is_movable, np.round(ends / KNOT_SPACING) * KNOT_SPACING, ends)
        steps = np.arange(len(self.period))
        period = np.searchsorted(ends, steps)
        fractions = np.where(
            is_tied[period], self.fractions, (steps > start_step) * (event_steps[period] > 0)
        )
        return Periods(period, fractions / np.bincount(period, fractions).clip(1e-12)[period], True)

    def compute_exposure(
        self, last_step: Integers, has_event: Flags, first_step: Integers | None = None
    ) -> tuple[Floats, Floats]:
        """Return event indicators and the fraction survived, each shaped (patients, periods)."""
        events = (self.period[last_step, None] == np.arange(self.count)) & has_event[:, None]
        elapsed = self.step_weights.cumsum(axis=1).T
        survived = elapsed[last_step] * (last_step >= 0)[:, None]
        if first_step is not None:
            step_before_entry = np.minimum(first_step - 1, last_step)
            survived -= elapsed[step_before_entry] * (step_before_entry >= 0)[:, None]
        return events.astype(float), np.where(events, 0, survived)


def build_periods(
    last_step: Integers, has_event: Flags, first_step: Integers | None = None
) -> Periods:
    """Return periods with about equal event counts, one of which ends at the horizon."""
    step_count = max(int(last_step.max()), STEP_COUNT) + 1
    events = np.bincount(last_step[has_event], minlength=step_count)
    at_risk = _count_reaching(last_step, step_count)
    if first_step is not None:
        at_risk = at_risk - _count_reaching(np.minimum(first_step - 1, last_step), step_count)
    min_events = max(events[: STEP_COUNT + 1].sum() / _MAX_PERIODS, MIN_CELL_SIZE)
    period = _merge_steps(events[: STEP_COUNT + 1], min_events)
    late_events = events[STEP_COUNT + 1 :]
    if len(late_events):
        period = np.r_[
            period,
            period[-1] + 1 + _merge_steps(late_events, max(min_events, late_events.sum() / 4)),
        ]
    hazard = -np.log1p(-events / (at_risk + 0.5))
    return Periods(period, hazard / np.bincount(period, hazard).clip(1e-12)[period])


def _count_reaching(steps: Integers, step_count: int) -> Integers:
    """Return the number of `steps` that are at least each index below `step_count`."""
    return np.bincount(steps[steps >= 0], minlength=step_count)[::-1].cumsum()[::-1]


def _merge_steps(events: Integers, min_events: float) -> Integers:
    """Return the period index of each step, with at least `min_events` in each period."""
    return (
        np.searchsorted(find_pool_starts(events, min_events), np.arange(len(events)), side="right")
        - 1
    )
