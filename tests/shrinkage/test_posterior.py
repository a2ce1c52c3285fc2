from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal

from ite_core.shrinkage import posterior
from ite_core.shrinkage.blend import fit_stacking_weight


class StubBasis(SimpleNamespace):
    """A stub basis: a constant, baseline risk, two slopes and three markers."""

    def __len__(self):
        return 7


def test_posterior_matches_exhaustive_model_average(monkeypatch):
    monkeypatch.setattr(posterior, "_MARKER_PRIORS", (0.4,))  # with one effect it is exact
    rng, priors = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    design = 2 * rng.normal(size=(30, 7))
    values = design @ [0.3, 0.1, 0, 0, 0.2, 0, 0] + rng.normal(size=30)
    evidence, means, second_moments = [], [], []
    for risk, slopes, marker in product((0, 1), (0, 1), range(4)):
        is_included = np.r_[risk, slopes, slopes, np.eye(4)[marker, :3]]
        prior = np.diag(np.r_[0.7, is_included * posterior._PRIOR_SD**2])
        marginal = design @ prior @ design.T + np.eye(30)
        gain = prior @ design.T @ np.linalg.inv(marginal)
        prior_probability = np.r_[0.4 * priors, 0.6][marker]
        prior_probability *= abs(1 - risk - posterior._RISK_PRIOR) * abs(
            1 - slopes - posterior._SLOPES_PRIOR
        )
        evidence.append(
            np.log(prior_probability) + multivariate_normal(cov=marginal).logpdf(values)
        )
        means.append(gain @ values)
        second_moments.append(prior - gain @ design @ prior + np.outer(means[-1], means[-1]))
    mean, second_moment = (
        np.tensordot(softmax(evidence), moments, 1) for moments in (means, second_moments)
    )
    basis = StubBasis(first_marker_column=4, markers=SimpleNamespace(priors=priors))
    actual = posterior.compute_posterior(design.T @ design, design.T @ values, basis, 0.7, 1.0)
    np.testing.assert_allclose(actual.mean, mean, atol=1e-10)
    np.testing.assert_allclose(actual.covariance, second_moment - np.outer(mean, mean), atol=1e-10)


def test_raw_variance_counts_once_stacking_weight_is_precise():
    small, large = (
        fit_stacking_weight(0.6, standard_error, 0.1, 0) for standard_error in (0.5, 0.01)
    )
    assert small.raw_variance_weight < 0.01
    assert large.full_weight_probability < 1e-6
    assert 0.95 < large.raw_variance_weight / large.weight**2 <= 1
