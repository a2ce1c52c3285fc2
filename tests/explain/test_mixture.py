import numpy as np
import pandas as pd
import pytest

from ite_core.explain.mixture import MIN_COMPONENT_SIZE, fit_mixture
from ite_core.study.schema import Covariate, Schema


def fit_numeric_mixture(codes):
    lows, highs = np.nanmin(codes, axis=0), np.nanmax(codes, axis=0)
    covariates = (
        Covariate("x", "x", "", 0, low=low, high=high)
        for low, high in zip(lows, highs, strict=True)
    )
    return fit_mixture(Schema(tuple(covariates)), codes, 0)


def test_fit_mixture_selects_component_count_from_data():
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(1000, 6))
    assert len(fit_numeric_mixture(codes).weights) == 1
    codes[:300] += 6
    mixture = fit_numeric_mixture(codes)
    assert len(mixture.weights) > 1
    # With one value missing, the observed values still identify the component.
    patient = np.array([np.nan, 6, 6, 6, 6, 6])
    samples = mixture.sample_codes(500, mixture.predict_membership(patient), rng)
    assert (samples > 3).mean() > 0.75  # the proportion in the study is 0.3


def test_samples_preserve_means_and_correlations(study):
    codes = study.codes.copy()
    codes[:, 0] += codes[:, 1]
    mixture = fit_numeric_mixture(codes)
    samples = pd.DataFrame(mixture.sample_codes(20_000, mixture.weights, np.random.default_rng(0)))
    observed = pd.DataFrame(codes)
    assert (abs(samples.mean() - observed.mean()) < 0.04 * observed.std()).all()
    assert np.allclose(samples.corr(), observed.corr(), atol=0.08)
    assert set(mixture.rank_by_covariance()[:2]) == {0, 1}


@pytest.mark.parametrize("patient_count", [12, 80, 600])
def test_mixture_stores_no_small_component_or_patient_value(patient_count):
    codes = np.random.default_rng(1).normal(size=(patient_count, 4))
    codes[:3] += 50
    mixture = fit_numeric_mixture(codes)
    assert (mixture.weights * patient_count).min() >= min(MIN_COMPONENT_SIZE, patient_count) - 1e-9
    assert not np.isin(mixture.values, codes).any()
