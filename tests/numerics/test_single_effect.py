import numpy as np
import pytest
from scipy.stats import multivariate_normal

from ite_core.numerics.single_effect import SingleEffectRegression


def test_posterior_matches_gaussian_conditioning_on_observations():
    rng = np.random.default_rng(0)
    designs = rng.normal(size=(3, 12, 2))  # (terms, rows, dimensions)
    values = designs[1] @ [0.4, 0.4] + rng.normal(size=12)
    prior_covariances = np.array([0.3 * np.eye(2), np.ones((2, 2))])
    prior_odds = rng.uniform(0.1, 1, (2, 3))
    regression = SingleEffectRegression(designs.mT @ designs, prior_covariances)
    posterior = regression.compute_posterior(values @ designs, np.log(prior_odds))

    null_density = multivariate_normal(cov=np.eye(12)).pdf(values)
    odds, weighted_means = np.zeros((2, 3)), np.zeros((3, 2))
    for component, term in np.ndindex(2, 3):
        design, prior = designs[term], prior_covariances[component]
        marginal = np.eye(12) + design @ prior @ design.T
        density = multivariate_normal(cov=marginal).pdf(values)
        odds[component, term] = prior_odds[component, term] * density / null_density
        gain = prior @ design.T @ np.linalg.inv(marginal)
        weighted_means[term] += odds[component, term] * gain @ values
        np.testing.assert_allclose(
            regression.conditional_covariances[component, term],
            prior - gain @ design @ prior,
            atol=1e-10,
        )
    np.testing.assert_allclose(posterior.probabilities, odds / (1 + odds.sum()))
    np.testing.assert_allclose(posterior.mean, weighted_means / (1 + odds.sum()))
    assert posterior.log_normaliser == pytest.approx(np.log1p(odds.sum()))
