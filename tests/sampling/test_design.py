import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import norm, t, ttest_1samp

from ite_core.sampling.design import SamplingDesign


def test_unit_weights_give_t_interval():
    values = np.random.default_rng(0).normal(size=12)
    actual = SamplingDesign.from_row_count(12).estimate_mean(values)
    assert actual.estimate == values.mean()
    assert (actual.low, actual.high) == pytest.approx(ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("weight_spread", [0, 1])
def test_mean_matches_cluster_robust_weighted_least_squares(weight_spread):
    rng = np.random.default_rng(0)
    clusters, weights = 3 * rng.integers(9, size=80), rng.lognormal(2, weight_spread, 80)
    values = rng.normal(size=80) + np.sin(clusters)
    expected = sm.WLS(values, np.ones(80), weights).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    actual = SamplingDesign(clusters, np.zeros(80, dtype=int), weights).estimate_mean(values)
    assert actual.estimate == pytest.approx(expected.params[0])
    assert [actual.low, actual.high] == pytest.approx(expected.conf_int()[0])


def test_weight_of_two_equals_row_repeated_in_its_cluster():
    values, counts = np.random.default_rng(0).normal(size=(6, 2)), np.array([2, 1, 1, 2, 1, 1])
    weighted = SamplingDesign(np.arange(6), np.zeros(6, dtype=int), 1.0 * counts)
    rows = np.repeat(np.arange(6), counts)
    assert weighted.compute_mean(values) == pytest.approx(values[rows].mean(axis=0))
    assert weighted.estimate_covariance(values) == pytest.approx(
        SamplingDesign.from_clusters(rows).estimate_covariance(values[rows])
    )


def test_stratified_covariance_matches_textbook_formula():
    """Cochran (1977): the sum of W² S / n over strata of population proportion W."""
    strata, proportions, sizes = np.repeat([0, 2], [8, 5]), [0.3, 0.7], [8, 5]
    values = np.random.default_rng(0).normal(size=(13, 2)) + 10 * strata[:, None]
    clusters = np.arange(13)[::-1]
    design = SamplingDesign(clusters, strata, np.repeat(np.divide(proportions, sizes), sizes))
    expected = 0.3**2 * np.cov(values[:8].T) / 8 + 0.7**2 * np.cov(values[8:].T) / 5
    assert design.estimate_covariance(values) == pytest.approx(expected)
    assert design.degrees_of_freedom == 11


def test_stratum_of_one_cluster_is_centred_on_overall_mean():
    design = SamplingDesign(np.arange(3), np.array([0, 0, 1]), np.ones(3))
    # The cluster sums are -1, -1/3 and 4/3.
    assert design.estimate_variance(np.array([0.0, 2, 7])) == pytest.approx(4 / 9 + 16 / 9)


def test_take_selects_rows_and_renumbers_clusters():
    design = SamplingDesign(np.array([7, 2, 7, 4]), np.array([1, 0, 1, 0]), np.arange(1.0, 5))
    subset = design.take(np.array([True, False, True, True]))
    assert subset.clusters.tolist() == [1, 1, 0]
    assert subset.strata.tolist() == [1, 1, 0]
    assert subset.weights.tolist() == [1, 3, 4]
    assert design.take(np.zeros(4, dtype=bool)).cluster_count == 0


def test_concatenated_samples_share_no_cluster():
    design = SamplingDesign.from_clusters(np.array([0, 0, 1]))
    assert SamplingDesign.concatenate([design, design]).cluster_count == 4


def test_small_sample_factor_uses_arm_with_fewest_clusters():
    clusters = np.repeat(np.arange(10), 3)
    factor = SamplingDesign.from_clusters(clusters).compute_small_sample_factor(1 * (clusters < 4))
    assert factor == pytest.approx(t.ppf(0.975, 3) / norm.ppf(0.975))


@pytest.mark.parametrize(
    ("strata", "weights", "message"),
    [
        ([0, 0, 0], [1, 1], "equally long"),
        ([0, 0, 0], [1, 0, 1], "positive and finite"),
        ([0, 0, 0], [1, np.nan, 1], "positive and finite"),
        ([0, 1, 1], [1, 1, 1], "nested in strata"),
    ],
)
def test_invalid_design_is_rejected(strata, weights, message):
    with pytest.raises(ValueError, match=message):
        SamplingDesign(np.array([0, 0, 1]), np.array(strata), np.array(weights))
