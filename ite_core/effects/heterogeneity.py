"""Heterogeneity: does the effect differ between patients, through baseline risk or beyond it?

The test only describes the study. No patient's prediction depends on it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from ite_core._util.arrays import Floats
from ite_core._util.sampling import subsample_rows
from ite_core.effects.ranking import Ranking, equalise_fold_means, evaluate_ranking
from ite_core.inference.scores import Scores
from ite_core.outcomes.family import Family
from ite_core.outcomes.target import Target
from ite_core.shrinkage.blend import OPTIMISM_Z, build_calibration
from ite_core.shrinkage.regression import RLearnerDesign, linearise_target
from ite_core.shrinkage.shapes import FIRST_SLOPE_COLUMN, RISK_COLUMN, EffectBasis
from ite_core.shrinkage.simple import SimpleModel
from ite_core.storage.records import record
from ite_core.study.checks.refusals.sample_size import MIN_ARM_SIZE

SIGNIFICANCE_LEVEL = 0.05
NOT_ESTABLISHED, THROUGH_RISK, BEYOND_RISK = (
    "not established",
    "through baseline risk",
    "beyond baseline risk",
)

_MAX_TEST_ROWS = 100_000
# Bonferroni weights: baseline risk first, then the remainder divided among the other tests.
_RISK_WEIGHT, _MARKERS_WEIGHT, _SLOPES_WEIGHT, _ESTIMATOR_WEIGHT = 0.25, 0.6, 0.3, 0.1


@record("verdict")
class HeterogeneityTest:
    """The result of the heterogeneity test for one target.

    `personalised` means that both a constant relative and a constant absolute effect are rejected.
    Otherwise a shared relative effect can still differ `THROUGH_RISK` in absolute terms.
    """

    personalised: bool
    p_value: float
    slope: float  # of observed on predicted differences in effect: 1 is calibrated, 0 is noise
    patients: int
    rankings: tuple[Ranking, ...]  # for each arm but the comparator; none if too few to judge
    differs: str | None = None  # the kind of heterogeneity; None in format version 1


@dataclass(frozen=True)
class _PValues:
    risk: float
    beyond_risk: float

    @property
    def combined(self) -> float:
        return min(self.risk / _RISK_WEIGHT, self.beyond_risk / (1 - _RISK_WEIGHT), 1.0)


def run_heterogeneity_test(
    scores: Scores,
    features: Floats,
    target: Target,
    simple: SimpleModel,
    shrunk_predictions: Floats,
    seed: int,
) -> HeterogeneityTest:
    """Run score tests of the R-loss (Nie and Wager 2021), combined by Bonferroni's rule.

    With a nonlinear link, they must reject on both the link's scale and the target's. The rankings
    describe `shrunk_predictions`, which are out-of-fold, with shape (patients, arms).
    """
    rows = subsample_rows(
        np.flatnonzero(scores.observation_weights[:, target.index]), _MAX_TEST_ROWS, seed
    )
    observed_scores, raw_predictions = scores.take(rows), scores.predictions[rows, :, target.index]
    if observed_scores.arm_indicators.sum(axis=0).min() < MIN_ARM_SIZE:
        return HeterogeneityTest(False, 1.0, 0.0, len(rows), (), NOT_ESTABLISHED)
    columns = simple.evaluate_basis(features[rows], raw_predictions)
    families = [target.family, Family()] if target.family.has_nonlinear_link else [target.family]
    regressions = [linearise_target(observed_scores, target.index, family) for family in families]
    tests = [
        _compute_p_values(regression, columns, simple.basis, raw_predictions)
        for regression in regressions
    ]
    p_value = max(test.combined for test in tests)
    if p_value < SIGNIFICANCE_LEVEL:
        differs = (
            BEYOND_RISK
            if max(test.beyond_risk for test in tests) < SIGNIFICANCE_LEVEL
            else THROUGH_RISK
        )
    else:
        differs = (
            THROUGH_RISK
            if target.family.has_nonlinear_link and tests[-1].risk < SIGNIFICANCE_LEVEL
            else NOT_ESTABLISHED
        )
    slope, _ = build_calibration(
        regressions[0], shrunk_predictions[rows], regressions[0].predictions, observed_scores.fold
    ).estimate_slope()
    rankings = _evaluate_rankings(scores, target, simple, shrunk_predictions)
    return HeterogeneityTest(
        p_value < SIGNIFICANCE_LEVEL, p_value, slope, len(rows), rankings, differs
    )


def _compute_p_values(
    regression: RLearnerDesign, columns: Floats, basis: EffectBasis, raw_predictions: Floats
) -> _PValues:
    contrasts, contrast_count = regression.contrasts, regression.contrasts.shape[1]
    risk_design = np.hstack([contrasts * columns[:, [RISK_COLUMN]] ** power for power in range(3)])
    risk, slopes, markers = [], [], []
    for contrast in contrasts.T:
        design = columns * contrast[:, None]
        risk.append(
            _compute_marginal_p_values(
                *_compute_efficient_scores(regression, design[:, [RISK_COLUMN]], contrasts)
            )[0]
        )
        score, covariance = _compute_efficient_scores(
            regression, design[:, FIRST_SLOPE_COLUMN:], risk_design
        )
        slope_count = basis.first_marker_column - FIRST_SLOPE_COLUMN
        slopes.append(
            _compute_joint_p_value(score[:slope_count], covariance[:slope_count, :slope_count])
        )
        marker_p_values = (
            _compute_marginal_p_values(score, covariance)[slope_count:] / basis.markers.priors
        )
        markers.append(marker_p_values.min(initial=1.0))
    treatment_term = regression.compute_treatment_term(raw_predictions - regression.predictions)[
        :, None
    ]
    score, covariance = _compute_efficient_scores(regression, treatment_term, risk_design)
    beyond = min(
        contrast_count * min(markers) / _MARKERS_WEIGHT,
        contrast_count * min(slopes) / _SLOPES_WEIGHT,
        ndtr(OPTIMISM_Z - score[0] / np.sqrt(covariance[0, 0])) / _ESTIMATOR_WEIGHT,
    )
    return _PValues(float(contrast_count * min(risk)), float(beyond))


def _compute_efficient_scores(
    regression: RLearnerDesign, design: Floats, nuisance: Floats
) -> tuple[Floats, Floats]:
    """Return the efficient score of each column of `design`, and their covariance.

    The sandwich variance is floored at the model-based one: a group with no events has no residual.
    """
    residuals = regression.residualise(regression.residuals, nuisance)
    design, dispersion = (
        regression.residualise(design, nuisance),
        regression.estimate_dispersion(residuals),
    )
    weighted = design * regression.weights[:, None]
    terms = regression.sampling_design.sum_by_cluster(weighted * residuals[:, None])
    inflation = regression.sampling_design.compute_small_sample_factor(regression.arm)
    covariance = terms.T @ terms * inflation**2
    # A column collinear with `nuisance` is left as rounding error, which must not be significant.
    min_variance = dispersion * ((weighted * design).sum(axis=0) + 1e-8 * regression.information)
    return terms.sum(axis=0), covariance + np.diag((min_variance - np.diag(covariance)).clip(0))


def _compute_marginal_p_values(score: Floats, covariance: Floats) -> Floats:
    return chdtrc(1, score**2 / np.diag(covariance))


def _compute_joint_p_value(score: Floats, covariance: Floats) -> float:
    """Return the p-value of the sum of squared scores (Goeman et al. 2006), by Satterthwaite."""
    if not len(score):
        return 1.0
    scale = ((covariance / np.trace(covariance)) ** 2).sum()
    return float(chdtrc(1 / scale, score @ score / np.trace(covariance) / scale))


def _evaluate_rankings(
    scores: Scores, target: Target, simple: SimpleModel, shrunk_predictions: Floats
) -> tuple[Ranking, ...]:
    shared = simple.shared.predict(scores.predictions[..., target.index], scores.propensity)
    rankings = []
    for predicted, constant, observed in zip(
        *(
            by_arm.T[1:] - by_arm.T[0]
            for by_arm in (shrunk_predictions, shared, scores.aipw[..., target.index])
        ),
        strict=True,
    ):
        centred = equalise_fold_means(predicted, scores.fold)
        rankings.append(
            evaluate_ranking(centred, constant, observed, scores.sampling_design, target.sign)
        )
    return tuple(rankings)
