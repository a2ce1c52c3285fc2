import numpy as np
import pytest

from ite_core.effects.ranking import evaluate_ranking
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Z_95


def rank_independent_rows(predicted, scores, sign=1):
    return evaluate_ranking(
        predicted, np.zeros(len(scores)), scores, SamplingDesign.from_row_count(len(scores)), sign
    )


def stack_estimates(result):
    estimates = [result.rate, *result.toc, *(group.observed for group in result.calibration)]
    return np.array([(estimate.estimate, estimate.low, estimate.high) for estimate in estimates])


def test_rate_is_the_area_under_the_toc_curve():
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=200)
    scores = predicted + rng.normal(size=200)
    result = rank_independent_rows(predicted, scores, sign=-1)
    gains = -scores[np.argsort(predicted)]
    toc = np.cumsum(gains) / np.arange(1, 201) - gains.mean()
    assert result.rate.estimate == pytest.approx(toc.mean())
    assert [point.estimate for point in result.toc] == pytest.approx(toc[9::10])


@pytest.mark.parametrize("distinct", [1, 2, 7])
def test_ranking_with_ties_is_invariant_to_row_order(distinct):
    rng = np.random.default_rng(0)
    predicted, scores = rng.integers(distinct, size=600) / 3, rng.normal(size=600)
    rows = np.argsort(-scores)
    result = rank_independent_rows(predicted[rows], scores[rows])
    np.testing.assert_allclose(
        stack_estimates(result),
        stack_estimates(rank_independent_rows(predicted, scores)),
        atol=1e-9,
    )
    assert abs(result.rate.estimate) < 0.1


@pytest.mark.parametrize(("spread", "decimals"), [(0, 5), (3, 5), (3, 0)])
def test_standard_errors_match_monte_carlo_sd(spread, decimals):
    rng, result = np.random.default_rng(0), []
    for _ in range(200):
        predicted = rng.normal(size=400).round(decimals)
        result.append(
            stack_estimates(
                rank_independent_rows(predicted, spread * predicted + rng.normal(size=400))
            )
        )
    estimate, low, high = np.array(result)[:, [0, 4, 10]].T
    standard_errors = (high - low).mean(axis=1) / (2 * Z_95)
    np.testing.assert_allclose(standard_errors, estimate.std(axis=1), rtol=0.15)
