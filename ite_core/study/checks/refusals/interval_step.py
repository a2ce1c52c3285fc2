"""Refuse a set-up that misuses the columns which an `Intervals` step produced."""

from ite_core.errors import InputError
from ite_core.outcomes.censored import TimeToEvent
from ite_core.outcomes.measures import read_numbers
from ite_core.study.blueprint import Cohort
from ite_core.tables.cells import normalise_label
from ite_core.tables.headers import has_column
from ite_core.tables.preparing.intervals import FIRST_INTERVAL_COLUMNS, TREATMENT_TIME, Intervals


def refuse_first_interval_results(cohort: Cohort) -> None:
    """Raise InputError if an outcome, its time or the cost holds only a first interval's value."""
    setup = cohort.setup
    truncated_keys = set(map(normalise_label, cohort.table.attrs.get(FIRST_INTERVAL_COLUMNS, ())))
    is_after_intervals = False
    for step in setup.steps:
        if is_after_intervals and truncated_keys & set(map(normalise_label, step.input_columns)):
            truncated_keys |= set(map(normalise_label, step.output_columns))
        is_after_intervals |= isinstance(step, Intervals)
    for name in setup.result_columns:
        if normalise_label(name) in truncated_keys and name not in (setup.treatment, setup.entry):
            raise InputError(
                f"{name!r} differs between a patient's intervals, and only the first interval's "
                "value is kept, so it does not describe their follow-up. Use the step's own stop "
                "and status, or give each patient's final value in all their rows."
            )


def has_late_treatment(cohort: Cohort) -> bool:
    """Return whether an `Intervals` step gave a patient an arm that began after their entry."""
    setup = cohort.setup
    if setup.treatment_time or setup.is_vouched(TREATMENT_TIME):
        return False
    return any(
        (cohort.get_column(TREATMENT_TIME) > cohort.get_column(step.start)).any()
        for step in setup.steps
        if isinstance(step, Intervals)
        if normalise_label(step.treatment or "") == normalise_label(setup.treatment)
        if has_column(cohort.table, TREATMENT_TIME) and has_column(cohort.table, step.start)
    )


def refuse_untimed_late_treatment(cohort: Cohort) -> None:
    """Raise InputError for late treatment beside an outcome that no landmark can apply to."""
    if not cohort.setup.time and has_late_treatment(cohort):
        raise InputError(
            f"{TREATMENT_TIME!r} shows that treatment began during follow-up, so part of "
            f"{cohort.setup.outcome!r} precedes it. Analyse the time to the first event, with "
            "treatment_time and landmark."
        )


def find_late_entry_column(cohort: Cohort, measure: TimeToEvent) -> str | None:
    """Return an `Intervals` step's start column, if patients entered at different times.

    Entries up to a landmark are ignored, because risk is counted only from it.
    """
    setup = cohort.setup
    for step in setup.steps:
        if (
            isinstance(step, Intervals)
            and normalise_label(step.stop) == normalise_label(measure.time)
            and has_column(cohort.table, step.start)
            and not (setup.entry or setup.is_vouched(step.start))
        ):
            entry = read_numbers(cohort.get_column(step.start))
            if (entry > max(entry.min(), setup.landmark or 0)).any():
                return str(cohort.get_column(step.start).name)
    return None
