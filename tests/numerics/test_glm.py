import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from ite_core.numerics.glm import Glm
from ite_core.numerics.likelihood import BERNOULLI
from ite_core.numerics.ridge import solve_ridge_path
from ite_core.outcomes.family import Risk, Skewed


def test_logistic_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(300, 5)), rng.uniform(0.5, 2, 300)
    values = (design[:, 0] + rng.logistic(size=300) > 0).astype(float)
    coefficients = next(solve_ridge_path(design, values, weights, BERNOULLI, [np.full(5, 2.0)]))
    reference_model = LogisticRegression(alpha=2, fit_intercept=False).fit(design, values, weights)
    np.testing.assert_allclose(coefficients, reference_model.coef_[0], atol=2e-3)


def test_poisson_fit_with_offset_matches_scikit_learn_on_rates():
    rng = np.random.default_rng(0)
    features, exposure = rng.normal(size=(300, 2)), rng.uniform(0.2, 3, 300)
    counts = rng.poisson(exposure * np.exp(1 + features @ [0.5, -0.3]))
    design = np.column_stack([np.ones(300), features])
    coefficients, has_converged = Glm(
        design, counts, np.ones(300), Skewed(), np.log(exposure)
    ).solve()
    expected = PoissonRegressor(alpha=0, tol=1e-10).fit(features, counts / exposure, exposure)
    assert has_converged
    np.testing.assert_allclose(coefficients, [expected.intercept_, *expected.coef_], atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("family", "mean", "initial"), [(Skewed(), 1e9, 0.0), (Risk(), 0.3, 15.0), (Risk(), 0.3, -15.0)]
)
def test_step_halving_converges_from_distant_start(family, mean, initial):
    model = Glm(np.ones((2, 1)), mean * np.array([0.5, 1.5]), np.ones(2), family)
    coefficients, has_converged = model.solve(np.array([initial]))
    assert has_converged
    assert family.invert_link(coefficients) == pytest.approx([mean])


@pytest.mark.parametrize("value", [0.0, 1.0, -0.1])
def test_equations_without_finite_root_do_not_converge(value):
    _, has_converged = Glm(np.ones((5, 1)), np.full(5, value), np.ones(5), Risk()).solve()
    assert not has_converged
