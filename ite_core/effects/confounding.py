"""Covariate balance between arms, and sensitivity to unmeasured confounding."""

from itertools import product

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.effects.average_effects import Averages
from ite_core.inference.scores import Scores
from ite_core.outcomes.target import Target
from ite_core.privacy.aggregates import pool_histogram
from ite_core.sampling.estimate import Estimate
from ite_core.storage.records import record
from ite_core.study.standardised_difference import compute_standardised_difference
from ite_core.study.study import Study

MAX_BALANCED_SMD = 0.1  # the customary limit for a standardised difference
_PROPENSITY_BIN_COUNT = 20


@record("balance")
class Balance:
    """For each covariate, the largest standardised difference between two arms."""

    before: Floats
    after: Floats  # weighted by the inverse propensity, among the patients covered
    overlap: Integers  # (arm received, arm whose propensity is binned, bins of 0 to 1)


@record("sensitivity")
class EValues:
    """E-values (VanderWeele and Ding 2017): the risk ratio that an unmeasured confounder needs,
    with both the arm and the target, to bring the estimate or its interval to no effect."""

    arm: int
    target: int
    estimate: float
    interval: float


def compute_balance(study: Study, features: Floats, propensity: Floats, scores: Scores) -> Balance:
    """Return the baseline table's standardised differences, and the same after weighting."""
    weights = np.zeros(len(study))
    inverse_propensity = scores.arm_weights.sum(axis=1)
    weights[scores.rows] = inverse_propensity * scores.sampling_design.relative_weights
    arms = range(len(study.arms))
    overlap = [
        [
            pool_histogram(np.histogram(probabilities, _PROPENSITY_BIN_COUNT, (0, 1))[0])
            for probabilities in propensity[study.arm == received_arm].T
        ]
        for received_arm in arms
    ]
    return Balance(
        _compute_differences(study, features, study.sample_weights),
        _compute_differences(study, features, weights),
        np.array(overlap),
    )


def _compute_differences(study: Study, features: Floats, weights: Floats | None) -> Floats:
    """Return each covariate's largest absolute difference, over its known values or categories
    and its missingness indicator."""
    differences = np.zeros(len(study.schema.covariates))
    for index, covariate in enumerate(study.schema.covariates):
        columns = features[:, study.schema.feature_to_covariate == index].T.copy()
        value_count = len(columns) - covariate.has_missing_indicator  # the indicator comes last
        columns[:value_count, np.isnan(study.codes[:, index])] = np.nan
        by_column = [
            compute_standardised_difference(column, study.arm, weights, study.sample_weights)
            for column in columns
        ]
        differences[index] = np.abs(np.nan_to_num(by_column)).max()
    return differences


def compute_e_values(study: Study, averages: Averages) -> tuple[EValues, ...]:
    results = []
    for arm, target in product(range(1, len(study.arms)), study.targets):
        ratio = _estimate_risk_ratio(study, averages, arm, target)
        limit_nearest_null = float(np.clip(1, ratio.low, ratio.high))
        results.append(
            EValues(
                arm,
                target.index,
                compute_e_value(ratio.estimate),
                compute_e_value(limit_nearest_null),
            )
        )
    return tuple(results)


def compute_e_value(ratio: float) -> float:
    """Return E = RR + sqrt(RR (RR - 1)), where RR is `ratio` or its inverse, whichever is >= 1."""
    ratio = max(ratio, 1 / ratio)
    return float(ratio + np.sqrt(ratio * (ratio - 1)))


def _estimate_risk_ratio(study: Study, averages: Averages, arm: int, target: Target) -> Estimate:
    if "risk_ratio" in target.family.marginal_ratios:
        return averages.estimate_ratio(arm, target)
    # VanderWeele and Ding's conversion from a standardised difference.
    values = study.values[:, target.index]
    is_observed = ~np.isnan(values)
    standard_deviation = np.sqrt(
        np.cov(values[is_observed], aweights=study.sample_weights[is_observed], ddof=0)
    )
    return averages.estimate_effect(arm, target).rescale(0.91 / float(standard_deviation)).exp()
