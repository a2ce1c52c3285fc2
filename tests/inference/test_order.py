"""Reordering rows, columns or covariates changes results no more than changing the seed."""

from functools import partial

import numpy as np
import pytest
from simulated_designs import simulate_cluster_trial, simulate_hospitals, simulate_missing_costs

from ite_core import fit

DESIGNS = [
    partial(simulate_hospitals, patients=800, cluster="hospital"),
    partial(simulate_missing_costs, bleeds=True, patients=800),
    partial(simulate_cluster_trial, sites=30, size=25),
]


def compute_estimates(design, patients, seed=0):
    """Return the average effect, the mean raw patient effect, and their limits."""
    model = fit(design.study(), "linear", seed)
    average, predictions = design.get_average_effect(model), model.predict(patients, raw=True)
    mean_effects = predictions.filter(like=f"{design.target}_effect").mean()
    return np.r_[average["estimate"], average["low"], average["high"], mean_effects]


@pytest.mark.parametrize("make", DESIGNS)
def test_estimates_are_invariant_to_column_order(make):
    design = make(0)
    before = compute_estimates(design, design.table)
    design.table = design.table.iloc[:, ::-1]
    np.testing.assert_array_equal(compute_estimates(design, design.table), before)


@pytest.mark.parametrize("make", DESIGNS)
def test_row_and_covariate_order_stay_within_seed_variation(make):
    design = make(0)
    patients = design.table
    by_seed = np.array([compute_estimates(design, patients, seed) for seed in range(6)])
    design.roles["covariates"] = design.roles["covariates"][::-1]
    for table in (
        patients,
        patients.sample(frac=1, random_state=0),
        patients.sort_values(["arm", design.roles["outcome"]]),
    ):
        design.table = table
        differences = np.abs(compute_estimates(design, patients) - by_seed.mean(axis=0))
        np.testing.assert_array_less(differences, 2 * np.ptp(by_seed, axis=0))
