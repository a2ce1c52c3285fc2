from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import fit, load


@pytest.fixture(scope="module")
def simulation():
    return make_cohort(600, spread=1.0)


@pytest.fixture(scope="module")
def model(simulation):
    return fit(simulation.study(cost="cost"))


def test_fit_defaults_to_auto_and_recovers_outcome_and_cost_effects(model, simulation):
    predictions = load(model.to_bytes()).predict(simulation.table, raw=True)
    assert np.sqrt(np.mean((predictions.outcome_effect - simulation.effect) ** 2)) < 0.3
    assert np.sqrt(np.mean((predictions.cost_effect - 500 - 100 * simulation.effect) ** 2)) < 35
    for weights in model.summary()["weights"].values():
        assert "cfmednet" in weights
        assert sum(weights.values()) == pytest.approx(1, abs=0.01)


def test_auto_is_invariant_to_thread_count(model, simulation, monkeypatch):
    new_patients = make_cohort(2500, seed=1).table
    expected = model.predict(new_patients, 50)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    predictions = fit(simulation.study(cost="cost")).predict(new_patients, 50)
    pd.testing.assert_frame_equal(predictions, expected, check_exact=True)


def test_auto_is_equivariant_to_scale_shift_and_comparator(model, simulation):
    table = simulation.table.assign(
        score=simulation.table.score * 12 + 100, cost=simulation.table.cost / 7
    )
    rescaled_model = fit(replace(simulation, table=table).study(cost="cost", comparator="Drug"))
    before, after = model.predict(table), rescaled_model.predict(table)
    np.testing.assert_allclose(after.outcome_effect, -12 * before.outcome_effect, atol=1e-3)
    np.testing.assert_allclose(
        after.outcome_effect_low, -12 * before.outcome_effect_high, atol=0.02
    )
    np.testing.assert_allclose(after.cost_effect, -before.cost_effect / 7, atol=1e-2)


def test_auto_predicts_probabilities_in_unit_interval(simulation):
    table = simulation.table.assign(
        score=simulation.table.score > 3.5, cost=simulation.table.cost.clip(2500) - 2500
    )
    model = fit(replace(simulation, table=table).study(cost="cost"))
    for raw in (False, True):
        predictions = model.predict(table.assign(pressure=table.pressure * 1.2), raw=raw).dropna()
        assert predictions[["outcome_arm", "outcome_comparator"]].stack().between(0, 1).all()
        np.testing.assert_allclose(
            predictions.outcome_arm - predictions.outcome_comparator, predictions.outcome_effect
        )
    assert model.predict(table).cost_comparator.min() >= 0
