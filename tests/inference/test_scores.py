import numpy as np
import pytest
from cohorts import make_cohort

from ite_core.inference.scores import Nuisances, compute_aipw_scores


@pytest.fixture
def half_missing_study():
    simulation = make_cohort(400)
    simulation.table.loc[::2, "score"] = np.nan
    study, rng = simulation.study(), np.random.default_rng(0)
    treated = rng.uniform(0.2, 0.8, 400)
    nuisances = Nuisances(
        np.arange(400) % 5,
        np.column_stack([1 - treated, treated]),
        1.0 - np.isnan(study.values),
        rng.normal(size=(400, 2, 1)),
        np.zeros((400, 1)),
    )
    return study, nuisances


def test_mean_aipw_score_matches_reference_calculation(half_missing_study):
    study, nuisances = half_missing_study
    for arm, mean in enumerate(compute_aipw_scores(study, nuisances).aipw.mean(axis=0)[:, 0]):
        predicted, values = nuisances.predictions[:, arm, 0], study.values[:, 0]
        is_observed = (study.arm == arm) & ~np.isnan(values)
        residual = np.average(
            (values - predicted)[is_observed], weights=1 / nuisances.propensity[is_observed, arm]
        )
        assert mean == pytest.approx(predicted.mean() + residual)


def test_as_treated_score_is_fully_augmented_with_half_missing(half_missing_study):
    study, nuisances = half_missing_study
    predicted = nuisances.predictions[np.arange(400), study.arm, 0]
    reference_mean = predicted.mean() + np.nanmean(study.values[:, 0] - predicted)
    assert compute_aipw_scores(study, nuisances).as_treated.mean() == pytest.approx(reference_mean)
