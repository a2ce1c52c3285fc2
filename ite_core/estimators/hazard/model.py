"""A logistic model of the hazard in each period, given the arm and the features."""

import numpy as np
from scipy.special import expit, logit

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.estimators.hazard.periods import Periods, build_periods
from ite_core.estimators.hazard.regression import HazardRegression, build_scaled_contrasts
from ite_core.estimators.hazard.terms import HazardBasis, screen_terms
from ite_core.outcomes.survival.follow_up import STEP_COUNT
from ite_core.sampling.weights import scale_to_information
from ite_core.storage.records import record

_MAX_ITERATIONS = 12
_CONVERGENCE_TOLERANCE = 0.02  # the root mean square change in log odds at which fitting stops
_MIN_COEFFICIENT = 5e-4  # a standardised coefficient that only slows prediction


@record("hazard")
class Hazard:
    """logit h(period | x, arm) = baseline[arm, period] + loading[period] * terms(x) @ slopes[arm]

    The loading lets the features' effects decay or grow with time, as they do under frailty or an
    accelerated failure time; if it is constant, the model is Cox's (1972) discrete one.
    """

    periods: Periods
    baseline: Floats  # (arms, periods)
    loading: Floats  # (periods,)
    terms: HazardBasis
    slopes: Floats  # (terms, arms)

    def predict_period_hazards(self, features: Floats) -> Floats:
        """Return cumulative hazards, -log(1 - h), shaped (patients, arms, periods)."""
        linear_predictor = self.terms.build_design(features) @ self.slopes
        return np.log1p(
            np.exp((self.baseline + linear_predictor[..., None] * self.loading).clip(max=20))
        )

    def predict_step_hazards(self, features: Floats, arm: Integers) -> Floats:
        """Return the hazard h in each grid step under `arm`, shaped (patients, steps)."""
        period_hazards = self.predict_period_hazards(features)[np.arange(len(arm)), arm]
        return -np.expm1(-period_hazards[:, self.periods.period] * self.periods.fractions)


def fit_hazard(
    features: Floats,
    arm: Integers,
    arm_count: int,
    last_step: Integers,
    has_event: Flags,
    first_step: Integers | None = None,
    sample_weights: Floats | None = None,
) -> Hazard:
    """Fit the approximate posterior mean by Newton steps, each a Bayesian regression.

    Each patient was at risk from `first_step`, by default 0, to `last_step`, and had the event in
    the last if `has_event`. The model assumes that entry and other causes of exit are independent
    of the event, given arm and features.
    """
    if first_step is not None:
        has_event = has_event & (first_step <= last_step)
    periods = build_periods(last_step, has_event, first_step)
    events, survived = periods.compute_exposure(last_step, has_event, first_step)
    if sample_weights is not None:
        residuals = has_event - np.average(has_event, weights=sample_weights)
        row_weights = scale_to_information(sample_weights, residuals)[:, None]
        events, survived = events * row_weights, survived * row_weights
    trials, counts = events + survived, events.sum(axis=0)
    crude_log_odds = logit((counts + 0.5) / (trials.sum(axis=0) + 1))
    # Time is rescaled to the cumulative proportion of events, centred to run from -1/2 to 1/2.
    scaled_time = (counts.cumsum() - counts / 2) / np.maximum(counts.sum(), 1) - 0.5
    martingale = (events - trials * expit(crude_log_odds)).sum(axis=1)
    terms, prior = screen_terms(features, np.eye(arm_count)[arm] * martingale[:, None])
    values = terms.build_design(features)
    centres, scales = values.mean(axis=0), values.std(axis=0)
    values = (values - centres) / scales
    regression = HazardRegression(
        values, arm, _build_baseline_design(scaled_time, periods, arm_count), terms, prior
    )

    baseline, slopes, decay = (
        np.zeros((arm_count, len(scaled_time))),
        np.zeros((arm_count, len(prior))),
        0.0,
    )
    linear_predictor, loading = (
        regression.compute_linear_predictor(slopes),
        np.ones(len(scaled_time)),
    )
    for _ in range(_MAX_ITERATIONS):
        hazard = expit(crude_log_odds + baseline[arm] + np.outer(linear_predictor, loading))
        weights = trials * hazard * (1 - hazard)
        decay += _compute_decay_step(
            np.outer(linear_predictor, loading),
            scaled_time,
            events - trials * hazard,
            weights,
            decay,
        )
        loading = np.exp(-decay * scaled_time)
        fitted = baseline[arm] + np.outer(linear_predictor, loading)
        hazard = expit(crude_log_odds + fitted)
        weights = trials * hazard * (1 - hazard)
        proposal = regression.solve_step(
            weights, weights * fitted + events - trials * hazard, loading
        )
        change = (
            proposal[0][arm]
            + np.outer(regression.compute_linear_predictor(proposal[1]), loading)
            - fitted
        )[trials > 0]
        # A full step can overshoot where a few patients have most of the events.
        step_size = min(1, 4 / np.abs(change).max(initial=1))
        baseline += step_size * (proposal[0] - baseline)
        slopes += step_size * (proposal[1] - slopes)
        linear_predictor = regression.compute_linear_predictor(slopes)
        if step_size == 1 and (change**2).sum() <= _CONVERGENCE_TOLERANCE**2 * len(change):
            break

    is_retained = np.abs(slopes).max(axis=0) > _MIN_COEFFICIENT
    slopes = slopes[:, is_retained] / scales[is_retained]
    baseline += crude_log_odds - np.outer(slopes @ centres[is_retained], loading)
    horizon_periods = periods.to_horizon()
    return Hazard(
        horizon_periods,
        baseline[:, : horizon_periods.count].astype(np.float32),
        loading[: horizon_periods.count].astype(np.float32),
        terms.take(is_retained),
        slopes.T.astype(np.float32),
    )


def _compute_decay_step(
    effects: Floats, scaled_time: Floats, residuals: Floats, weights: Floats, decay: float
) -> float:
    """Return the Newton step for `decay` under a N(0, 1) prior, given baseline and slopes."""
    direction = -effects * scaled_time
    direction -= (weights * direction).sum(axis=0) / weights.sum(axis=0).clip(1e-9)
    direction -= (
        effects * (weights * direction * effects).sum() / ((weights * effects**2).sum() + 1e-9)
    )
    step = ((residuals * direction).sum() - decay) / ((weights * direction**2).sum() + 1)
    return float(np.clip(step, -0.5, 0.5))


def _build_baseline_design(scaled_time: Floats, periods: Periods, arm_count: int) -> Floats:
    """Return the baseline's design, (arms, periods, columns), scaled for standard normal priors.

    Each period has its own intercept. The arms differ by a constant, a quadratic, a random walk and
    a jump at the horizon, so their hazards may cross.
    """
    period = np.arange(len(scaled_time))
    random_walk = 0.08 * (period[:, None] > period[:-1]) - 0.04
    jump = 0.5 * (period > periods.period[STEP_COUNT])
    shapes = np.column_stack(
        [np.full(len(scaled_time), 1.5), scaled_time / 2, scaled_time**2 / 2, random_walk, jump]
    )
    departures = np.einsum("ac,ks->akcs", build_scaled_contrasts(arm_count), shapes).reshape(
        arm_count, len(scaled_time), -1
    )
    return np.concatenate(
        [np.tile(10 * np.eye(len(scaled_time)), (arm_count, 1, 1)), departures], axis=2
    )
