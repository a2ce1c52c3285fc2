"""Follow-up times and exit causes, and their discretisation."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers

CENSORED, EVENT, COMPETING = range(3)

# Equal steps from 0 to the horizon. The grid depends on no patient's time, so it may be stored.
STEP_COUNT = 120
KNOT_SPACING = 5  # in steps; a stored curve changes its slope only at multiples of it
_MAX_HORIZON_MULTIPLE = 10  # later events say little about the horizon, and count as censored


def make_time_grid(horizon: float) -> Floats:
    return np.linspace(0, horizon, STEP_COUNT + 1)


@dataclass(frozen=True)
class FollowUp:
    """At a tied time events come first, so a patient censored then was at risk of them.

    A patient who entered after time 0 is at risk only after `entry`.
    """

    time: Floats  # NaN where the time or the status is unknown
    cause: Integers  # CENSORED, EVENT or COMPETING; CENSORED where the time is NaN
    entry: Floats | None = None  # at most `time`; None if everyone entered at time 0
    weights: Floats | None = None  # sampling weights; None if they are equal

    def take(self, rows: Flags | Integers) -> FollowUp:
        entry = None if self.entry is None else self.entry[rows]
        weights = None if self.weights is None else self.weights[rows]
        return FollowUp(self.time[rows], self.cause[rows], entry, weights)

    def is_complete(self, horizon: float) -> Flags:
        """Return whether follow-up began before `horizon`, and reached it or any event."""
        has_reached_end = (self.cause != CENSORED) | (self.time >= horizon)
        return has_reached_end if self.entry is None else has_reached_end & (self.entry < horizon)


@dataclass(frozen=True)
class Timeline:
    """Follow-up on the grid. Step 0 is time 0, and step k ends at k / STEPS of the horizon."""

    last_step: Integers  # the last step at risk; -1 for none; above STEPS past the horizon
    cause: Integers
    first_step: Integers | None = None  # the first step at risk; None if it is 0 for everyone
    weights: Floats | None = None  # sampling weights; None if they are equal

    def take(self, rows: Flags | Integers) -> Timeline:
        first_step = None if self.first_step is None else self.first_step[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Timeline(self.last_step[rows], self.cause[rows], first_step, weights)

    @property
    def is_censored_early(self) -> Flags:
        """Whether each patient was censored before the horizon, or had not entered by then."""
        is_censored = (self.cause == CENSORED) & (self.last_step < STEP_COUNT)
        if self.first_step is None:
            return is_censored
        return is_censored | (self.first_step > STEP_COUNT)


def discretise_follow_up(follow_up: FollowUp, horizon: float) -> Timeline:
    """Map `follow_up` onto the grid that ends at `horizon`.

    A step's events are placed at their median time, and a patient censored before that time is not
    at risk in the step. Tied times stay exact; other errors are second order in the step length.
    Likewise, a patient who entered at or after that time is at risk in the step only if they had
    an event in it.
    """
    max_step = STEP_COUNT * _MAX_HORIZON_MULTIPLE
    is_known = ~np.isnan(follow_up.time)
    time = np.where(is_known, follow_up.time, 0)
    step = _find_steps(time, horizon)
    cause = np.where(step > max_step, CENSORED, follow_up.cause)
    has_event = cause != CENSORED
    steps, first_indices, counts = np.unique(
        np.sort(step[has_event]), return_index=True, return_counts=True
    )
    step_times = (np.arange(max_step + 2) - 0.5) * horizon / STEP_COUNT
    step_times[steps] = np.sort(time[has_event])[first_indices + (counts - 1) // 2]
    step_times[STEP_COUNT] = horizon  # so that only those who reached it are complete
    last_step = step - (~has_event & (time < step_times[step]))
    last_step = np.where(is_known, last_step, -1).clip(max=max_step)
    if (entry := follow_up.entry) is None:
        return Timeline(last_step, cause, weights=follow_up.weights)
    first_step = _find_steps(entry, horizon)
    first_step += (entry > 0) & (entry >= step_times[first_step])
    return Timeline(last_step, cause, np.where(has_event, first_step.clip(max=step), first_step))


def _find_steps(time: Floats, horizon: float) -> Integers:
    """Return the index of the step that contains each `time`."""
    # Rounding keeps a time that lies on the grid from slipping into the next step.
    step = np.ceil(np.round(time / horizon * STEP_COUNT, 9))
    step[time > horizon] = step[time > horizon].clip(STEP_COUNT + 1)
    return step.clip(max=STEP_COUNT * _MAX_HORIZON_MULTIPLE + 1).astype(int)
