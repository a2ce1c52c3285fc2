"""Refuse a table whose time columns contradict the declared design."""

from ite_core.study.blueprint import Cohort
from ite_core.study.checks.refusals.delayed_entry import refuse_delayed_entry
from ite_core.study.checks.refusals.exposure import refuse_unequal_exposure
from ite_core.study.checks.refusals.immortal_time import refuse_immortal_time
from ite_core.study.checks.refusals.interval_step import (
    refuse_first_interval_results,
    refuse_untimed_late_treatment,
)
from ite_core.study.checks.refusals.start_stop import refuse_start_stop
from ite_core.study.checks.refusals.time_columns import TimeColumns


def check_time_design(cohort: Cohort) -> None:
    """Check that each row is one patient, at risk on one arm from time 0.

    Parameters
    ----------
    cohort : Cohort
        A study or a new cohort, with any number of arms.

    Raises
    ------
    InputError
        For start-stop rows, immortal time, delayed entry, or a count with unequal exposure.
    """
    refuse_first_interval_results(cohort)
    refuse_untimed_late_treatment(cohort)
    columns = TimeColumns(cohort)
    for target in cohort.targets.health:
        # Interval starts also look like delayed entry, so the more specific check comes first.
        refuse_start_stop(columns, target)
        if measure := target.time_to_event:
            refuse_immortal_time(columns, measure)
            refuse_delayed_entry(columns, measure)
        elif target.has_numeric_column:
            refuse_unequal_exposure(columns, target)
