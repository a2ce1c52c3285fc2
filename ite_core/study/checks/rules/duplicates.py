"""Findings about repeated rows and identifiers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ite_core._util.text import format_count
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.findings import Finding
from ite_core.study.roles import is_identifier
from ite_core.tables.cells import normalise_label

# Of the rows. Fewer duplicates cannot move an estimate or its interval.
MAX_DUPLICATE_PROPORTION = 0.005


def check_duplicates(cohort: Cohort) -> Iterator[Finding]:
    setup = cohort.setup
    if setup.id:
        if blank_count := int(cohort.ids.isna().sum()):
            text = f"{setup.id!r} is blank in {format_count(blank_count, 'row')}."
            yield Finding("notice", "duplicates", text, setup.id, f"{setup.id!r} has blanks.")
    else:
        yield from _check_repeated_ids(cohort)
    measures = filter(None, (target.time_to_event for target in cohort.targets))
    times = [measure.read_follow_up(cohort.table).time for measure in measures]
    content = pd.DataFrame(np.column_stack([cohort.codes, cohort.arm, cohort.values, *times]))
    duplicate_count = int(pd.util.hash_pandas_object(content, index=False).duplicated().sum())
    # With few possible combinations, distinct patients have identical rows by coincidence.
    log_combination_count = np.log(content.head(10_000).nunique().clip(lower=1)).sum()
    if duplicate_count and log_combination_count > np.log(100.0 * len(cohort) ** 2):
        text = (
            f"In {format_count(duplicate_count, 'row')}, the arm, results and covariates all "
            "repeat an earlier row. Each counts as a patient, so remove any that were entered "
            "twice."
        )
        public_text = "Some rows repeat others exactly, and each was counted as a patient."
        is_serious = duplicate_count > MAX_DUPLICATE_PROPORTION * len(cohort)
        yield Finding("warning" if is_serious else "notice", "duplicates", text, public=public_text)


def _check_repeated_ids(cohort: Cohort) -> Iterator[Finding]:
    """Yield repeated identifiers, within clusters only: each site may number patients from 1."""
    setup = cohort.setup
    for header, column in cohort.table.items():
        name = str(header)
        if normalise_label(name) == normalise_label(setup.cluster) or not is_identifier(
            name, column
        ):
            continue
        rows = pd.DataFrame(
            {"id": column.array, "cluster": cohort.clusters if setup.cluster else 0}
        )
        if repeat_count := rows.dropna().duplicated().sum():
            advice = (
                "If these are the same patients, keep one row for each: repeats make every "
                "interval too narrow."
            )
            text = f"{name!r} repeats in {format_count(repeat_count, 'row')}. {advice}"
            public_text, is_blocking = f"{name!r} repeats. {advice}", not setup.is_vouched(name)
            yield Finding("warning", "duplicates", text, name, public_text, is_blocking)
