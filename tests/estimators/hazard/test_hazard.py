import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from ite_core import fit
from ite_core.datasets.censored import simulate_censored
from ite_core.estimators.hazard.incidence import build_payoff_predictor, fit_incidence
from ite_core.estimators.stack import fit_stacking_weights, shrink_weights_towards
from ite_core.outcomes.survival.follow_up import FollowUp, discretise_follow_up, make_time_grid
from ite_core.outcomes.survival.product_limit import estimate_aalen_johansen

PATIENT_COUNT = 3000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(PATIENT_COUNT, 6)).astype(np.float32)
ARM = RNG.integers(2, size=PATIENT_COUNT)
EXPONENTIAL_DRAWS = RNG.exponential(size=(2, PATIENT_COUNT))


def fit_censored_times(times, censoring_times=2 * EXPONENTIAL_DRAWS[1], horizon=1.5):
    follow_up = FollowUp(np.minimum(times, censoring_times), (times <= censoring_times).astype(int))
    return follow_up, fit_incidence(X, ARM, 2, discretise_follow_up(follow_up, horizon))


def test_hazard_matches_cox_regression_under_proportional_hazards():
    follow_up, incidence = fit_censored_times(
        EXPONENTIAL_DRAWS[0] / np.exp(0.7 * X[:, 0] - 0.5 * ARM)
    )
    cox_coefficients = (
        PHReg(follow_up.time, np.column_stack([X[:, 0], ARM]), follow_up.cause).fit().params
    )
    patients = np.outer([-0.5, 0.5], np.eye(6)[0])
    log_hazards = np.log(incidence.event.predict_period_hazards(patients).sum(axis=2))
    np.testing.assert_allclose(
        [log_hazards[1, 0] - log_hazards[0, 0], log_hazards[0, 1] - log_hazards[0, 0]],
        cox_coefficients,
        atol=0.08,
    )


@pytest.mark.parametrize("has_ties", [False, True])
def test_hazard_fits_crossing_curves_with_and_without_ties(has_ties):
    times, censoring_times = (
        4 * EXPONENTIAL_DRAWS[0] ** np.where(ARM, 0.6, 1.4),
        8 * EXPONENTIAL_DRAWS[1],
    )
    follow_up, incidence = fit_censored_times(
        *(np.floor([times, censoring_times]) if has_ties else [times, censoring_times]), 6
    )
    for arm in (0, 1):
        crude = 1 - estimate_aalen_johansen(follow_up.take(arm == ARM), make_time_grid(6))
        modelled = incidence.predict_curve(X, np.full(PATIENT_COUNT, arm)).mean(axis=0)
        np.testing.assert_allclose(modelled, crude, atol=0.035)


def test_hazard_recovers_threshold_effect_and_ignores_noise_features():
    _, incidence = fit_censored_times(
        EXPONENTIAL_DRAWS[0] / np.exp(0.5 * X[:, 0] - ARM * (X[:, 1] > 0))
    )
    log_hazards = np.log(incidence.event.predict_period_hazards(X).sum(axis=2))
    assert np.abs(log_hazards[:, 1] - log_hazards[:, 0] + (X[:, 1] > 0)).mean() < 0.15


def test_payoff_predictor_matches_curves_under_competing_risks():
    study = simulate_censored(1500, competing=0.3).make_study(measure="time", better="higher")
    measure, features = study.targets.main.measure, study.schema.build_features(study.codes)
    incidence = fit_incidence(features, study.arm, 2, study.build_timeline(measure))
    predictions = build_payoff_predictor(incidence, np.tile(measure.payoffs, (2, 1))).predict(
        features
    )
    area = np.trapezoid(
        incidence.predict_curve(features, study.arm), make_time_grid(measure.horizon)
    )
    assert np.abs(predictions[np.arange(1500), study.arm, 0] - area).mean() < 0.005


def test_stack_weights_favour_preferred_learner_unless_clearly_worse():
    noise, first, second = np.random.default_rng(1).normal(size=(3, 2000))
    for noise_scale, min_weight, max_weight in ((0.1, 0.75, 1), (1.0, 0, 0.1)):
        errors = np.column_stack([noise + noise_scale * first, noise + 0.08 * second])
        assert (
            min_weight
            <= shrink_weights_towards(fit_stacking_weights(errors), errors, 0)[0]
            <= max_weight
        )


def test_auto_uses_hazard_learner_for_censored_outcome():
    cohort = simulate_censored(2000)
    model = fit(cohort.make_study())
    assert model.details["weights"]["outcome"]["hazard"] > 0.5
    assert model.evidence.shrinkage.by_target[0].stacking.weight > 0.3  # it is not shrunk twice
    errors = (
        model.predict(cohort.table, raw=True).outcome_effect - np.diff(cohort.compute_risk())[:, 0]
    )
    assert (
        np.sqrt((errors**2).mean()) < np.diff(cohort.compute_risk()).std()
    )  # the best single effect's
