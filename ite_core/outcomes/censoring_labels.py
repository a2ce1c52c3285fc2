"""Redaction of rare censoring labels, which can be one patient's free text, from model files."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ite_core.outcomes.censored import AccruedCost, TimeToEvent
from ite_core.outcomes.target import Targets
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.tables.cells import Label, encode_labels, get_canonical_labels, normalise_label
from ite_core.tables.headers import find_columns

# It replaces the rare labels, so that a new cohort always has a label to recode them to.
GENERIC_LABEL = "censored"
_STANDARD_LABELS = frozenset({GENERIC_LABEL, "alive", "no", "n", "none", "no event"})


def redact_censoring_labels(targets: Targets, table: pd.DataFrame) -> Targets:
    """Return `targets` without the censoring labels of under ten patients in `table`.

    Numeric codes and standard labels such as "alive" identify nobody, and are kept.
    """

    def select_labels(measure: TimeToEvent) -> tuple[Label, ...]:
        indices = encode_labels(find_columns(table, [measure.column])[0], measure.censored)[0]
        retained_labels = tuple(
            label
            for index, label in enumerate(measure.censored)
            if normalise_label(label) in _STANDARD_LABELS
            or normalise_label(label).removeprefix("-").isdecimal()
            or np.count_nonzero(indices == index) >= MIN_CELL_SIZE
        )
        has_generic = GENERIC_LABEL in map(
            normalise_label, retained_labels + measure.events + measure.competing
        )
        return (
            retained_labels
            if has_generic or retained_labels == measure.censored
            else (*retained_labels, GENERIC_LABEL)
        )

    return _replace_labels(targets, select_labels)


def restore_censoring_labels(targets: Targets, table: pd.DataFrame) -> Targets:
    """Invert `redact_censoring_labels`, given the study's own `table`."""

    def select_labels(measure: TimeToEvent) -> tuple[Label, ...]:
        (status,) = find_columns(table, [measure.column])
        is_unlisted = encode_labels(status, measure.events + measure.competing + measure.censored)[
            1
        ]
        return (*measure.censored, *get_canonical_labels(status[is_unlisted]).values())

    return _replace_labels(targets, select_labels)


def _replace_labels(
    targets: Targets, select_labels: Callable[[TimeToEvent], tuple[Label, ...]]
) -> Targets:
    members = []
    for target in targets:
        if follow_up := target.censored_by:
            follow_up = replace(follow_up, censored=select_labels(follow_up))
            measure = (
                follow_up if target.time_to_event else AccruedCost(target.measure.column, follow_up)
            )
            target = replace(target, measure=measure)
        members.append(target)
    return Targets(tuple(members))
