import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.meta_analysis import combine_effects

from ite_core.sampling.meta_analysis import fit_meta_regression, pool_estimates

RNG = np.random.default_rng(0)
VARIANCES, MODERATOR = RNG.uniform(0.01, 0.2, 9), RNG.normal(40, 10, 9)
ESTIMATES = RNG.normal(0.05 * MODERATOR, np.sqrt(VARIANCES + 0.3))


def test_pooling_matches_statsmodels():
    expected, actual = (
        combine_effects(ESTIMATES, VARIANCES, "pm"),
        pool_estimates(ESTIMATES, VARIANCES),
    )
    assert actual.tau_squared == pytest.approx(expected.tau2, rel=1e-4)
    assert actual.mean == pytest.approx(expected.mean_effect_re, rel=1e-4)
    assert actual.i_squared == pytest.approx(expected.i2)
    interval = expected.conf_int(use_t=True)[3]
    assert (actual.pooled.low, actual.pooled.high) == pytest.approx(tuple(interval), rel=1e-4)


def test_meta_regression_with_equal_variances_is_least_squares():
    expected = sm.OLS(ESTIMATES, sm.add_constant(MODERATOR)).fit()
    actual = fit_meta_regression(ESTIMATES, np.full(9, 0.01), MODERATOR[:, None])
    assert actual.p_value == pytest.approx(expected.f_pvalue)
    assert [actual.slopes[0].low, actual.slopes[0].high] == pytest.approx(expected.conf_int()[1])
