"""Validation of a set-up's arguments and column names, before any cell is read."""

import math
from collections.abc import Mapping

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.outcome import Outcome, check_outcome_options
from ite_core.outcomes.target import COST, OUTCOME
from ite_core.outcomes.utility import check_amount
from ite_core.study.checks.refusals.combinations import check_setup_combinations
from ite_core.study.checks.refusals.landmark import check_landmark_setup
from ite_core.study.setup import POPULATIONS, Setup
from ite_core.tables import limits
from ite_core.tables.cells import normalise_label
from ite_core.tables.headers import find_columns
from ite_core.tables.kinds import KINDS

MAX_OUTCOMES = 6


def check_arguments(randomised: object, missing: object) -> None:
    """Reject arguments that Python would coerce wrongly: the string "no" is truthy."""
    if randomised not in (True, False):
        raise InputError(f"randomised must be True or False, not {randomised!r}.")
    if not isinstance(missing, Mapping | None):
        raise InputError("Give missing as codes by column, such as {'score': [998, 999]}.")


def check_setup(table: pd.DataFrame, setup: Setup, source: pd.DataFrame) -> None:
    """Raise InputError if `setup` is invalid, or names a column that `table` lacks.

    `source` is the table before the steps. Its columns may appear in `vouched` and `missing`.
    """
    limits.check_shape(len(table), 1)
    if not 0 < len(setup.covariates) <= limits.MAX_COVARIATES:
        raise InputError(
            f"Name between 1 and {limits.MAX_COVARIATES} covariates, not {len(setup.covariates)}."
        )
    _check_outcomes(setup)
    _check_design_arguments(setup)
    check_setup_combinations(setup)
    check_landmark_setup(setup)
    for name, kind in setup.types.items():
        if name not in setup.covariates or kind not in KINDS:
            raise InputError(
                f"types must map covariates to one of {format_values(KINDS)}: see {name!r}."
            )
    role_columns = [setup.treatment, *(other.column for other in setup.others)]
    # One column can mark both the event and, as another outcome, one that competes with it.
    if not (
        setup.time and any(other.time and other.column == setup.outcome for other in setup.others)
    ):
        role_columns.append(setup.outcome)
    role_columns += [*setup.covariates, *filter(None, [setup.cost, setup.id])]
    role_columns += {outcome.time for outcome in setup.outcomes.values() if outcome.time}
    role_columns += filter(None, [setup.entry, setup.treatment_time, setup.sample_weight])
    # A stratum or the trial may also be a covariate or the cluster.
    covariate_keys = set(map(normalise_label, setup.covariates))
    role_columns += [
        name
        for name in dict.fromkeys(filter(None, [*setup.strata, setup.trial]))
        if normalise_label(name) not in covariate_keys
    ]
    varying_keys = set(map(normalise_label, table.attrs.get("varying_columns", ()))) - set(
        map(normalise_label, table.columns)
    )
    for name in filter(None, [*role_columns, setup.cluster]):
        if normalise_label(name) in varying_keys:
            raise InputError(
                f"{name!r} differs between a patient's visits, so it has no one value for each "
                "patient. Make it constant within patients, or leave it out."
            )
    columns = pd.Index([column.name for column in find_columns(table, role_columns)])
    if columns.has_duplicates:
        raise InputError(
            f"{format_values(columns[columns.duplicated()])} has two roles. The arm, outcome, "
            "cost, times, identifier, weight and each covariate must be different columns."
        )
    source_keys = set(map(normalise_label, source.columns))
    annotated = [
        name
        for name in (*setup.vouched, *setup.missing)
        if normalise_label(name) not in source_keys
    ]
    find_columns(table, [*annotated, *filter(None, [setup.cluster])])


def _check_design_arguments(setup: Setup) -> None:
    if setup.population not in POPULATIONS:
        raise InputError(
            f"population must be one of {format_values(POPULATIONS)}, not {setup.population!r}."
        )
    for name in ("entry", "treatment_time", "trial", "sample_weight"):
        if not isinstance(value := getattr(setup, name), str | None):
            raise InputError(f"{name} must be one column's name, not a {type(value).__name__}.")
    landmark = setup.landmark
    if landmark is not None and not (type(landmark) in (int, float) and 0 <= landmark < math.inf):
        raise InputError(f"landmark must be a time of zero or more, not {landmark!r}.")


def _check_outcomes(setup: Setup) -> None:
    if not all(isinstance(other, Outcome) for other in setup.others):
        raise InputError("Give others as a list, such as [Outcome('bleed', better='lower')].")
    if len(setup.others) >= MAX_OUTCOMES:
        raise InputError(
            f"A study takes up to {MAX_OUTCOMES} outcomes, not {len(setup.others) + 1}."
        )
    for other in setup.others:
        if other.column in (OUTCOME, COST):
            raise InputError(
                f"Results call the main outcome {OUTCOME!r} and the cost {COST!r}, so another "
                f"outcome cannot be a column named {other.column!r}. Rename it."
            )
        check_amount(f"weight of {other.column!r}", other.weight)
    for outcome in setup.outcomes.values():
        check_outcome_options(outcome)
