import numpy as np
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from ite_core.outcomes.survival.follow_up import EVENT, STEP_COUNT, FollowUp, discretise_follow_up
from ite_core.outcomes.survival.product_limit import (
    compute_ipcw_weights,
    count_at_risk,
    estimate_aalen_johansen,
    estimate_kaplan_meier,
)


@pytest.fixture(params=[0, 6], ids=["ties and zeros", "distinct times"])
def follow_up(request):
    rng = np.random.default_rng(0)
    return FollowUp(rng.exponential(4, 300).round(request.param), rng.choice(3, 300))


def test_kaplan_meier_and_numbers_at_risk_match_statsmodels(follow_up):
    reference = SurvfuncRight(follow_up.time, follow_up.cause > 0)
    np.testing.assert_allclose(
        estimate_kaplan_meier(follow_up, reference.surv_times), reference.surv_prob
    )
    np.testing.assert_array_equal(count_at_risk(follow_up, reference.surv_times), reference.n_risk)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from statsmodels' standard errors
def test_cumulative_incidence_matches_statsmodels(follow_up):
    reference = CumIncidenceRight(follow_up.time, follow_up.cause)
    np.testing.assert_allclose(
        estimate_aalen_johansen(follow_up, reference.times), reference.cinc[0]
    )


def test_ipcw_weights_sum_to_one_and_reproduce_incidence(follow_up):
    weights, has_event = (
        compute_ipcw_weights(follow_up, 5),
        (follow_up.cause == EVENT) & (follow_up.time <= 5),
    )
    assert weights.sum() == pytest.approx(1)
    assert weights @ has_event == pytest.approx(
        estimate_aalen_johansen(follow_up, np.array([5]))[0]
    )


def test_patient_censored_at_event_time_is_at_risk():
    times = np.array([0, 0, 3, 3, 2.999, 6.999, 7, 7, 7.001, np.nan])
    timeline = discretise_follow_up(FollowUp(times, np.array([1, 0, 1, 0, 0, 0, 0, 1, 1, 0])), 7)
    assert timeline.last_step.tolist() == [
        0,
        0,
        52,
        52,
        51,
        STEP_COUNT - 1,
        STEP_COUNT,
        STEP_COUNT,
        STEP_COUNT + 1,
        -1,
    ]
    assert np.flatnonzero(timeline.is_censored_early).tolist() == [1, 3, 4, 5, 9]
