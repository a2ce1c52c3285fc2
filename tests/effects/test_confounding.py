import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.study.baseline import baseline_table


@pytest.mark.parametrize("comparator", ["Drug", "Usual care"])
def test_interval_e_value_uses_risk_ratio_limit(comparator):
    table = pd.DataFrame({"arm": np.repeat(["Drug", "Usual care"], 500)})
    table["died"] = np.r_[np.arange(500) < 5, np.arange(500) < 50]
    table["age"] = np.tile(np.random.default_rng(0).normal(60, 10, 500), 2)
    roles = {"treatment": "arm", "outcome": "died", "better": "lower", "covariates": ["age"]}
    (e_values,) = fit(
        Study(table, comparator=comparator, **roles), "constant"
    ).evidence.sensitivities
    # Katz's interval for the log ratio, with the variance of one pseudo-event in each arm.
    limit = 10 / np.exp(1.96 * np.sqrt(sum(1 / n - 1 / 500 + 1 / n**2 for n in (5, 50))))
    assert e_values.interval == pytest.approx(limit + np.sqrt(limit * (limit - 1)), rel=0.03)


@pytest.mark.parametrize("arm_count", [2, 3])
def test_balance_and_baseline_table_give_one_pooled_difference(arm_count):
    rng = np.random.default_rng(0)
    arm = rng.choice(arm_count, 1500, p=[0.75, 0.25] if arm_count == 2 else [0.5, 0.25, 0.25])
    table = pd.DataFrame({"arm": arm, "score": rng.normal(size=1500)})
    table["marker"] = rng.normal(np.array([0, 0.7, -0.4])[arm], np.array([1, 1.5, 1])[arm])
    table["marker"] = table.marker.mask(rng.random(1500) < 0.2)
    roles = {"treatment": "arm", "outcome": "score", "better": "lower", "covariates": ["marker"]}
    study = Study(table, comparator=0, **roles)
    pair = table.groupby("arm").marker.agg(["mean", "var"]).tail(2)
    expected = np.diff(pair["mean"]).item() / np.sqrt(pair["var"].mean())
    assert baseline_table(study)["Standardised difference"][0] == f"{expected:.2f}"
    assert fit(study, "constant").evidence.balance.before == pytest.approx([abs(expected)], 1e-4)
