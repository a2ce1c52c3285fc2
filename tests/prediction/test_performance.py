from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from cohorts import make_cohort
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

from ite_core.outcomes.family import Risk
from ite_core.prediction.performance import (
    TargetPredictions,
    estimate_c_statistic,
    evaluate_predictions,
)
from ite_core.sampling.design import SamplingDesign

SCORE_TARGET = make_cohort(100).study().targets.main
RISK_TARGET = replace(SCORE_TARGET, family=Risk())


def make_predictions(target, predicted, values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    return TargetPredictions(
        target,
        predicted,
        predicted,
        1.0 * values,
        weights,
        SamplingDesign.from_row_count(len(values)),
    )


def simulate_risks(seed, patient_count=1500):
    """Simulate tied predictions with twice the true log odds, with events and weights."""
    rng = np.random.default_rng(seed)
    linear = rng.normal(-1, 1, patient_count).round(1)
    return (
        expit(2 * linear),
        rng.random(patient_count) < expit(linear),
        rng.uniform(0.5, 2, patient_count),
    )


def test_binary_metrics_match_scikit_learn_and_statsmodels():
    predicted, events, weights = simulate_risks(0)
    actual = evaluate_predictions(make_predictions(RISK_TARGET, predicted, events, weights))
    assert actual.c_statistic.estimate == pytest.approx(
        roc_auc_score(events, predicted, sample_weight=weights)
    )
    mean = np.average(events, weights=weights)
    brier = brier_score_loss(events, predicted, sample_weight=weights)
    assert (actual.observed.estimate, actual.r_squared) == pytest.approx(
        (mean, 1 - brier / (mean * (1 - mean)))
    )
    design = sm.add_constant(logit(predicted))
    fit = sm.GLM(1.0 * events, design, sm.families.Binomial(), var_weights=weights).fit(
        cov_type="HC0"
    )
    assert actual.slope.estimate == pytest.approx(fit.params[1])
    assert (actual.slope.low, actual.slope.high) == pytest.approx(fit.conf_int()[1], abs=1e-3)


def test_continuous_metrics_match_least_squares():
    rng = np.random.default_rng(0)
    predicted = rng.normal(50, 5, 400)
    values = 0.7 * predicted + rng.normal(15, 5, 400)
    actual = evaluate_predictions(make_predictions(SCORE_TARGET, predicted, values))
    assert actual.slope.estimate == pytest.approx(np.polyfit(predicted, values, 1)[0])
    assert actual.r_squared == pytest.approx(r2_score(values, predicted))
    assert actual.c_statistic is None


def test_c_statistic_standard_error_matches_sampling_deviation():
    actual = [
        estimate_c_statistic(make_predictions(RISK_TARGET, *simulate_risks(seed, 500)))
        for seed in range(200)
    ]
    standard_errors = [(interval.high - interval.low) / 3.92 for interval in actual]
    assert np.mean(standard_errors) == pytest.approx(
        np.std([interval.estimate for interval in actual]), rel=0.12
    )


def test_metrics_are_none_for_constant_prediction_or_small_sample():
    _, events, _ = simulate_risks(0)
    actual = evaluate_predictions(make_predictions(RISK_TARGET, np.full(1500, 0.3), events))
    assert (actual.slope, actual.c_statistic.estimate) == (None, pytest.approx(0.5))
    assert evaluate_predictions(make_predictions(RISK_TARGET, np.full(9, 0.3), events[:9])) is None
