"""Effect modification between trials, by meta-regression on the trials' covariate means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.effects.heterogeneity import SIGNIFICANCE_LEVEL
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.sampling.estimate import Estimate
from ite_core.sampling.meta_analysis import fit_meta_regression
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort

# A covariate is a moderator if at least this fraction of its variance is between trials.
MIN_BETWEEN_FRACTION = 0.5


@dataclass(frozen=True)
class Moderator:
    covariate: str
    between_fraction: float
    is_category: bool
    is_recorded: Flags  # (trials,)
    means: Floats  # (recorded trials, columns): a number's mean, or a category's proportions


@record("moderator-test")
class ModeratorTest:
    """A meta-regression on one covariate, with the trials as the units."""

    covariate: str
    between_fraction: float
    trial_count: int
    slope: Estimate | None  # per unit of the covariate; None for a category
    p_value: float | None  # None if there are too few trials for the covariate's levels
    is_established: bool  # after Bonferroni's correction for the number of moderators


def find_moderators(cohort: Cohort) -> list[Moderator]:
    """Return the covariates that vary mostly between the trials of `cohort`."""
    trials, moderators = cohort.trials, []
    assert trials is not None
    for covariate, codes in zip(cohort.schema.covariates, cohort.codes.T, strict=True):
        is_observed = ~np.isnan(codes)
        is_recorded = np.bincount(trials, is_observed) >= MIN_CELL_SIZE
        if is_recorded.sum() < 2:
            continue
        rows = is_observed & is_recorded[trials]
        values = codes[rows, None]
        columns = 1.0 * (values == np.unique(values)) if covariate.levels else values
        means, fraction = _decompose_variance(columns, (is_recorded.cumsum() - 1)[trials[rows]])
        if fraction >= MIN_BETWEEN_FRACTION:
            if covariate.levels:
                # Proportions are collinear, so they are reduced to their principal components.
                centred = means - means.mean(axis=0)
                means = np.linalg.svd(centred)[0][:, : np.linalg.matrix_rank(centred, 1e-9)]
            moderators.append(
                Moderator(covariate.name, fraction, bool(covariate.levels), is_recorded, means)
            )
    return moderators


def run_moderator_tests(
    moderators: Sequence[Moderator], estimates: Floats, variances: Floats
) -> tuple[ModeratorTest, ...]:
    """Regress the trials' `estimates` on each moderator."""
    tests = []
    for moderator in moderators:
        (trial_count, column_count), rows = moderator.means.shape, moderator.is_recorded
        slope, p_value = None, None
        if trial_count >= column_count + 2:
            fit = fit_meta_regression(estimates[rows], variances[rows], moderator.means)
            slope = None if moderator.is_category else fit.slopes[0]
            p_value = fit.p_value
        is_established = p_value is not None and p_value * len(moderators) < SIGNIFICANCE_LEVEL
        tests.append(
            ModeratorTest(
                moderator.covariate,
                moderator.between_fraction,
                trial_count,
                slope,
                p_value,
                is_established,
            )
        )
    return tuple(tests)


def _decompose_variance(columns: Floats, trials: Integers) -> tuple[Floats, float]:
    """Return each trial's means, and the fraction of variance between equally weighted trials."""
    by_trial = [columns[trials == index] for index in range(trials.max() + 1)]
    means = np.stack([values.mean(axis=0) for values in by_trial])
    between = means.var(axis=0).sum()
    within = np.mean([values.var(axis=0).sum() for values in by_trial])
    return means, float(between / (between + within)) if np.ptp(columns, axis=0).any() else 0.0
