"""Refuse a landmark analysis in which an outcome does not follow the landmark."""

from ite_core._util.text import format_count
from ite_core.errors import InputError
from ite_core.study.blueprint import Cohort
from ite_core.study.setup import Setup


def check_landmark_setup(setup: Setup) -> None:
    """Raise InputError unless each outcome has a time, and a horizon after the landmark."""
    if setup.landmark is None:
        return
    for outcome in setup.outcomes.values():
        if outcome.horizon is None:
            raise InputError(
                f"landmark is not supported with an outcome in others that has no time: "
                f"{outcome.column!r} may precede the landmark. Give its time, or omit it."
            )
        if outcome.horizon <= setup.landmark:
            raise InputError(
                f"landmark={setup.landmark:g} must precede the horizon of {outcome.column!r}, "
                f"which is {outcome.horizon:g}. Both count from time 0 of {outcome.time!r}."
            )


def check_landmark_cohort(cohort: Cohort) -> None:
    """Raise InputError if `cohort` is declared randomised, or an outcome ends by the landmark."""
    setup = cohort.setup
    if setup.landmark is None:
        return
    if setup.randomised:  # a new cohort declares this after the set-up was checked
        raise InputError(
            "landmark is not supported with randomised: the arm at a landmark is not the arm that "
            "was allocated. Give randomised=False (--no-randomised)."
        )
    for target in cohort.targets.secondary_outcomes:
        measure = target.time_to_event
        assert measure
        if count := int((measure.read_follow_up(cohort.table).time <= setup.landmark).sum()):
            raise InputError(
                f"{measure.time!r} does not exceed landmark={setup.landmark:g} for "
                f"{format_count(count, 'patient')} at risk of the main outcome then, so "
                f"{measure.column!r} may precede their treatment. Keep only the rows where it "
                "exceeds the landmark, with a step, or omit that outcome."
            )
