"""Imputation of missed visits, and the residuals that carry its uncertainty into the totals."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ite_core._util.arrays import Flags, Floats, Integers

# Judgements, not fitted values. benchmarks/visits.py measures the bias and coverage that result.
_MIN_DONORS = 10
_MAX_DONORS = 20_000
_GROUP_PENALTY = 0.5  # the ridge penalty on each group's coefficient, in patients
_MAX_GROUP_LABELS = 8  # as many as a study can have arms
_MIN_ARM_PROPORTION = 0.2
_BALANCING_ITERATIONS = 20


@dataclass(frozen=True)
class Imputation:
    """Each array has shape (n_patients, n_slots). All but `values` are 0 where not imputed."""

    values: Floats  # observed, else the conditional mean, else NaN
    variances: Floats  # of each conditional mean's error, with its share of the coefficients' error
    previous_slopes: Floats  # the coefficient of the previous slot's value
    history_slopes: Floats  # the coefficient of each earlier slot's value, through their mean

    def propagate_variance(self, weights: Floats) -> Floats:
        """Return the imputation variance of each patient's total, sum(`weights` * `values`)."""
        gradients = weights.copy()
        for slot in range(weights.shape[1] - 1, 0, -1):
            gradients[:, slot - 1] += gradients[:, slot] * self.previous_slopes[:, slot]
            gradients[:, :slot] += (gradients[:, slot] * self.history_slopes[:, slot])[:, None]
        return (gradients**2 * self.variances).sum(axis=1)


def impute_visits(observed: Floats, is_due: Flags, groups: Flags) -> Imputation:
    """Impute each slot in turn by regression on the patients who attended it (Buck 1960).

    The predictors are the previous slot's value, the mean of the earlier ones, the next observed
    value if there is one, and `groups`, which include the arm. Means are unbiased if these explain
    who missed the visit. A value with too few donors stays NaN.

    Parameters
    ----------
    observed, is_due
        Shape (n_patients, n_slots). A value is imputed where it is NaN and due.
    groups
        Shape (n_patients, n_groups), from `build_group_indicators`.
    """
    values, is_observed = observed.copy(), ~np.isnan(observed)
    variances, previous_slopes, history_slopes = np.zeros((3, *observed.shape))
    following = pd.DataFrame(observed).shift(-1, axis=1).bfill(axis=1).to_numpy()
    for slot in np.flatnonzero((is_due & ~is_observed).any(axis=0) & is_observed.any(axis=0)):
        earlier = pd.DataFrame(values[:, :slot]).mean(axis=1)
        terms = np.column_stack([values[:, slot - 1], earlier, following[:, slot]])
        for columns in ([0, 1, 2], [0, 1], [2]) if slot else ([2],):
            is_usable = ~np.isnan(terms[:, columns]).any(axis=1)
            donors = np.flatnonzero(is_usable & is_observed[:, slot])
            is_missing = is_usable & is_due[:, slot] & np.isnan(values[:, slot])
            if len(donors) < _MIN_DONORS or not is_missing.any():
                continue
            has_donor = groups[donors].any(axis=0)
            # A large group with no donor may be an arm, which is not imputed from the other arms.
            is_unsupported = ~has_donor & (groups.mean(axis=0) >= _MIN_ARM_PROPORTION)
            rows = np.flatnonzero(is_missing & ~groups[:, is_unsupported].any(axis=1))
            means, variances[rows, slot], slopes = _predict_from_donors(
                terms[:, columns], groups[:, has_donor], observed[:, slot], donors, rows
            )
            values[rows, slot] = means.clip(np.nanmin(observed), np.nanmax(observed))
            if columns[0] == 0:
                previous_slopes[rows, slot], history_slopes[rows, slot] = slopes[:2] / [1, slot]
    return Imputation(values, variances, previous_slopes, history_slopes)


def _predict_from_donors(
    terms: Floats, groups: Flags, response: Floats, donors: Integers, rows: Integers
) -> tuple[Floats, Floats, Floats]:
    """Return the conditional means and error variances of `rows`, and the slopes of `terms`.

    The variance is s^2 (2 + x' (X'X)^-1 sum(x)), summing over `rows`. With residuals of that
    variance which sum to zero, the usual standard error of a mean equals the true one. Without
    predictors the factor is 1 + n / n_donors.
    """
    sampled = donors[:: len(donors) // _MAX_DONORS + 1]
    centre, scale = terms[sampled].mean(axis=0), terms[sampled].std(axis=0).clip(1e-9)
    design, missing = (
        np.column_stack([(terms[part] - centre) / scale, np.ones(len(part)), 1.0 * groups[part]])
        for part in (sampled, rows)
    )
    penalty = np.repeat([1e-6, 0, _GROUP_PENALTY], [terms.shape[1], 1, groups.shape[1]])
    inverse = np.linalg.inv(design.T @ design + np.diag(penalty))
    coefficients = inverse @ (design.T @ response[sampled])
    leverage = ((design @ inverse) * design).sum(axis=1)
    squares = (response[sampled] - design @ coefficients) ** 2 / (1 - leverage).clip(0.05)
    # The residual variance has its own regression, since the variance of costs differs by arm.
    residual_variance = (missing @ (inverse @ (design.T @ squares))).clip(0)
    factor = (2 + missing @ (inverse @ missing.sum(axis=0))).clip(1)
    slopes = coefficients[: terms.shape[1]] / scale
    return missing @ coefficients, residual_variance * factor, slopes


def add_balanced_residuals(
    totals: Floats, variances: Floats, limits: Floats, groups: Flags, draws: Floats
) -> Floats:
    """Add residuals with `variances` to the imputed `totals`, leaving each group's mean unchanged.

    Conditional means vary less than observed values, so intervals computed from them alone are too
    narrow. The residuals restore that variance and, being balanced, add none to a group's mean.

    Parameters
    ----------
    totals, variances, draws
        Shape (n_patients,). `draws` are standard normal.
    limits
        Shape (2, n_patients): the lowest and highest total that the observed values allow.
    groups
        Shape (n_patients, n_groups).
    """
    rows = np.flatnonzero((variances > 0) & ~np.isnan(totals))
    if len(rows) < 2:
        return totals
    deviations, (low, high) = np.sqrt(variances[rows]), limits[:, rows] - totals[rows]
    # Balancing on the totals too keeps the limits from flattening their relation to covariates.
    means = (totals[rows] - totals[rows].mean()) / np.maximum(totals[rows].std(), 1e-9)
    design = np.column_stack([np.ones(len(rows)), means, 1.0 * groups[rows]])
    weighted = design * (deviations / deviations.mean())[:, None]
    inverse = np.linalg.inv(design.T @ weighted + 1e-3 * np.eye(design.shape[1]))
    residuals = deviations * draws[rows]
    for iteration in range(2 * _BALANCING_ITERATIONS):  # alternating projections
        residuals -= weighted @ (inverse @ (design.T @ residuals))
        if iteration < _BALANCING_ITERATIONS:
            residuals *= np.linalg.norm(deviations) / np.linalg.norm(residuals).clip(1e-300)
        residuals = residuals.clip(low, high)
    return totals + np.bincount(rows, residuals, len(totals))


def draw_normals(identifiers: pd.Index) -> Floats:
    """Return two standard normal draws for each identifier, which depend on nothing else."""
    digests = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in identifiers)
    return ndtri((np.frombuffer(digests, "<u4").reshape(-1, 2) + 0.5) / 2**32)


def build_group_indicators(patients: pd.DataFrame) -> Flags:
    """Return indicators for the columns with few labels. The arm is one, but is not known here."""
    codes = (pd.factorize(column)[0] for _, column in patients.items())
    categorical = (code for code in codes if 0 < code.max() < _MAX_GROUP_LABELS)
    indicators = [code == label for code in categorical for label in range(code.max() + 1)]
    return np.array(indicators, dtype=bool).reshape(-1, len(patients)).T
