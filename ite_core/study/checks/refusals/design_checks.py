"""The refusals for causes of bias, which a study and a new cohort share."""

from dataclasses import replace

from ite_core.outcomes.time_to_event import check_blanks, check_horizon
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.allocation import check_allocation
from ite_core.study.checks.refusals.declared_entry import check_declared_entry
from ite_core.study.checks.refusals.landmark import check_landmark_cohort
from ite_core.study.checks.refusals.outliers import refuse_outliers
from ite_core.study.checks.refusals.post_treatment_covariates import refuse_late_covariates
from ite_core.study.checks.refusals.strata import check_strata
from ite_core.study.checks.refusals.time_design import check_time_design
from ite_core.study.checks.refusals.undeclared_censoring import refuse_undeclared_censoring
from ite_core.study.values.code_detection import refuse_suspected_codes
from ite_core.tables.cells import check_unambiguous, encode_labels


def check_design(cohort: Cohort) -> None:
    """Refuse a cohort whose table contradicts its declared design.

    Minimum sample sizes are not checked here: see `check_cohort`.

    Parameters
    ----------
    cohort : Cohort
        A study or a new cohort. It may lack an arm, and any target but the main outcome.

    Raises
    ------
    InputError
        With the column, the cause of bias and the remedy.
    """
    _check_target_cells(cohort)
    check_landmark_cohort(cohort)
    check_time_design(cohort)
    check_declared_entry(cohort)
    _check_horizons(cohort)
    refuse_undeclared_censoring(cohort)
    refuse_outliers(cohort)
    check_strata(cohort)
    check_allocation(cohort)
    refuse_late_covariates(cohort)


def _check_target_cells(cohort: Cohort) -> None:
    setup, targets = cohort.setup, cohort.targets
    others = tuple(other for other in setup.others if other.column in targets.names)
    cost = setup.cost if targets.cost else None
    refuse_suspected_codes(cohort.table, replace(setup, cost=cost, others=others))
    for target in targets:
        name = target.measure.column
        if target.has_numeric_column and not setup.is_vouched(name):
            check_unambiguous(cohort.get_column(name))


def _check_horizons(cohort: Cohort) -> None:
    for target in cohort.targets:
        if measure := target.time_to_event:
            status, time = cohort.get_column(measure.column), cohort.get_column(measure.time)
            indices = encode_labels(status, measure.censored)[0]
            censored = tuple(
                label for index, label in enumerate(measure.censored) if index in indices
            )
            check_blanks(status, time, measure.events, censored)
            check_horizon(measure, measure.read_follow_up(cohort.table), cohort.arm, cohort.arms)
