"""Findings about the design: sites, excluded covariates and informative missingness."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.study.blueprint import Cohort
from ite_core.study.checks.findings import Finding
from ite_core.tables.cells import is_blank

# Judgements: a difference that is significant among many covariates, and not small.
_MIN_Z_SCORE = 4.0
_MIN_STANDARDISED_DIFFERENCE = 0.2

_INDICATOR_ADVICE = (
    "Being blank is used as a covariate. If the cause came after treatment began, such as an early "
    "death, that hides part of the effect: remove it from the covariates."
)
_EXCLUSION_ADVICE = (
    "Nearly all who did badly lack it, so it was likely taken after treatment began. Its blanks "
    "would become a covariate and hide part of the effect, so it was left out. If it was known "
    "beforehand, vouch for it."
)


def report_design(cohort: Cohort) -> Iterator[Finding]:
    design = cohort.blueprint.design
    for name in design.separating:
        text = (
            f"{name!r} separates the arms: many patients have values that no one in another arm "
            "has. Randomisation cannot do that, so it is likely a data error, or was recorded "
            "after treatment began. It was left out of the covariates, and every patient is kept. "
            "If the allocation did depend on it, vouch for it."
        )
        yield Finding("warning", "separation", text, name, text)
    notices = {
        "has whole numbers that name sites, so they are read as labels": design.numeric_sites,
        "has too many labels to predict from, so it is only adjusted for": design.high_cardinality,
        "was randomised whole, so it is a cluster and not a covariate": design.cluster_assigned,
    }
    for notice, names in notices.items():
        for name in names:
            text = f"{name!r} {notice}."
            yield Finding("notice", "sites", text, name, text)


def find_informative_missingness(cohort: Cohort) -> Iterator[Finding]:
    """Yield covariates whose missingness predicts the outcome: its indicator is a feature."""
    main, post_treatment_names = cohort.targets.main, cohort.blueprint.design.post_treatment
    is_observed = ~np.isnan(cohort.values[:, main.index])
    values, format_spec = cohort.values[is_observed, main.index], main.family.rounded_format_spec
    missing_masks = dict(
        zip(cohort.schema.names, np.isnan(cohort.codes[is_observed]).T, strict=True)
    )
    missing_masks |= {
        name: is_blank(cohort.get_column(name)).to_numpy()[is_observed]
        for name in post_treatment_names
    }
    for name, is_missing in missing_masks.items():
        if name in post_treatment_names or _do_means_differ(values, is_missing):
            summary = f"A blank {name!r} predicts {main.measure.column!r}"
            means_text = (
                f"{values[is_missing].mean():{format_spec}} against "
                f"{values[~is_missing].mean():{format_spec}}"
            )
            advice = _EXCLUSION_ADVICE if name in post_treatment_names else _INDICATOR_ADVICE
            text, public_text = (
                f"{summary}: {means_text} where it is recorded. {advice}",
                f"{summary}. {advice}",
            )
            is_publishable = all(
                main.family.count_minority_class(values[mask]) >= MIN_CELL_SIZE
                for mask in (is_missing, ~is_missing)
            )
            yield Finding(
                "warning", "telling blanks", text, name, text if is_publishable else public_text
            )


def _do_means_differ(values: Floats, is_missing: Flags) -> bool:
    sizes = np.array([is_missing.sum(), (~is_missing).sum()])
    if sizes.min() < MIN_CELL_SIZE:
        return False
    min_difference = (
        max(_MIN_STANDARDISED_DIFFERENCE, _MIN_Z_SCORE * np.sqrt((1 / sizes).sum())) * values.std()
    )
    return bool(abs(values[is_missing].mean() - values[~is_missing].mean()) > min_difference)


def find_missing_after_event(cohort: Cohort) -> Iterator[Finding]:
    """Yield targets that are missing for every patient with an event. No weight corrects that."""
    is_observed = ~np.isnan(cohort.values)
    for target, risk in permutations(cohort.targets, 2):
        has_event = risk.family.find_events(cohort.values[:, risk.index]) & ~cohort.find_censored(
            target
        )
        if has_event.sum() >= MIN_CELL_SIZE and not is_observed[has_event, target.index].any():
            name, event = target.measure.column, risk.measure.column
            text = (
                f"{name!r} is missing for everyone with the event in {event!r}, so its results "
                "are those expected if no one had that event. To count them, fill in their values, "
                "such as a quality of life of 0 after death."
            )
            yield Finding("warning", "missing", text, name, text, not cohort.setup.is_vouched(name))
