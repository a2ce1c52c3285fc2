"""Refusals for a cohort with declared delayed entry, where its risks are not identified."""

from collections.abc import Iterator

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.errors import InputError
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.survival.follow_up import CENSORED, FollowUp
from ite_core.outcomes.survival.product_limit import count_at_risk, estimate_kaplan_meier
from ite_core.study.blueprint import Cohort

# Set by judgement. Each pair is a number at risk, and the fraction of the horizon for which an arm
# may have fewer. An event among fewer than `_MIN_AT_RISK_AT_EVENT` would decide the whole curve.
_SPARSE_LIMITS = ((1, 0.01), (10, 0.03))
_MIN_AT_RISK_AT_EVENT = 4
_MIN_SURVIVAL = 0.05  # below it, events and not late entry explain a small risk set
_GRID_SIZE = 1000
# A covariate group is refused if its entrants by a checkpoint are under a tenth of those expected.
_CHECKPOINTS = (0.05, 0.15, 0.4)  # fractions of the horizon
_TAIL_PROPORTIONS = (0.05, 0.1, 0.25, 0.5)
_MIN_EXPECTED_ENTRANTS = 20
_MIN_ENTRANT_RATIO = 0.1
_MAX_SPARSE_ENTRANTS = 10


def check_declared_entry(cohort: Cohort) -> None:
    """Raise InputError unless every target is identified from time 0, given the delayed entry.

    Nothing is refused if every entry time is 0.
    """
    measure = cohort.targets.main.time_to_event
    if not measure or not cohort.has_delayed_entry:
        return
    _check_other_arguments(cohort, measure)
    follow_up = measure.read_follow_up(cohort.table)
    for arm in np.unique(cohort.arm):
        _check_risk_set(measure, follow_up.take(cohort.arm == arm), str(cohort.arms[arm]))
    _check_covariate_groups(cohort, measure, follow_up)


def _check_other_arguments(cohort: Cohort, measure: TimeToEvent) -> None:
    cause = f"Patients whose event preceded {measure.entry!r} are missing from the table"
    if cohort.targets.cost:
        raise InputError(
            f"entry is not supported with cost. {cause}, and costs before entry were not "
            "observed. Omit cost, or keep only the patients who entered at time 0."
        )
    for target in cohort.targets.secondary_outcomes:
        if not target.time_to_event or target.time_to_event.time != measure.time:
            raise InputError(
                f"entry is not supported with {target.name!r} in others. {cause}, and only an "
                f"outcome whose time is also {measure.time!r} can be corrected for that. Omit it."
            )
    if cohort.setup.allocation:
        raise InputError(
            f"entry is not supported with allocation. {cause}, so those in it no longer have the "
            "allocated probability of each arm. Omit allocation, and it will be estimated."
        )


def _check_risk_set(measure: TimeToEvent, follow_up: FollowUp, arm_name: str) -> None:
    """Raise InputError if too few of one arm are at risk while others have yet to enter."""
    grid = (np.arange(_GRID_SIZE) + 0.5) * measure.horizon / _GRID_SIZE
    event_times = follow_up.time[(follow_up.cause != CENSORED) & (follow_up.time <= grid[-1])]
    checks = [(grid, count, fraction * _GRID_SIZE) for count, fraction in _SPARSE_LIMITS[::-1]]
    for times, min_count, max_sparse_count in [*checks, (event_times, _MIN_AT_RISK_AT_EVENT, 0)]:
        at_risk = count_at_risk(follow_up, times)
        pending = count_at_risk(FollowUp(follow_up.time, follow_up.cause), times) - at_risk
        is_sparse = (at_risk < min_count) & (pending > at_risk)
        is_sparse &= estimate_kaplan_meier(follow_up, times, is_left_limit=True) > _MIN_SURVIVAL
        if is_sparse.sum() > max_sparse_count:
            count_text = f"fewer than {min_count} patients are" if min_count > 1 else "no one is"
            raise InputError(
                f"Almost no one on {arm_name!r} had entered early enough: by {measure.entry!r}, "
                f"{count_text} at risk as late as {measure.time!r} = {times[is_sparse].max():.3g}. "
                "The risk before then is not identified, and nor is any result counted from time "
                f"0. {_format_later_origin(measure)}"
            )


def _check_covariate_groups(cohort: Cohort, measure: TimeToEvent, follow_up: FollowUp) -> None:
    """Raise InputError if a covariate all but rules out early entry, as a year of diagnosis can."""
    assert follow_up.entry is not None
    times = measure.horizon * np.array(_CHECKPOINTS)
    has_entered = follow_up.entry[:, None] < times
    for index, covariate in enumerate(cohort.schema.covariates):
        for rows in _iterate_groups(cohort.codes[:, index], len(covariate.levels)):
            actual, expected = has_entered[rows].sum(axis=0), rows.sum() * has_entered.mean(axis=0)
            is_sparse = (expected >= _MIN_EXPECTED_ENTRANTS) & (
                actual < np.clip(_MIN_ENTRANT_RATIO * expected, None, _MAX_SPARSE_ENTRANTS)
            )
            if is_sparse.any():
                name = cohort.schema.names[index]
                raise InputError(
                    f"{measure.entry!r} depends on {name!r}: of {rows.sum():,} patients with "
                    f"similar values of it, {actual[is_sparse][-1]} had entered by "
                    f"{measure.time!r} = {times[is_sparse][-1]:.3g}. Their risk before then is not "
                    f"identified. Exclude those patients or, if {name!r} affects only the entry "
                    f"time, remove it from the covariates. {_format_later_origin(measure)}"
                )


def _iterate_groups(codes: Floats, level_count: int) -> Iterator[Flags]:
    """Yield a mask for each level of a category, or for each tail of a number."""
    if level_count:
        yield from (codes == level for level in range(level_count))
    elif not np.isnan(codes).all():
        for proportion in _TAIL_PROPORTIONS:
            low, high = np.nanquantile(codes, [proportion, 1 - proportion])
            yield from (codes <= low, codes >= high)


def _format_later_origin(measure: TimeToEvent) -> str:
    return (
        "To start from a later time, keep the patients whose follow-up passes it, and subtract it "
        f"from {measure.time!r} and {measure.entry!r}, with 0 for a negative entry."
    )
