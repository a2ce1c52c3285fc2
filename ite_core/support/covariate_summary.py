"""Aggregate summaries of the covariate distribution, from which no patient can be recovered."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.ranges import choose_rounding_step, estimate_range
from ite_core.study.schema import Covariate, Schema

SUPPRESSED_COUNT = 0.5  # replaces a nonzero count that is too small to store
# Stops near-collinear covariates, such as weight and BMI, from inflating a small mismatch.
VARIANCE_FLOOR = 0.05
_CORRELATION_STEP = 0.05


def summarise_by_arm(covariate: Covariate, codes: Floats, arm: Integers) -> Floats:
    """Return coarsened counts, shape (arms, levels), or each arm's range, shape (arms, 2)."""
    is_observed, arms = ~np.isnan(codes), range(arm.max() + 1)
    if covariate.levels:
        counts = np.zeros((len(arms), len(covariate.levels)))
        np.add.at(counts, (arm[is_observed], codes[is_observed].astype(int)), 1)
        return coarsen_counts(counts, MIN_CELL_SIZE)
    return np.array(
        [
            _compute_arm_range(covariate, codes, codes[is_observed & (arm == arm_index)])
            for arm_index in arms
        ]
    )


def coarsen_counts(counts: Floats, min_count: int) -> Floats:
    return np.where(counts >= min_count, MIN_CELL_SIZE, SUPPRESSED_COUNT * (counts > 0))


def _compute_arm_range(
    covariate: Covariate, codes: Floats, arm_codes: Floats
) -> tuple[float, float]:
    """Return an arm's range, using the study's limit unless ten patients lie beyond the arm's."""
    low, high = estimate_range(arm_codes) if len(arm_codes) >= MIN_CELL_SIZE else (-np.inf, np.inf)
    return (
        low if (codes < low).sum() >= MIN_CELL_SIZE else covariate.low,
        high if (codes > high).sum() >= MIN_CELL_SIZE else covariate.high,
    )


def round_cut_offs(cut_offs: Floats, schema: Schema) -> Floats:
    """Round `cut_offs` outwards by up to 0.1 standard deviations, so none is a patient's value."""
    steps = np.array(
        [
            min(choose_rounding_step(covariate.scale / 10), 0.5 if covariate.is_integer else np.inf)
            for covariate in schema.covariates
        ]
    )
    lower, upper = (cut_offs / steps).round(6)
    return np.stack([np.ceil(lower) - 1, np.floor(upper) + 1]) * steps


def standardise_numeric(schema: Schema, codes: Floats) -> Floats:
    """Return the standardised numeric covariates, with missing values imputed by the mean."""
    is_numeric = [not covariate.levels for covariate in schema.covariates]
    centres, scales = (
        np.array([(covariate.centre, covariate.scale) for covariate in schema.covariates])[
            is_numeric
        ]
        .reshape(-1, 2)
        .T
    )
    scores = codes[:, is_numeric] - centres
    scores /= scales
    scores[np.isnan(scores)] = 0
    return scores.clip(-1e6, 1e6, out=scores)


def fit_whitening(numbers: Floats) -> Floats:
    """Return the whitening matrix, with each column winsorised at its tenth most extreme values.

    An outlier's products with the other columns would otherwise disclose that patient's row.
    """
    ordered = np.sort(numbers, axis=0)
    winsorised = numbers.clip(ordered[MIN_CELL_SIZE - 1], ordered[-MIN_CELL_SIZE])
    winsorised -= winsorised.mean(axis=0)
    winsorised /= winsorised.std(axis=0).clip(1e-6)
    return compute_whitening(winsorised.T @ winsorised / len(numbers), numbers.var(axis=0))


def compute_whitening(correlations: Floats, variances: Floats) -> Floats:
    """Return W such that |xW|² is the Mahalanobis distance. Rounding hides joint counts."""
    rounded = (correlations / _CORRELATION_STEP).round() * _CORRELATION_STEP
    np.fill_diagonal(rounded, 1)
    deviations = np.sqrt(variances.clip(0)).round(1)
    eigenvalues, axes = np.linalg.eigh(rounded * np.outer(deviations, deviations))
    return axes / np.sqrt(eigenvalues.clip(0) + VARIANCE_FLOOR)
