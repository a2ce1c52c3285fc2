"""Standardised covariate differences between a new cohort and the training study."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.study.schema import Covariate, Schema


@dataclass(frozen=True)
class CovariateDifference:
    """A numeric covariate's means, or the proportions of the level that differs most."""

    covariate: str
    level: str | None
    study: float
    cohort: float
    standardised: float  # divided by the pooled standard deviation (Austin 2009)
    unknown: float  # the proportion missing in the cohort


def compute_covariate_differences(schema: Schema, codes: Floats) -> list[CovariateDifference]:
    """Return the differences, largest first, omitting covariates that are entirely missing."""
    results = [
        _compute_difference(covariate, column)
        for covariate, column in zip(schema.covariates, codes.T, strict=True)
        if not np.isnan(column).all()
    ]
    return sorted(results, key=lambda difference: -abs(difference.standardised))


def _compute_difference(covariate: Covariate, column: Floats) -> CovariateDifference:
    observed = column[~np.isnan(column)]
    if covariate.levels:
        study_means = np.array(covariate.proportions)
        cohort_means = np.bincount(observed.astype(int), minlength=len(study_means))[
            : len(study_means)
        ] / len(observed)
        variances = study_means * (1 - study_means) + cohort_means * (1 - cohort_means)
    else:
        study_means, cohort_means = np.array([covariate.centre]), np.array([observed.mean()])
        variances = covariate.scale**2 + observed.var(keepdims=True)
    standardised = (cohort_means - study_means) / np.sqrt(variances / 2).clip(1e-9)
    # Ties go to the last level, so that "Yes" is reported rather than "No".
    index = len(standardised) - 1 - int(np.abs(standardised[::-1]).round(9).argmax())
    level = covariate.levels[index] if covariate.levels else None
    statistics = (
        study_means[index],
        cohort_means[index],
        standardised[index],
        1 - len(observed) / len(column),
    )
    return CovariateDifference(covariate.name, level, *map(float, statistics))
