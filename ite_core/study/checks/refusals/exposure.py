"""Refuse a count of events whose patients were observed for different lengths of time."""

import numpy as np
from scipy.linalg import orth

from ite_core._util.arrays import Floats, Integers
from ite_core.numerics.glm import Glm
from ite_core.outcomes.family import Skewed
from ite_core.outcomes.target import Target
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.checks.refusals.time_columns import TimeColumn, TimeColumns
from ite_core.study.checks.refusals.undeclared_censoring import AMOUNT_TOKENS, is_survival_time
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import tokenise_name

_EXPOSURE_TOKENS = frozenset({"exposure", "observed", "observation", "person", "pyears", "offset"})
_MIN_ROWS = 30
_MIN_LOG_EXPOSURE_SD = 0.1  # the standard deviation of log exposure, under which it counts as equal
_MAX_ELASTICITY = 4.0  # the estimate is infinite if only the longest exposures have events
_RIDGE_PENALTY = 1e-6  # keeps the intercept of an arm with no events finite


def refuse_unequal_exposure(columns: TimeColumns, target: Target) -> None:
    if column := find_exposure(columns, target):
        name = target.measure.column
        raise DesignError(
            column.name,
            f"{name!r} looks like a count of events over the time in {column.description}, which "
            "differs between patients. Those observed for longer have more events, so counts "
            "cannot be compared. Divide the count by that time and give the rate as the outcome, "
            "or give the time to the first event and a horizon.",
            "the total is the outcome of interest, whatever the time",
        )


def find_exposure(columns: TimeColumns, target: Target) -> TimeColumn | None:
    """Return the column to which the count in `target` is proportional, if it is like a time."""
    setup, counts = columns.cohort.setup, columns.cohort.values[columns.rows, target.index]
    if setup.is_vouched(target.measure.column) or not _is_count(counts[~np.isnan(counts)]):
        return None
    covariates, basis = set(map(normalise_label, setup.covariates)), _build_covariate_basis(columns)
    for column in columns.iterate_candidates():
        tokens = tokenise_name(column.name)
        rows = (column.values > 0) & ~np.isnan(counts)
        if normalise_label(column.name) in covariates or (
            tokens & AMOUNT_TOKENS and not column.origin
        ):
            continue
        if rows.sum() < max(_MIN_ROWS, 0.9 * (~np.isnan(counts)).sum()):
            continue
        is_named = is_survival_time(tokens) or bool(tokens & _EXPOSURE_TOKENS)
        arm = np.unique(columns.arm[rows], return_inverse=True)[1]
        if _is_exposure(counts[rows], column.values[rows], arm, basis[rows], is_named):
            return column
    return None


def _build_covariate_basis(columns: TimeColumns) -> Floats:
    """Return an orthonormal basis of the features, empty if there are under 5 rows for each."""
    cohort = columns.cohort
    if not cohort.schema.covariates:
        return np.zeros((len(columns.rows), 0))
    features = cohort.schema.build_features(cohort.codes[columns.rows]).astype(float)
    if 5 * features.shape[1] > len(features):
        return features[:, :0]
    return np.asarray(orth(features - features.mean(axis=0)))


def _is_count(values: Floats) -> bool:
    is_integer = len(values) and values.min() >= 0 and not (values % 1).any()
    return bool(is_integer and values.max() > 0 and values.min() <= 0.25 * values.mean())


def _is_exposure(
    counts: Floats, exposure: Floats, arm: Integers, basis: Floats, is_named: bool
) -> bool:
    from scipy.stats import skew  # slow to import, and only counts need it

    log_exposure, sizes = np.log(exposure), np.bincount(arm)
    if log_exposure.std() < _MIN_LOG_EXPOSURE_SD:
        return False
    arm_means = np.bincount(arm, log_exposure) / sizes
    centred = log_exposure - arm_means[arm]
    differs_by_arm = bool(
        sizes @ (arm_means - log_exposure.mean()) ** 2 > (9 + len(sizes)) * centred.var()
    )
    if centred.std() < _MIN_LOG_EXPOSURE_SD / 10:
        return is_named  # one duration for each arm: the counts cannot confirm it
    # A hospital stay also rises with the count, but through a prognosis that covariates explain.
    residuals = centred - basis @ (basis.T @ centred)
    elasticity, standard_error, dispersion = _fit_elasticity(counts, residuals, arm)
    if abs(elasticity - 1) > 0.25 + 2.5 * standard_error:
        return False
    if is_named:
        return bool(differs_by_arm or elasticity > 2 * standard_error)
    # A cost that the events cause is skewed to the right, and predicts them better than a rate can.
    if dispersion < 0.75 or skew(centred) > 0.25:
        return False
    is_clear = elasticity > (3 if differs_by_arm else 4) * standard_error
    return bool(is_clear and _is_like_follow_up(exposure, differs_by_arm))


def _is_like_follow_up(exposure: Floats, differs_by_arm: bool) -> bool:
    """Return whether `exposure` is distributed like a follow-up time.

    Follow-up ends at a planned time or as the study closes. An earlier count of the same events is
    also proportional to the outcome, but has few distinct values or a long tail.
    """
    shortest, upper_quartile, longest = np.quantile(exposure, [0.02, 0.75, 0.98])
    distinct_count = len(np.unique(exposure))
    if (exposure >= 0.98 * longest).mean() > 0.2:
        return distinct_count > 5
    if longest < 1.5 * upper_quartile:
        return bool(distinct_count >= 20 and shortest < 0.35 * longest)
    return bool(differs_by_arm and distinct_count >= 20 and shortest < 0.08 * longest)


def _fit_elasticity(
    counts: Floats, log_exposure: Floats, arm: Integers
) -> tuple[float, float, float]:
    """Fit log E[count] = intercept[arm] + elasticity * log exposure by quasi-Poisson regression.

    Returns the elasticity, its standard error and Pearson's dispersion.
    """
    totals, sizes = np.bincount(arm, counts), np.bincount(arm)
    design = np.column_stack([np.eye(len(sizes))[arm], log_exposure])
    offset = np.log((totals + 0.5) / sizes)[arm]
    penalty = _RIDGE_PENALTY * np.eye(design.shape[1])
    model = Glm(design, counts, np.ones(len(arm)), Skewed(), offset, penalty)
    coefficients, _ = model.solve(min_gain=1e-6)
    elasticity = float(coefficients[-1].clip(-_MAX_ELASTICITY, _MAX_ELASTICITY))
    # Given the elasticity, the intercepts have a closed form.
    weights = np.exp(elasticity * log_exposure)
    weights /= np.bincount(arm, weights)[arm]
    means = totals[arm] * weights
    deviations = log_exposure - np.bincount(arm, weights * log_exposure)[arm]
    information = max(float(means @ deviations**2), 1e-12)
    dispersion = float(np.mean((counts - means) ** 2 / means.clip(1e-12)))
    return elasticity, float(np.sqrt(max(dispersion, 1) / information)), dispersion
