"""Cohorts that are too small, or whose cells cannot be used."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.target import Target
from ite_core.sampling.weights import compute_effective_size
from ite_core.study.blueprint import Cohort
from ite_core.study.design.sites import is_cluster_assigned
from ite_core.tables.cells import parse_numbers

MIN_ARM_SIZE = 10
MIN_EVENTS = 5
MIN_CLUSTERS = 6


def check_cohort(cohort: Cohort) -> None:
    """Raise InputError if `cohort` has too few clusters, patients or events."""
    if (cluster := cohort.setup.cluster) and (count := cohort.clusters.max() + 1) < MIN_CLUSTERS:
        remedy = "Use it as a category among the covariates instead."
        if is_cluster_assigned(cohort.arm, cohort.clusters):
            remedy = "Each had one arm, so the treatment cannot be told from chance between them."
        raise InputError(
            f"{cluster!r} has {count} clusters, and intervals need at least "
            f"{MIN_CLUSTERS}. {remedy}"
        )
    for name, kind in cohort.setup.types.items():
        if kind == "number" and not cohort.setup.is_vouched(name):
            _check_numbers(cohort.get_column(name))
    for target in cohort.targets:
        _check_target(cohort, target)
    if cohort.is_weighted:
        _check_effective_sizes(cohort)


def _check_effective_sizes(cohort: Cohort) -> None:
    for index, arm in enumerate(cohort.arms):
        size = compute_effective_size(cohort.sample_weights[cohort.arm == index])
        if size < MIN_ARM_SIZE:
            raise InputError(
                f"A few rows hold most of the sample_weight {cohort.setup.sample_weight!r}: the "
                f"arm {arm!r} has an effective sample size of {size:.1f}, and intervals need at "
                f"least {MIN_ARM_SIZE}. Check the largest weights, or add patients."
            )


def _check_numbers(column: pd.Series) -> None:
    """Raise InputError if `column` is declared numeric but has under two distinct numbers."""
    numbers, is_unreadable = parse_numbers(column)
    if is_unreadable.any() and numbers.nunique() < 2:
        raise InputError(
            f"{column.name!r} is typed as a number, but holds "
            f"{format_values(column[is_unreadable], 3)}. Write plain numbers, or for dates count "
            "the time between two."
        )


def _check_target(cohort: Cohort, target: Target) -> None:
    name, values = target.measure.column, cohort.values[:, target.index]
    is_observed = ~np.isnan(values)
    counts = np.bincount(cohort.arm[is_observed], minlength=len(cohort.arms))
    if counts.min() < MIN_ARM_SIZE:
        sizes = ", ".join(f"{arm!r} has {n:,}" for arm, n in zip(cohort.arms, counts, strict=True))
        raise InputError(
            f"Each arm needs at least {MIN_ARM_SIZE} patients with a value for {name!r}: "
            f"{sizes}. Add patients, or merge or remove the small arm."
        )
    if measure := target.time_to_event:
        _check_events(measure, values[is_observed])
        return
    if np.ptp(values[is_observed]) == 0:
        raise InputError(f"{name!r} is the same for every patient. Choose another column.")
    minority_count = target.family.count_minority_class(values[is_observed])
    if minority_count < MIN_EVENTS:
        raise InputError(
            f"Only {minority_count:.0f} patients have the rarer value of {name!r}; at least "
            f"{MIN_EVENTS} are needed to estimate a risk."
        )


def _check_events(measure: TimeToEvent, values: Floats) -> None:
    event_count, horizon_text = (
        (values != measure.payoffs[-1]).sum(),
        measure.format_time(measure.horizon),
    )
    if event_count < MIN_EVENTS:
        raise InputError(
            f"Only {event_count} patients had the event in {measure.column!r} by {horizon_text}; "
            f"at least {MIN_EVENTS} are needed. Choose a later horizon, in the unit of "
            f"{measure.time!r}."
        )
