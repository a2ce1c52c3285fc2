"""Refusal of declared strata within which the arms cannot be compared."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Integers
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.errors import RefusalError
from ite_core.study.design.sites import (
    count_arms_by_site,
    encode_sites,
    has_several_arms,
    is_cluster_assigned,
    is_site_name,
)
from ite_core.study.design.strata import combine_groups, is_assigned_by_cell
from ite_core.tables.cells import is_blank
from ite_core.tables.headers import has_column

# Judgements. The proportion of patients who must be in a stratum with several arms:
MIN_COMPARABLE_PROPORTION = 0.1
# The proportion of patients who may be in strata that lack an arm, or follow-up to the horizon:
MAX_INCOMPLETE_PROPORTION = 0.1
# A stratum's lack of either is structural if at least this many patients should have had it.
MIN_EXPECTED_COUNT = 10


def check_strata(cohort: Cohort) -> None:
    """Refuse strata that are blank, determine the arm, or lack an arm or follow-up.

    Parameters
    ----------
    cohort : Cohort
        A study or a new cohort. A new cohort may lack any column of strata.

    Raises
    ------
    InputError
        With the column, the cause and the remedy.
    """
    names = [name for name in cohort.setup.strata if has_column(cohort.table, name)]
    if not names or len(np.unique(cohort.arm)) < 2:
        return
    for name, labels in zip(names, cohort.encode_groups(names).T, strict=True):
        if blank_count := int(is_blank(cohort.get_column(name)).sum()):
            raise InputError(
                f"{name!r} is among the strata, and is blank for {blank_count:,} patients, who "
                "cannot be compared within it. Fill in those cells, or leave out those rows."
            )
        if has_several_arms(cohort.arm, labels).mean() < MIN_COMPARABLE_PROPORTION:
            raise _build_single_arm_error([name])
        _refuse_absent_arm(cohort, name, labels)
        _refuse_short_follow_up(cohort, name, labels)
    strata = combine_groups(cohort.encode_groups(names))
    if is_assigned_by_cell(cohort.arm, strata, np.zeros_like(strata), MIN_COMPARABLE_PROPORTION):
        raise _build_single_arm_error(names)
    _refuse_undeclared_clusters(cohort, strata)
    _check_switching_clusters(cohort, names, strata)


def _build_single_arm_error(names: Sequence[str]) -> InputError:
    return InputError(
        f"Nearly all patients who share the strata {format_values(names)} had the same arm, so the "
        "arms cannot be compared within them. Name groups that were assigned whole as the cluster, "
        "and not among the strata. Group dates into periods. If everyone changed arm at the same "
        "time, the treatment cannot be told from a trend."
    )


def _refuse_absent_arm(cohort: Cohort, name: str, labels: Integers) -> None:
    """Raise if strata compare only some arms: the scores would use non-concurrent controls."""
    counts = count_arms_by_site(cohort.arm, labels)
    sizes, proportions = counts.sum(axis=1), counts.sum(axis=0) / len(labels)
    is_absent = (counts == 0) & (np.outer(sizes, proportions) >= MIN_EXPECTED_COUNT)
    is_absent &= np.count_nonzero(counts, axis=1)[:, None] > 1
    if sizes @ is_absent.any(axis=1) > MAX_INCOMPLETE_PROPORTION * len(labels):
        arm_name = cohort.arm_names[(sizes @ is_absent).argmax()]
        raise InputError(
            f"strata is not supported with more than two arms if some strata lack an arm, and no "
            f"one had {arm_name!r} at some values of {name!r}. Keep the strata that had every "
            "arm, or analyse two arms at a time."
        )


def _refuse_short_follow_up(cohort: Cohort, name: str, labels: Integers) -> None:
    """Raise if the outcomes of some strata could only be extrapolated from the other strata."""
    for target in cohort.targets:
        if measure := target.time_to_event:
            reaches_horizon = measure.read_follow_up(cohort.table).time >= measure.horizon
            is_unfollowed = (np.bincount(labels, reaches_horizon) == 0) & (
                np.bincount(labels, cohort.find_censored(target)) >= MIN_EXPECTED_COUNT
            )
            if is_unfollowed[labels].mean() > MAX_INCOMPLETE_PROPORTION:
                raise InputError(
                    f"At some values of {name!r}, which is among the strata, no one was followed "
                    f"to {measure.format_time(measure.horizon)} in {measure.time!r}. Choose an "
                    "earlier horizon, or leave out those strata."
                )


def _refuse_undeclared_clusters(cohort: Cohort, strata: Integers) -> None:
    """Raise if a trial without a cluster gave each site one arm in each stratum."""
    if cohort.setup.cluster or not cohort.setup.randomised:
        return
    for name, column in cohort.table.items():
        if is_site_name(name) and is_assigned_by_cell(cohort.arm, encode_sites(column), strata):
            raise RefusalError(
                f"Within the strata, patients who share {name!r} had the same arm, so whole "
                "groups were randomised, and the intervals must allow for that.",
                {"cluster": str(name)},
            )


def _check_switching_clusters(cohort: Cohort, names: Sequence[str], strata: Integers) -> None:
    """Raise unless clusters that change arm do so over periods, and in a randomised order."""
    cluster = cohort.setup.cluster
    if not cluster or is_cluster_assigned(cohort.arm, cohort.clusters):
        return
    if not is_assigned_by_cell(cohort.arm, cohort.clusters, strata):
        return
    if all(map(is_site_name, names)) and not is_site_name(cluster):
        raise InputError(
            f"The arm follows from the cluster {cluster!r} and the strata {format_values(names)}, "
            "which are named as sites. In a stepped wedge, the sites are the cluster and the "
            "periods are the strata."
        )
    if not cohort.setup.randomised:
        raise InputError(
            f"The groups in {cluster!r} change arm over the strata {format_values(names)}, as in a "
            "stepped wedge. Within a period, whole groups are compared, so strata supports this "
            "design only if their order was randomised. If it was, declare the study as "
            "randomised. Otherwise use a difference-in-differences analysis in other software."
        )
