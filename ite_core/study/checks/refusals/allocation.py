"""Refusal of tables whose arms were not allocated as the set-up declares."""

from dataclasses import replace

import numpy as np

from ite_core._util.arrays import Integers
from ite_core.errors import InputError
from ite_core.sampling.weights import sample_by_weight
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.errors import DesignError, RefusalError, Remedy
from ite_core.study.checks.refusals.stepped_wedge import refuse_stepped_wedge
from ite_core.study.design.balance import BalanceTest
from ite_core.study.design.columns import CodedColumn, encode_column, sample_rows
from ite_core.study.design.separation import Assignment
from ite_core.study.design.sites import is_cluster_assigned, is_site_name
from ite_core.study.design.strata import combine_groups
from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import tokenise_name

# The family-wise rate at which a correctly randomised trial is refused.
SIGNIFICANCE_LEVEL = 1e-3
# Below this p-value, even a covariate that is vouched to precede treatment is refused.
VOUCHED_SIGNIFICANCE_LEVEL = 1e-6
# A category with fewer levels, and no site's name, could as well be a consequence of treatment.
MIN_UNNAMED_SITE_COUNT = 10
MAX_MISSING_DATE_PROPORTION = 0.02
# A column with more values must be grouped into periods before it is proposed as strata.
MAX_STRATUM_LEVELS = 30

_STRATUM_TOKENS = frozenset(
    {"period", "phase", "wave", "era", "epoch", "cohort", "stratum", "strata", "trial", "study"}
)
_ENROLMENT_PREFIXES = ("enrol", "recruit", "randomi", "calendar", "inclusion")
_ORDER_TOKENS = frozenset({"date", "day", "week", "month", "quarter", "year", "order", "sequence"})
_FILLER_TOKENS = frozenset({"id", "no", "number", "of", "time"})


def check_allocation(cohort: Cohort) -> None:
    """Refuse an undeclared stepped wedge, and an imbalance that randomisation cannot give.

    Parameters
    ----------
    cohort : Cohort
        A study or a new cohort. With a single arm there is nothing to check.

    Raises
    ------
    InputError
        With the column that is associated with the arm.
    """
    rows, setup = sample_rows(len(cohort)), cohort.setup
    if cohort.is_weighted:  # sampling by outcome unbalances even randomised arms
        rows = rows[sample_by_weight(cohort.sample_weights[rows])]
    if len(np.unique(cohort.arm[rows])) < 2:
        return
    result_keys = set(map(normalise_label, setup.result_columns))
    columns = [
        encode_column(str(name), column)
        for name, column in cohort.table.iloc[rows].items()
        if normalise_label(name) not in result_keys
    ]
    refuse_stepped_wedge(cohort, rows, columns)
    if setup.randomised:
        role_names = [
            *setup.result_columns,
            *setup.covariates,
            *setup.stratum_columns,
            setup.cluster or "",
        ]
        role_keys = set(map(normalise_label, role_names))
        unused = [column for column in columns if normalise_label(column.name) not in role_keys]
        _refuse_imbalance(cohort, rows, _select_design_columns(unused))


def _select_design_columns(unused: list[CodedColumn]) -> list[CodedColumn]:
    """Return the unused columns that precede treatment: sites, periods and the earliest date.

    Most other columns are recorded after treatment, and rightly differ between the arms.
    """
    dates = [
        column
        for column in unused
        if column.is_date and np.isnan(column.codes).mean() <= MAX_MISSING_DATE_PROPORTION
    ]
    sites = [replace(column, is_categorical=True) for column in unused if is_site_name(column.name)]
    periods = [column for column in unused if _is_named_as_period(column.name)]
    # A ratio can change in one period and change back, which ranks would miss.
    levels = [replace(column, is_categorical=True) for column in periods if _has_few_levels(column)]
    return sites + periods + levels + [date for date in dates if _is_baseline_date(date, dates)]


def _is_baseline_date(date: CodedColumn, dates: list[CodedColumn]) -> bool:
    """Return whether no other date precedes `date` by under ten years, as birth does by more."""
    gaps = (np.nanmedian(date.codes - other.codes) for other in dates)
    return not any(0 < gap < 3653 for gap in gaps)


def _may_follow_treatment(column: CodedColumn) -> bool:
    return column.is_date and not _is_named_as_period(column.name)


def _has_few_levels(column: CodedColumn) -> bool:
    return len(np.unique(column.codes)) <= MAX_STRATUM_LEVELS


def _is_named_as_period(name: str) -> bool:
    tokens = tokenise_name(name) - _FILLER_TOKENS
    enrolment_tokens = {token for token in tokens if token.startswith(_ENROLMENT_PREFIXES)}
    if enrolment_tokens:
        return bool(tokens - enrolment_tokens) and tokens - enrolment_tokens <= (
            _ORDER_TOKENS | _STRATUM_TOKENS
        )
    return tokens == {"year"} or (bool(tokens) and tokens <= _STRATUM_TOKENS)


def _read_strata(cohort: Cohort) -> Integers:
    """Return each row's index among the combinations of sites that can have their own ratio."""
    setup, strata = cohort.setup, np.zeros(len(cohort), dtype=np.int64)
    declared_keys = set(
        map(normalise_label, [*setup.stratum_columns, *setup.vouched, setup.cluster])
    )
    for name in cohort.blueprint.design.sites:
        is_declared = normalise_label(name) in declared_keys
        for labels in cohort.encode_groups([name]).T:
            count = labels.max() + 1
            if is_declared or is_site_name(name) or count >= MIN_UNNAMED_SITE_COUNT:
                strata = np.unique(strata * count + labels, return_inverse=True)[1]
    return strata


def _refuse_imbalance(cohort: Cohort, rows: Integers, unused: list[CodedColumn]) -> None:
    setup = cohort.setup
    arm, units, strata = cohort.arm[rows], cohort.assignment_units[rows], _read_strata(cohort)[rows]
    covariates = [
        CodedColumn(covariate.name, codes, bool(covariate.levels) or covariate.is_indicator)
        for covariate, codes in zip(cohort.schema.covariates, cohort.codes[rows].T, strict=True)
    ]
    columns = covariates + unused
    if cohort.is_cluster_randomised_in_strata:
        cells = combine_groups(np.column_stack([units, strata]))
        test = BalanceTest(arm, cells, strata, cohort.values[rows], clusters=units)
    else:
        test = BalanceTest(arm, units, strata, cohort.values[rows])
    p_values = [
        len(columns) * test.compute_p_value(column.codes, column.is_categorical)
        for column in columns
    ]
    is_cluster_trial = cohort.is_cluster_randomised_in_strata or (
        bool(setup.cluster) and is_cluster_assigned(cohort.arm, cohort.clusters)
    )
    for index in np.argsort(p_values, kind="stable"):
        column, p_value = columns[index], p_values[index]
        if p_value >= SIGNIFICANCE_LEVEL:
            break
        is_vouched, is_covariate = setup.is_vouched(column.name), index < len(covariates)
        if not is_covariate:
            if not (is_vouched and _may_follow_treatment(column)):
                raise _build_unused_column_error(setup, column, arm)
        elif p_value < VOUCHED_SIGNIFICANCE_LEVEL and is_vouched and not is_cluster_trial:
            raise RefusalError(
                f"{column.name!r} is vouched to precede treatment, and differs between the arms "
                "by more than chance allows, so the allocation ratio depended on it. "
                + _describe_stratification(column),
                _build_strata_remedy(setup, column),
            )
        elif not is_vouched:
            raise _build_covariate_error(setup, column, "differs between the arms")
    _refuse_separation(cohort, covariates, Assignment(arm, units), strata)


def _refuse_separation(
    cohort: Cohort, covariates: list[CodedColumn], assignment: Assignment, strata: Integers
) -> None:
    """Raise if an arm is absent from a range of values, which needs fewer clusters than ranks."""
    arms, arm = np.unique(assignment.arm, return_inverse=True)
    arm_counts = np.bincount(np.unique(strata * len(arms) + arm) // len(arms))
    has_every_arm = arm_counts[strata] == len(arms)
    if not has_every_arm.any():
        return
    restricted = Assignment(arm[has_every_arm], assignment.units[has_every_arm])
    for column in covariates:
        is_exempt = column.name in cohort.blueprint.design.sites
        if not (is_exempt or cohort.setup.is_vouched(column.name)) and restricted.is_separated_by(
            column.codes[has_every_arm], column.is_categorical
        ):
            raise _build_covariate_error(cohort.setup, column, "separates the arms")


def _build_covariate_error(setup: Setup, column: CodedColumn, finding: str) -> DesignError:
    name = column.name
    return DesignError(
        name,
        f"The covariate {name!r} {finding} by more than randomisation allows. If it was recorded "
        "after treatment began, adjusting for it hides or distorts the effect: remove it from the "
        "covariates. If whole sites were randomised, name the site as the cluster. If these "
        "patients were not randomised, declare that. If it is a period or stratum with its own "
        "allocation, name it among the strata.",
        "it was recorded before treatment, and differs by chance",
        # Strata are not proposed for any other covariate, which more likely followed treatment.
        _build_strata_remedy(setup, column) if _is_named_as_period(name) else None,
    )


def _build_unused_column_error(setup: Setup, column: CodedColumn, arm: Integers) -> InputError:
    cause = (
        f"The arms' shares change with {column.name!r} by more than randomisation allows, so any "
        "trend or difference over it would be reported as a treatment effect. If it names groups "
        f"that were randomised whole, make it the cluster. {_describe_stratification(column)}"
    )
    remedy = _build_strata_remedy(setup, column)
    labels = np.unique(column.codes, return_inverse=True)[1]
    if is_site_name(column.name) and is_cluster_assigned(arm, labels):
        remedy = {"cluster": column.name}
    if _may_follow_treatment(column):
        return DesignError(column.name, cause, "this date came after treatment began", remedy)
    return RefusalError(cause, remedy)


def _can_be_strata(column: CodedColumn) -> bool:
    return _has_few_levels(column) or is_site_name(column.name)


def _build_strata_remedy(setup: Setup, column: CodedColumn) -> Remedy:
    return {"strata": (*setup.strata, column.name) if _can_be_strata(column) else None}


def _describe_stratification(column: CodedColumn) -> str:
    if _can_be_strata(column):
        return "Patients can be compared within its values, as strata."
    return (
        "Patients can be compared within strata, given a column with one value for each period or "
        "range that had its own allocation."
    )
