"""Each population analysis treats a sampling weight of k as k copies of the row in one cluster."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from cohorts import make_cohort

from ite_core.decision.population.access import compute_access
from ite_core.decision.population.budget import fit_allocations
from ite_core.decision.population.decision_curves import compute_decision_curves
from ite_core.decision.population.patients import PolicyData
from ite_core.effects.average_effects import estimate_average_effects
from ite_core.effects.ranking import evaluate_ranking
from ite_core.effects.ratios import estimate_rate_ratios
from ite_core.inference.scores import Nuisances, compute_aipw_scores, compute_contrasts
from ite_core.prediction.performance import evaluate_targets

PATIENT_COUNT = 200


@pytest.fixture(scope="module")
def study():
    return make_cohort(PATIENT_COUNT, spread=1).study()


@pytest.fixture(scope="module")
def weighted_and_repeated(study):
    rng, shape = np.random.default_rng(0), study.values.shape
    propensity = rng.uniform(0.3, 0.7, PATIENT_COUNT)
    nuisances = Nuisances(
        np.arange(PATIENT_COUNT) % 5,
        np.column_stack([1 - propensity, propensity]),
        rng.uniform(0.5, 2, shape),
        study.values[:, None] + rng.normal(size=(PATIENT_COUNT, 2, shape[1])),
        np.zeros(shape),
    )
    scores = compute_aipw_scores(study, nuisances)
    counts = rng.permutation(np.repeat([1, 3], PATIENT_COUNT // 2))
    weighted = replace(scores, sampling_design=replace(study.sampling_design, weights=0.1 * counts))
    return weighted, scores.take(np.repeat(scores.rows, counts))


def compute_averages(study, scores):
    averages = estimate_average_effects(scores, PATIENT_COUNT)
    return [
        averages.means,
        averages.covariance,
        scores.sampling_design.compute_mean(scores.as_treated),
    ]


def compute_rate_ratio(study, scores):
    events, times = 1.0 * (scores.values[:, 0] > 1), 1.0 + scores.fold
    return [astuple(estimate_rate_ratios(scores, events, times)[0])]


def compute_ranking(study, scores):
    predicted = compute_contrasts(scores.predictions)[:, 0, 0].round(1)
    observed = compute_contrasts(scores.aipw)[:, 0, 0]
    ranking = evaluate_ranking(predicted, 0 * predicted, observed, scores.sampling_design, 1)
    return [astuple(ranking.loss_gain), [point.estimate for point in ranking.toc]]


def compute_performance(study, scores):
    metrics = evaluate_targets(scores)[study.targets.main.name]
    return [metrics.expected, metrics.r_squared, astuple(metrics.observed), astuple(metrics.slope)]


def compute_funding(study, scores):
    increments = np.zeros((len(scores), 2, 2))
    increments[:, 1, 0] = compute_contrasts(scores.predictions)[:, 0, 0].clip(max=1)
    increments[:, 1, 1] = scores.propensity[:, 0]
    observed = increments + scores.aipw[..., :1]
    patients = PolicyData(
        schema=study.schema,
        codes=study.codes[scores.rows],
        fold=scores.fold,
        sampling_design=scores.sampling_design,
        is_personalised=np.ones(2, dtype=bool),
        received=scores.arm_indicators,
        baseline=scores.predictions[:, 0, 0],
        predicted=increments,
        scores=observed,
        observed_arm_scores=observed[:, 0],
    )
    allocation = fit_allocations(patients).allocate_budget(0.1)
    (access,) = compute_access(patients, allocation, None)
    return [
        astuple(patients.estimate_value(allocation, np.eye(2)).health),
        access.after,
        access.gaining_proportion,
        *astuple(compute_decision_curves(patients)),
    ]


@pytest.mark.parametrize(
    "analyse",
    [compute_averages, compute_rate_ratio, compute_ranking, compute_performance, compute_funding],
)
def test_sampling_weights_equal_repeated_rows(study, weighted_and_repeated, analyse):
    weighted, repeated = (analyse(study, scores) for scores in weighted_and_repeated)
    for actual, expected in zip(weighted, repeated, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-10)
