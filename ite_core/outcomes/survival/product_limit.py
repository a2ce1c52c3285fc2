"""Unadjusted product-limit estimators, valid under non-informative censoring and entry."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.outcomes.survival.follow_up import CENSORED, EVENT, FollowUp


def count_at_risk(follow_up: FollowUp, times: Floats) -> Integers:
    """Return the number of patients at risk just before each of `times`."""
    is_known = ~np.isnan(follow_up.time)
    counts = _count_at_least(follow_up.time[is_known], times)
    if (entry := follow_up.entry) is None:
        return counts
    return counts - _count_at_least(entry[is_known & (entry > 0)], times)


def _sum_weights_at_risk(follow_up: FollowUp, times: Floats) -> Floats:
    """Return `count_at_risk`, weighted if `follow_up` has weights. It then has no entry times."""
    if follow_up.weights is None:
        return count_at_risk(follow_up, times).astype(float)
    known = np.flatnonzero(~np.isnan(follow_up.time))
    descending = known[np.argsort(-follow_up.time[known])]
    return np.r_[0, follow_up.weights[descending].cumsum()][count_at_risk(follow_up, times)]


def _count_at_least(values: Floats, thresholds: Floats) -> Integers:
    return len(values) - np.searchsorted(np.sort(values), thresholds)


def estimate_kaplan_meier(
    follow_up: FollowUp, times: Floats, is_left_limit: bool = False
) -> Floats:
    """Return event-free survival at `times`, or its left limit (Kaplan and Meier 1958):

    S(t) = the product over event times u <= t of 1 - events(u) / at risk(u)
    """
    events = follow_up.take(follow_up.cause != CENSORED)
    event_times, time_indices = np.unique(events.time, return_inverse=True)
    hazards = np.bincount(time_indices, events.weights) / _sum_weights_at_risk(
        follow_up, event_times
    )
    survival = np.r_[1, np.cumprod(1 - hazards)]
    return survival[np.searchsorted(event_times, times, side="left" if is_left_limit else "right")]


def compute_ipcw_weights(follow_up: FollowUp, horizon: float) -> Floats:
    """Return each patient's weight S(t-) / at risk(t), or 0 if censored before `horizon`.

    t is the earlier of the patient's event time and `horizon`. Sampling weights multiply the
    result.

    These are inverse probability of censoring weights (Satten and Datta 2001), so a mean under
    them is Kaplan and Meier's and, for a cost, the simple estimator of Bang and Tsiatis (2000).
    """
    is_complete = follow_up.is_complete(horizon)
    times = follow_up.time[is_complete].clip(max=horizon)
    weights = np.zeros(len(is_complete))
    weights[is_complete] = estimate_kaplan_meier(
        follow_up, times, is_left_limit=True
    ) / _sum_weights_at_risk(follow_up, times)
    return weights if follow_up.weights is None else weights * follow_up.weights


def estimate_aalen_johansen(follow_up: FollowUp, times: Floats) -> Floats:
    """Return the event's cumulative incidence at `times` (Aalen and Johansen 1978):

        F(t) = the sum over event times u <= t of S(u-) * events(u) / at risk(u)

    With no competing event it is one minus the Kaplan-Meier estimate.
    """
    has_event = follow_up.cause == EVENT
    order = np.argsort(follow_up.time[has_event])
    incidence = np.r_[0, compute_ipcw_weights(follow_up, np.inf)[has_event][order].cumsum()]
    return incidence[np.searchsorted(follow_up.time[has_event][order], times, side="right")]
