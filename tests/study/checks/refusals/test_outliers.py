import numpy as np
import pytest
from cohorts import make_cohort

from ite_core import InputError


@pytest.mark.parametrize(
    ("column", "outliers"),
    [("score", [731.0, 731.0, 1250.0]), ("score", [-412.5]), ("cost", [4.1e7, 5.3e8])],
)
def test_study_refuses_outliers_unless_vouched(column, outliers):
    records = make_cohort(600)
    records.table.loc[: len(outliers) - 1, column] = outliers
    with pytest.raises(InputError, match=f"'{column}' has .* in {len(outliers)} row") as raised:
        records.study(cost="cost")
    assert all(f"{value:g}" in str(raised.value) for value in outliers)
    assert outliers[0] in records.study(cost="cost", vouched=[column]).values


@pytest.mark.parametrize("seed", range(5))
def test_study_keeps_heavy_tails_unchanged(seed):
    rng, records = np.random.default_rng(seed), make_cohort(500)
    cost_multipliers = np.where(np.arange(500) < 3, 200, 1)
    for outcome, cost in [
        (rng.lognormal(0, 2, 500), 1000 * rng.pareto(1.1, 500)),
        (rng.standard_t(2, 500), rng.normal(3000, 100, 500) * cost_multipliers),
    ]:
        records.table["score"], records.table["cost"] = outcome, cost
        np.testing.assert_array_equal(records.study(cost="cost").values.T, [outcome, cost])
