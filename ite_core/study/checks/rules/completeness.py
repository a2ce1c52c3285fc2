"""Findings about incomplete data: censoring, excluded rows, and missing or dropped values."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ite_core._util.text import format_count, format_values
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.counts import format_count_and_percent, format_suppressed_count
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.findings import Finding
from ite_core.study.checks.refusals.undeclared_censoring import find_unequal_follow_up_columns
from ite_core.study.checks.rules import plausibility
from ite_core.tables.cells import is_blank

MAX_MISSING_PROPORTION = 0.2
MAX_MISSING_DIFFERENCE = 0.05  # the difference between arms in the proportion with a missing target


def check_follow_up(cohort: Cohort) -> Iterator[Finding]:
    main = cohort.targets.main
    events = cohort.values[:, main.index]
    is_declared = main.time_to_event or cohort.setup.is_vouched(main.measure.column)
    if (
        not main.has_numeric_column
        and not is_declared
        and (names := find_unequal_follow_up_columns(cohort.table, events))
    ):
        text = (
            f"{format_values(names)} suggests that follow-up differed between patients. If some "
            "left before their outcome was known, give that time and a horizon: they would "
            "otherwise count as free of the event."
        )
        yield Finding("warning", "follow-up", text, names[0], text)
    for target in cohort.targets:
        if (measure := target.censored_by) and (is_censored := cohort.find_censored(target)).any():
            by_arm = _format_counts_by_arm(cohort, np.bincount(cohort.arm, is_censored).astype(int))
            text = (
                f"Censoring before {measure.format_time(measure.horizon)} hides "
                f"{target.measure.column!r} for {by_arm}. Results allow for it, and assume that "
                "the arm and covariates explain who left early."
            )
            yield Finding("notice", "follow-up", text, target.measure.column, text)


def check_entry(cohort: Cohort) -> Iterator[Finding]:
    measure = cohort.targets.main.time_to_event
    if not measure or (entry := measure.read_follow_up(cohort.table).entry) is None:
        return
    by_arm = _format_counts_by_arm(cohort, np.bincount(cohort.arm, entry > 0).astype(int))
    text = (
        f"{measure.entry!r} is after time 0 for {by_arm}. They count as at risk only after it, and "
        "as censored if that leaves no time at risk before the horizon. Results assume that the "
        "arm was decided at time 0, and that the arm and covariates explain who entered late. "
        "Averages are for patients with these covariates at time 0. Survivors are over-represented "
        "among them, so the risk among everyone who started may be higher."
    )
    yield Finding("notice", "follow-up", text, measure.entry, text)


def _format_counts_by_arm(cohort: Cohort, counts: Iterable[int]) -> str:
    return ", ".join(
        f"{format_count_and_percent(count, int(size), 0)} in {arm!r}"
        for arm, count, size in zip(cohort.arms, counts, np.bincount(cohort.arm), strict=True)
    )


def check_exclusions(cohort: Cohort) -> Iterator[Finding]:
    setup = cohort.setup
    for name, codes in setup.missing.items():
        text = f"The set-up names as unknown in {name!r}: {format_values(codes)}."
        public_text = f"The set-up names codes for unknown in {name!r}."
        yield Finding("notice", "missing", text, name, public_text)
    if cohort.no_arm_count:
        text = (
            f"Left out {format_count(cohort.no_arm_count, 'row')} with no arm in "
            f"{setup.treatment!r}."
        )
        public_text = f"Left out the rows with no arm in {setup.treatment!r}."
        yield Finding("warning", "exclusions", text, setup.treatment, public_text)
    if cohort.zero_weight_count:
        suffix = f"with a sampling weight of 0 in {setup.sample_weight!r}."
        text = f"Left out {format_count(cohort.zero_weight_count, 'row')} {suffix}"
        public_text = f"Left out the rows {suffix}"
        yield Finding("notice", "exclusions", text, setup.sample_weight, public_text)
    if setup.landmark is not None:
        yield _report_landmark(cohort)
    yield from plausibility.check_labels(setup.treatment, cohort.get_column(setup.treatment))
    for target in cohort.targets:
        name = target.measure.column
        missing_counts = np.bincount(cohort.arm, cohort.find_missing(target)).astype(int)
        if missing_counts.any():
            proportions = missing_counts / np.bincount(cohort.arm)
            by_arm = _format_counts_by_arm(cohort, missing_counts)
            is_serious = (
                proportions.max() > MAX_MISSING_PROPORTION
                or np.ptp(proportions) > MAX_MISSING_DIFFERENCE
            )
            text = (
                f"{name!r} is missing for {by_arm}. Results assume that the arm and covariates "
                "explain who is missing."
            )
            yield Finding("warning" if is_serious else "notice", "missing", text, name, text)


def _report_landmark(cohort: Cohort) -> Finding:
    counts = cohort.landmark_counts
    text = (
        "Patients left out because follow-up ended by the landmark: "
        f"{format_suppressed_count(counts.excluded_count)}. Patients treated after it, who count "
        f"as {cohort.arms[0]!r}: {format_suppressed_count(counts.reassigned_count)}."
    )
    return Finding("notice", "exclusions", text, cohort.setup.treatment_time, text)


def report_dropped_covariates(cohort: Cohort, names: Sequence[str]) -> Iterator[Finding]:
    for name in names:
        observed_count = (~is_blank(cohort.get_column(name))).sum()
        reason = (
            "empty or all but empty"
            if observed_count < 2 * MIN_CELL_SIZE
            else "the same for everyone"
        )
        text = f"{name!r} is {reason}, and was left out."
        yield Finding("warning", "dropped", text, name, text)


def check_missing_covariates(cohort: Cohort) -> Iterator[Finding]:
    counts = dict(zip(cohort.schema.names, np.isnan(cohort.codes).sum(axis=0), strict=True))
    if incomplete_names := sorted(
        filter(counts.__getitem__, counts), key=counts.__getitem__, reverse=True
    ):
        summary = ", ".join(
            f"{format_count_and_percent(counts[name], len(cohort), 1)} in {name!r}"
            for name in incomplete_names[:5]
        )
        text = (
            f"Values are missing in {format_count(len(incomplete_names), 'covariate')}, most "
            f"often: {summary}. Those patients are kept, with the value filled in."
        )
        is_serious = counts[incomplete_names[0]] > MAX_MISSING_PROPORTION * len(cohort)
        yield Finding("warning" if is_serious else "notice", "missing", text, public=text)
