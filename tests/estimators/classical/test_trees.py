import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pytest
from scipy.special import expit

from ite_core.estimators.classical import boosters, trees
from ite_core.estimators.classical.trees import Trees, fit_trees
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN
from ite_core.storage.migrations.lightgbm_text import read_trees


@pytest.fixture(params=[boosters.fit_with_lightgbm, boosters.fit_with_scikit_learn])
def backend(request, monkeypatch):
    monkeypatch.setattr(trees, "select_backend", lambda: request.param)


def simulate_rows(row_count, seed, likelihood=GAUSSIAN):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 4)).astype(np.float32)
    x[:, 3] = x[:, 3] > 0
    truth = 2 * (x[:, 0] > 0.5) * x[:, 3] + x[:, 1] - 1
    values = (
        rng.random(row_count) < expit(truth) if likelihood == BERNOULLI else rng.normal(truth, 0.3)
    )
    return (x, values.astype(float), rng.exponential(size=row_count)), truth


@pytest.fixture(scope="module")
def lightgbm_model():
    (x, values, _), _ = simulate_rows(500, 0)
    settings = {"num_leaves": 6, "min_gain_to_split": 3, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(x, values), 60)


@pytest.mark.parametrize(("likelihood", "tolerance"), [(GAUSSIAN, 0.25), (BERNOULLI, 0.5)])
def test_fit_trees_recovers_known_surface(backend, likelihood, tolerance):
    (train, _), (validation, truth) = (
        simulate_rows(3000, 0, likelihood),
        simulate_rows(1000, 1, likelihood),
    )
    scores = fit_trees(train, validation, likelihood, 0, 300).predict_scores(validation[0])
    assert np.sqrt(np.mean((scores - truth) ** 2)) < tolerance


def test_every_leaf_has_at_least_ten_rows(backend):
    train, _ = simulate_rows(400, 0, BERNOULLI)
    train = (*train[:2], train[2] ** 3)  # uneven weights bias LightGBM's leaf-size estimate
    ensemble = fit_trees(train, train, BERNOULLI, 0, 60)
    for tree in range(1, len(ensemble.leaves)):  # the first tree includes the baseline
        arrays = (ensemble.features, ensemble.thresholds, ensemble.children, ensemble.leaves)
        values = Trees(4, *(array[[tree]] for array in arrays)).predict_scores(train[0])
        assert np.unique(values[values != 0], return_counts=True)[1].min() >= 10


@pytest.mark.parametrize("likelihood", [GAUSSIAN, BERNOULLI])
def test_fit_trees_predicts_mean_without_valid_split(backend, likelihood):
    (x, _, weights), _ = simulate_rows(30, 0)
    small_sample = x[:12], np.arange(12) % 4 // 3, np.ones(12)
    for sample, mean in [(small_sample, 0.25), ((x, np.zeros(30), weights), 0)]:
        scores = fit_trees(sample, sample, likelihood, 0, 50).predict_scores(x)
        np.testing.assert_allclose(
            expit(scores) if likelihood == BERNOULLI else scores, mean, atol=1e-5
        )


def test_read_trees_matches_lightgbm_including_at_thresholds(lightgbm_model):
    parsed_trees = Trees(**read_trees(lightgbm_model.model_to_string()))
    edges = parsed_trees.thresholds.ravel()
    edges = np.tile(np.r_[edges, np.nextafter(edges, np.float32(9))][:, None], 4)
    inputs = np.vstack([simulate_rows(5000, 1)[0][0], edges])
    np.testing.assert_allclose(
        parsed_trees.predict_scores(inputs), lightgbm_model.predict(inputs), atol=1e-12
    )
    assert parsed_trees.predict_scores(inputs[:0]).shape == (0,)


def test_corrupt_trees_raise_value_error(lightgbm_model):
    text = lightgbm_model.model_to_string()
    valid_trees = Trees(**read_trees(text))
    corruptions = [
        {"features": valid_trees.features + 4},
        {"features": valid_trees.features - 1},
        {"features": valid_trees.features.astype(float)},
        {"children": 0 * valid_trees.children},
        {"children": valid_trees.children + 9},
        {"leaves": valid_trees.leaves[1:]},
        {"leaves": valid_trees.leaves * np.nan},
        {"thresholds": valid_trees.thresholds.tolist()},
    ]
    for corruption in corruptions:
        with pytest.raises(ValueError, match="corrupt"):
            replace(valid_trees, **corruption)
    for corrupt_text in (
        text[: text.index("Tree=3")],
        text.replace("num_leaves=6", "num_leaves=99"),
    ):
        with pytest.raises(ValueError, match="damaged"):
            read_trees(corrupt_text)


WITHOUT_OPENMP_SCRIPT = """
import ctypes, sys
original_init = ctypes.CDLL.__init__
def fail_on_lightgbm(self, name, *args, **kwargs):
    if "lightgbm" in str(name):
        raise OSError("Library not loaded: @rpath/libomp.dylib")
    original_init(self, name, *args, **kwargs)
ctypes.CDLL.__init__ = fail_on_lightgbm

from cohorts import make_cohort
from ite_core import fit, load
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
load_model("simulated").predict(load_study("simulated").table[:5])
assert not {"lightgbm", "sklearn"} & sys.modules.keys()
records = make_cohort(600, average=3)
model = load(fit(records.study(), "boosting").to_bytes())
assert abs(model.predict(records.table, raw=True).outcome_effect.mean() - 3) < 0.5
assert "lightgbm" not in sys.modules
"""


def test_load_predict_and_fit_work_without_openmp():
    tests = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", WITHOUT_OPENMP_SCRIPT], cwd=tests, check=True)
