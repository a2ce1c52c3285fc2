"""Findings about the size of each arm, and the values of each target and covariate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ite_core._util.text import format_count
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.findings import Finding
from ite_core.study.checks.rules import plausibility

MIN_ADVISED_ARM_SIZE = 50
MIN_ADVISED_EVENTS_PER_ARM = 10
MAX_COST_SKEWNESS = 2.0


def check_arm_sizes(cohort: Cohort) -> Iterator[Finding]:
    main = cohort.targets.main
    values = cohort.values[:, main.index]
    for arm_index, arm in enumerate(cohort.arms):
        observed = values[(cohort.arm == arm_index) & ~np.isnan(values)]
        if (patient_count := len(observed)) < MIN_ADVISED_ARM_SIZE:
            text = f"{arm!r} has only {patient_count} patients with an outcome"
        elif main.family.count_minority_class(observed) < MIN_ADVISED_EVENTS_PER_ARM:
            text = (
                f"{arm!r} has under ten events among {patient_count:,} patients, or under ten "
                "non-events"
            )
        else:
            continue
        text += ": too few to learn who benefits."
        yield Finding("warning", "size", text, public=text)


def check_targets(cohort: Cohort) -> Iterator[Finding]:
    for target in cohort.targets:
        name, values = target.measure.column, cohort.values[:, target.index]
        if not target.has_numeric_column:
            yield from plausibility.check_labels(name, cohort.get_column(name))
        else:
            yield from plausibility.check_numbers(name, cohort.get_column(name), values)
            yield from (_check_cost if target.is_cost else _check_quantity)(name, pd.Series(values))


def _check_quantity(name: str, values: pd.Series) -> Iterator[Finding]:
    if len(distinct := np.unique(values.dropna())) == 2:
        text = (
            f"{name!r} holds only {distinct[0]:g} and {distinct[1]:g}, and is read as "
            "a quantity. If they are codes, name the one that is the event."
        )
        public_text = f"{name!r} holds only two values, and is read as a quantity."
        yield Finding("warning", "type", text, name, public_text)


def _check_cost(name: str, cost: pd.Series) -> Iterator[Finding]:
    if negative_count := int((cost < 0).sum()):
        text = f"{name!r} is negative in {format_count(negative_count, 'row')}, used as it stands."
        public_text = f"{name!r} has negative values, which were used as they stand."
        yield Finding("warning", "implausible", text, name, public_text)
    elif cost.skew() > MAX_COST_SKEWNESS:
        top_proportion = cost.nlargest(-(-cost.count() // 100)).sum() / cost.sum()
        text = (
            f"{name!r} is skewed (skewness {cost.skew():.1f}): the dearest 1% of patients"
            f" account for {top_proportion:.0%} of it, and {(cost == 0).sum():,} cost nothing. "
            "Means are still what a budget pays, but a few patients can move them."
        )
        public_text = f"{name!r} is skewed, so a few patients can move its means."
        yield Finding("notice", "cost", text, name, public_text)


def check_covariates(cohort: Cohort) -> Iterator[Finding]:
    for covariate, codes in zip(cohort.schema.covariates, cohort.codes.T, strict=True):
        column = cohort.get_column(covariate.name)
        yield from plausibility.check_covariate(covariate, column, codes, cohort.setup)
