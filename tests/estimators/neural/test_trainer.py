import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from ite_core import InputError
from ite_core._util.progress import ignore_progress
from ite_core.estimators.contract import Sample
from ite_core.estimators.neural import trainer
from ite_core.estimators.neural.loop import compile_round
from ite_core.estimators.registry import create_estimator
from ite_core.inference.folds import assign_folds, build_splits
from ite_core.numerics.likelihood import GAUSSIAN
from ite_core.storage.records import pack_value


def stack_predictions(harness, result):
    return np.stack([predictor.predict(harness.sample.features) for predictor in result.predictors])


def test_training_is_deterministic_across_interleaved_fits(harness):
    first_predictions = stack_predictions(harness, harness.fit("cfmednet"))
    other_seed_predictions = stack_predictions(
        harness, harness.refit("cfmednet", seed=1, steps=100, balance=3)
    )
    assert np.array_equal(first_predictions, stack_predictions(harness, harness.refit("cfmednet")))
    assert not np.array_equal(
        other_seed_predictions,
        stack_predictions(harness, harness.refit("cfmednet", steps=100, balance=3)),
    )


def test_select_members_uses_penalty_with_lowest_total_score(harness):
    weak, strong = [1.0, 1.0, 9.0], [0.5, 2.0, 1.0]
    assert trainer._select_members(np.array(weak + strong), harness.splits) == [3, 4, 5]


def test_training_restores_best_validation_weights(harness):
    rng = np.random.default_rng(0)
    values = np.stack([rng.random(1500) < 0.5, rng.normal(size=1500)], 1).astype(np.float32)
    sample = replace(harness.sample, values=values, weights=np.ones_like(values))
    result = harness.refit("tarnet", sample=sample, decay=0, sparsity=0)
    curve, scores = result.details["losses"]["Outcomes, held out"], []
    for network, split in zip(result.predictors, harness.splits, strict=True):
        rows = split.validation_rows
        risk, cost = network.predict(sample.features)[rows, sample.arm[rows]].T
        log_loss = -np.log(np.where(values[rows, 0], risk, 1 - risk)).mean()
        scores.append(log_loss + np.mean((cost - values[rows, 1]) ** 2))
    assert np.mean(scores) <= min(curve) + 0.005 < curve[-1] - 0.02


def test_continuous_settings_and_steps_reuse_compiled_round(harness):
    harness.fit("cfmednet")
    misses = compile_round.cache_info().misses
    harness.refit("cfmednet", steps=50, balance=1, learning_rate=0.1, decay=0)
    assert compile_round.cache_info().misses == misses


def test_progress_increases_to_one_and_reports_loss_curves(harness):
    steps = []
    result = harness.refit("tarnet", steps=200, progress=steps.append)
    fractions = [step.fraction for step in steps]
    assert fractions == sorted(set(fractions)) and fractions[-1] == 1
    lengths = [len(step.losses["Outcomes, held out"]) for step in steps]
    assert lengths == list(range(1, len(steps) + 1))
    assert json.loads(json.dumps(result.details)) == {"losses": steps[-1].losses}


def test_training_without_xla_matches_xla(harness, monkeypatch):
    compiled = stack_predictions(harness, harness.refit("tarnet", steps=100))
    monkeypatch.setattr(trainer, "has_xla", lambda: False)
    assert (
        np.abs(compiled - stack_predictions(harness, harness.refit("tarnet", steps=100))).mean()
        < 0.01
    )


def test_sparsity_shrinks_gates_of_irrelevant_features(harness):
    def compute_gate_ratio(sparsity):
        gates = np.abs(harness.fit("tarnet", sparsity=sparsity).predictors[0].weights["body.gate"])
        return gates[3:].max() / gates[:3].min()

    assert compute_gate_ratio(2) < 0.2 < 0.5 < compute_gate_ratio(0)


def test_thesis_preset_trains_on_forty_patients_in_eight_arms():
    features = np.random.default_rng(0).normal(size=(40, 1)).astype(np.float32)
    arm = np.arange(40) % 8
    sample = Sample(
        features, arm, features, np.ones_like(features), (GAUSSIAN,), np.ones((40, 8)) / 8
    )
    method = create_estimator("cfmednet", {"preset": "thesis", "steps": 300, "balance": 0.01})
    network = method.fit(
        sample, build_splits(assign_folds(arm, np.arange(40), 0))[:1], 0, ignore_progress
    ).predictors[0]
    assert network.weights["heads.1"].shape == (8, 32, 32)
    assert np.corrcoef(network.predict(features).mean(1)[:, 0], features[:, 0])[0, 1] > 0.9


def test_divergence_raises_input_error(harness):
    with pytest.raises(InputError, match="diverged"):
        harness.refit(
            "tarnet",
            sample=replace(harness.sample, values=harness.sample.values * np.float32([1, 1e30])),
        )


def test_stored_network_predicts_identically_without_tensorflow(harness, tmp_path):
    network, arrays = harness.fit("cfmednet").predictors[0], []
    (tmp_path / "network.json").write_text(json.dumps(pack_value(network, arrays)))
    np.savez(tmp_path / "arrays.npz", *arrays, harness.sample.features)
    script = """
import json, sys
import numpy as np
from ite_core.estimators.registry import ESTIMATORS, get_estimator_class
from ite_core.storage.records import unpack_value
*arrays, features = np.load("arrays.npz").values()
[get_estimator_class(name) for name in ESTIMATORS]
network = unpack_value(json.load(open("network.json")), arrays).build_instance()
np.save("out.npy", network.predict(features))
assert not {"tensorflow", "pydantic"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), network.predict(harness.sample.features))
