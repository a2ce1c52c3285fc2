import numpy as np
import pytest
from scipy.optimize import linprog

from ite_core import InputError
from ite_core.decision.population.access import compute_access
from ite_core.decision.population.budget import Budget, BudgetAllocation, fit_allocations
from ite_core.sampling.design import SamplingDesign


def make_allocation(increments):
    return BudgetAllocation(increments, SamplingDesign.from_row_count(len(increments)))


@pytest.mark.parametrize("arm_count", [2, 3, 5])
@pytest.mark.parametrize("has_ties", [False, True])
def test_allocation_matches_linear_programme(arm_count, has_ties):
    increments = np.random.default_rng(arm_count).normal([1, 2], 2, (40, arm_count, 2))
    increments = increments.round() if has_ties else increments
    increments[:, 0] = 0
    health, cost = increments.reshape(-1, 2).T
    allocation = make_allocation(increments)
    for budget in (0, 0.2, 0.7, 1.5, 50):
        solution = linprog(
            -health,
            A_ub=[cost],
            b_ub=[40 * budget],
            A_eq=np.kron(np.eye(40), np.ones(arm_count)),
            b_eq=np.ones(40),
            bounds=[(0, float(gain >= 0)) for gain in health],
        )
        probabilities = allocation.allocate_budget(budget)
        assert probabilities.min() >= 0 and probabilities.sum(axis=1) == pytest.approx(1)
        assert probabilities.ravel() @ health == pytest.approx(-solution.fun)
        assert probabilities.ravel() @ cost <= 40 * budget + 1e-9


def test_zero_budget_reinvests_savings_and_excludes_harm():
    arm = [[1, -100], [-1, -900], [2, 50], [1, 200], [-1, 10]]
    increments = np.stack([np.zeros((5, 2)), arm], axis=1)
    assert make_allocation(increments).allocate_budget(0)[:, 1] == pytest.approx([1, 0, 1, 0.25, 0])


def test_estimated_health_matches_truth_at_each_budget(case):
    trial = case()
    for budget in (0, 200, 2000):
        probabilities = fit_allocations(trial.patients).allocate_budget(budget)
        estimate = trial.patients.estimate_value(probabilities, np.eye(2)).health
        health, cost = np.einsum("pa,pat->t", probabilities, trial.truth) / len(trial.truth)
        assert estimate.low < health < estimate.high
        assert cost < budget + 30


def test_allocation_randomises_tied_patients():
    rounding = np.random.default_rng(0).normal(0, 1e-15, (50, 2))
    increments = np.stack([np.zeros((50, 2)), np.array([0.2, 1000]) * (1 + rounding)], axis=1)
    assert make_allocation(increments).allocate_budget(250)[:, 1] == pytest.approx(
        np.full(50, 0.25)
    )


def test_access_matches_manual_count(case):
    trial = case()
    is_old, is_treated = trial.table.age > 70, trial.table.arm == "Drug"
    for group in compute_access(trial.patients, np.eye(2)[is_old.astype(int)], 1):
        rows = trial.table.stage == group.subgroup
        assert group.patient_count == rows.sum()
        assert group.gaining_proportion == pytest.approx((is_old & ~is_treated)[rows].mean())
        assert group.losing_proportion == pytest.approx((~is_old & is_treated)[rows].mean())
    (overall,) = compute_access(trial.patients, np.eye(2)[is_old.astype(int)], None)
    assert (overall.patient_count, overall.after[1]) == (len(is_old), pytest.approx(is_old.mean()))
    by_age = compute_access(trial.patients, np.eye(2)[is_old.astype(int)], 0)
    assert [group.after[1] for group in by_age[::3]] == [0, 1]
    assert sum(group.patient_count for group in by_age) == len(is_old)


@pytest.mark.parametrize("arguments", [(-1, 10), (np.nan, 10), (5, 0)])
def test_budget_rejects_invalid_arguments(arguments):
    with pytest.raises(InputError):
        Budget(*arguments)
