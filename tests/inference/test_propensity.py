import numpy as np
from scipy.special import expit

from ite_core.inference.propensity import rebalance_propensity


def test_rebalance_propensity_removes_imbalance_from_shrinkage():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 60))
    prognosis = features.sum(axis=1) / np.sqrt(60)
    arm = rng.binomial(1, expit(prognosis))
    attenuated = expit(0.3 * prognosis + 0.3 * rng.normal(size=len(arm)))
    shrunk = np.column_stack([1 - attenuated, attenuated])

    def compute_imbalance(propensity):
        weights = np.eye(2)[arm] / propensity
        return np.diff(prognosis @ weights / weights.sum(axis=0)).item()

    assert compute_imbalance(shrunk) > 0.5
    assert abs(compute_imbalance(rebalance_propensity(shrunk, features, arm, 1.0))) < 0.1
