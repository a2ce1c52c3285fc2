"""Landmark analysis (Anderson et al. 1983): the patients at risk at a fixed time, by arm then.

No time is shifted, so horizons and curves stay on the clock of the outcome's time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats
from ite_core._util.text import format_count
from ite_core.errors import InputError
from ite_core.outcomes.family import Bounded
from ite_core.outcomes.measures import read_numbers
from ite_core.outcomes.spec import RISK
from ite_core.outcomes.target import Target, Targets
from ite_core.study.roles import encode_arms
from ite_core.study.setup import Setup
from ite_core.tables.cells import Label
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.step import with_columns


@dataclass(frozen=True)
class LandmarkCounts:
    """The numbers of patients whom the landmark affects."""

    excluded_count: int = 0  # follow-up ended at or before the landmark
    reassigned_count: int = 0  # treated after the landmark, so in the comparator's arm


def apply_landmark(
    table: pd.DataFrame, setup: Setup, arms: Sequence[Label]
) -> tuple[pd.DataFrame, LandmarkCounts]:
    """Select the rows at risk at `setup.landmark`, and give each its arm at that time.

    Parameters
    ----------
    table : DataFrame
        The rows that have an arm, with missing-value codes blanked.
    setup : Setup
        The set-up. Without a landmark, `table` is returned unchanged.
    arms : sequence of label
        The arms, the comparator first.

    Returns
    -------
    table : DataFrame
        The rows whose follow-up exceeds the landmark, with the treatment column rewritten.
    counts : LandmarkCounts
        The numbers of rows that were excluded and reassigned.

    Raises
    ------
    InputError
        If the treatment times contradict the arms or the follow-up, or no row is at risk.
    """
    if setup.landmark is None:
        return table, LandmarkCounts()
    assert setup.time and setup.treatment_time
    treatment, time_column, start_column = find_columns(
        table, [setup.treatment, setup.time, setup.treatment_time]
    )
    time = read_numbers(time_column)
    start = read_numbers(start_column, ", or for dates count the time between two with a step")
    is_treated = encode_arms(treatment, arms) > 0
    # A blank or negative time stays in the table, where the outcome's own checks handle it.
    is_retained = ~((time >= 0) & (time <= setup.landmark))
    if not is_retained.any():
        raise InputError(
            f"No patient's {setup.time!r} exceeds landmark={setup.landmark:g}. Choose an earlier "
            "landmark, in the unit of that column."
        )
    _check_treatment_times(start, time, is_treated, is_retained, setup)
    is_reassigned = is_treated & is_retained & (start > setup.landmark)
    landmark_arms = treatment.astype(object).mask(is_reassigned, arms[0]).infer_objects()
    counts = LandmarkCounts(int((~is_retained).sum()), int(is_reassigned.sum()))
    return with_columns(table, {treatment.name: landmark_arms})[is_retained], counts


def _check_treatment_times(
    start: Floats, time: Floats, is_treated: Flags, is_retained: Flags, setup: Setup
) -> None:
    name, landmark = setup.treatment_time, setup.landmark
    assert name and landmark is not None
    if count := int((is_treated & ~(start >= 0)).sum()):
        raise InputError(
            f"{name!r} is blank or negative for {format_count(count, 'treated patient')}, whose "
            "arm at the landmark is therefore unknown. Give the time at which treatment began, on "
            f"the clock of {setup.time!r}, or 0 if it began at time 0."
        )
    if count := int((~is_treated & is_retained & (start > 0) & (start <= landmark)).sum()):
        raise InputError(
            f"{name!r} shows treatment by landmark={landmark:g} for "
            f"{format_count(count, 'patient')} with the comparator in {setup.treatment!r}. The "
            "comparator of a landmark analysis is no treatment so far. Correct their arm, or give "
            "the untreated a blank or 0."
        )
    count = int((is_treated & is_retained & (start > time)).sum())
    if count and not setup.is_vouched(name):
        raise InputError(
            f"{name!r} exceeds {setup.time!r} for {format_count(count, 'treated patient')}, so it "
            "may be in another unit, or hold a code for unknown. Give both on the same clock. If "
            f"they were treated after follow-up ended, give vouched=[{name!r}] (--vouched "
            f"{name!r})."
        )


def check_landmark_arms(table: pd.DataFrame, setup: Setup, arms: Sequence[Label]) -> None:
    """Raise InputError if one of `arms` has no row in `table`, as `apply_landmark` returned it."""
    if setup.landmark is None:
        return
    arm = encode_arms(find_columns(table, [setup.treatment])[0], arms)
    counts = np.bincount(arm, minlength=len(arms))
    if not counts.all():
        raise InputError(
            f"No patient at risk at landmark={setup.landmark:g} is in the arm "
            f"{arms[int(counts.argmin())]!r} at that time. Choose a landmark by which some "
            "patients have begun each treatment and others have begun none."
        )


def bound_event_free_times(targets: Targets, landmark: float | None) -> Targets:
    """Return `targets` with each restricted mean bounded below by its value at `landmark`."""

    def bound_target(target: Target) -> Target:
        measure = target.time_to_event
        if not landmark or not measure or measure.kind == RISK:
            return target
        low = float(measure.compute_payoff(np.array([landmark], dtype=float))[0])
        return replace(target, family=Bounded(low, target.family.high))

    return Targets(tuple(map(bound_target, targets)))
