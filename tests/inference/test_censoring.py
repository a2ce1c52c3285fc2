from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ite_core import Outcome, fit
from ite_core.datasets.censored import HORIZON, simulate_censored
from ite_core.inference import censoring
from ite_core.outcomes.survival.follow_up import STEP_COUNT

LARGE_COHORT = simulate_censored(12_000)


def test_covariate_dependent_censoring_leaves_averages_unbiased():
    partial_cost = LARGE_COHORT.table.cost.mask(
        (LARGE_COHORT.table.age > 62) & (LARGE_COHORT.table.index % 2 == 0)
    )
    cohort = replace(
        LARGE_COHORT,
        table=LARGE_COHORT.table.assign(cost=partial_cost, again=LARGE_COHORT.table.status),
    )
    time = Outcome(
        "again",
        "higher",
        "relapse",
        time="years",
        horizon=HORIZON,
        measure="time",
        competing="death",
    )
    study = cohort.make_study(others=[time], cost="cost")
    averages = fit(study, "constant").evidence.averages
    truth = np.column_stack(
        [
            part.mean(axis=0)
            for part in (
                cohort.compute_risk(),
                cohort.compute_event_free_years(),
                cohort.compute_cost(),
            )
        ]
    )
    standard_errors = np.sqrt(np.diag(averages.covariance)).reshape(2, 3)
    assert (abs(averages.means - truth) < 3 * standard_errors).all()
    complete_cases = np.nanmean(study.values[study.arm == 0], axis=0)
    assert (abs(complete_cases - truth[0]) > 5 * standard_errors[0]).all()


@pytest.mark.parametrize("right", ["hazards", "censoring"])
def test_pseudo_values_are_doubly_robust(right):
    rng, patient_count = np.random.default_rng(0), 20_000
    event, censoring_step = rng.geometric([[0.008], [0.01]], (2, patient_count)) - 1
    has_event = event < censoring_step
    timeline = censoring.Timeline(
        np.where(has_event, event, censoring_step - 1), has_event.astype(int)
    )
    hazard, censoring_hazard = (0.008, 0.002) if right == "hazards" else (0.002, 0.01)
    steps = np.ones((patient_count, STEP_COUNT + 1))
    _, pseudo_values = censoring._compute_pseudo_values(
        timeline,
        1.0 * (event <= STEP_COUNT),
        np.r_[steps[0], 0],
        hazard * steps,
        0 * steps,
        np.cumprod(1 - censoring_hazard * steps, axis=1),
    ).T
    assert pseudo_values.mean() == pytest.approx(1 - 0.992 ** (STEP_COUNT + 1), abs=0.012)


def test_uncensored_risk_equals_binary_outcome():
    cohort = simulate_censored(600, censoring=0)
    cohort.table["early"] = 1 * (
        (cohort.table.status == "relapse") & (cohort.table.years <= HORIZON)
    )
    untimed = dict.fromkeys(("event", "competing", "time", "horizon", "time_unit"))
    binary = cohort.make_study(outcome="early", cost="cost", vouched=["early"], **untimed)
    timed, plain = (fit(study, "linear") for study in (cohort.make_study(cost="cost"), binary))
    pd.testing.assert_frame_equal(timed.predict(cohort.table), plain.predict(cohort.table))


def test_means_are_equivariant_to_time_unit():
    cohort = simulate_censored(600)
    cohort.table["days"] = cohort.table.years * 365.25
    timed = {"measure": "time", "better": "higher"}
    in_days = {"time": "days", "time_unit": "days", "horizon": HORIZON * 365.25}
    years, days, life_years = (
        fit(cohort.make_study(**timed | overrides), "linear").evidence.averages.means
        for overrides in ({}, in_days, in_days | {"measure": "life_years"})
    )
    np.testing.assert_allclose([days / 365.25, life_years], [years, years], rtol=1e-4)


def test_discounted_life_years_match_integral_and_give_net_benefit():
    cohort = simulate_censored(600, competing=0)
    study = cohort.make_study(measure="life_years", discount=0.05, better="higher", cost="cost")
    row = np.flatnonzero((cohort.table.status == "relapse") & cohort.table.years.between(2, 3))[0]
    times = np.linspace(0, cohort.table.years[row], 1000)
    assert study.values[row, 0] == pytest.approx(np.trapezoid(1.05**-times, times))
    predictions = fit(study, "linear").predict(cohort.table.head(), wtp=30_000)
    np.testing.assert_allclose(
        predictions.net_benefit, 30_000 * predictions.outcome_effect - predictions.cost_effect
    )
