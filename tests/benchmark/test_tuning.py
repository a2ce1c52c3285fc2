from itertools import product, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from ite_core import InputError
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.published import REVIEW_RESULTS
from ite_core.benchmark.trial_losses import EffectLoss
from ite_core.benchmark.tuning import get_search_space, tune
from ite_core.estimators.classical import linear
from ite_core.estimators.contract import FitResult, Sample, Split, TrainingDivergedError
from ite_core.estimators.registry import create_estimator
from ite_core.numerics.likelihood import GAUSSIAN


@pytest.fixture(scope="module")
def study(data_directory):
    benchmark = BENCHMARKS["ihdp-a"]
    return benchmark.load_case(1, benchmark.find_replications("1", data_directory)[1]).study


def test_effect_protocol_improves_poor_default_and_reports_each_trial(study, tunable_estimator):
    steps = []
    result = tune(study, tunable_estimator, progress=steps.append)
    assert result.trials[0]["settings"] == {} and len(result.trials) == 12
    assert result.settings["balance"] < 0.3 and result.gain.low > 0
    assert [step.fraction for step in steps] == [index / 12 for index in range(13)]
    assert list(steps[-1].losses.values()) == [[trial["loss"] for trial in result.trials]]


def test_effect_loss_tracks_weighted_pehe_and_ignores_baseline():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 1)).astype(np.float32)
    propensity = expit(np.hstack([-x, x]) / 2)
    arm = (rng.random(len(x)) < propensity[:, 1]).astype(int)
    values = x + arm[:, None] * 2 * x + rng.normal(size=x.shape)
    sample = Sample(x, arm, values, np.ones_like(x), (GAUSSIAN,), propensity)
    loss = EffectLoss(sample, [Split(arm[:0], np.arange(len(x)))], 0)

    def compute_mean_loss(*slopes):
        predictor = linear.LinearPredictor(np.zeros(2), np.array([slopes]), GAUSSIAN)
        return loss(SimpleNamespace(fit=lambda *_: FitResult([predictor]))).mean()

    biased_loss, correct_loss = (
        compute_mean_loss(0.0, 1.0),
        compute_mean_loss(1.0, 3.0),
    )  # the first call fixes the mean outcome
    weighted_pehe = np.mean(propensity.prod(axis=1) * x[:, 0] ** 2)  # predicted x, true 2x
    assert biased_loss - correct_loss == pytest.approx(weighted_pehe, rel=0.1)
    assert compute_mean_loss(5.0, 7.0) == pytest.approx(correct_loss)


@pytest.mark.parametrize("protocol", ["effect", "careful", "review"])
def test_tune_continues_after_diverged_trial(protocol, study, tunable_estimator, monkeypatch):
    original_fit, divergence_flags = linear.Shrinking.fit, iter([True, False, True])

    def fit_or_diverge(*arguments):
        if next(divergence_flags, False):
            raise TrainingDivergedError("Training diverged.")
        return original_fit(*arguments)

    monkeypatch.setattr(linear.Shrinking, "fit", fit_or_diverge)
    result = tune(study, tunable_estimator, protocol, trials=5)
    assert [trial["loss"] is None for trial in result.trials] == [True, False, True, False, False]
    assert result.chosen not in (0, 2)
    divergence_flags = repeat(True)
    with pytest.raises(InputError, match="Every trial"):
        tune(study, tunable_estimator, protocol, trials=3)


def test_careful_protocol_starts_from_defaults_and_improves_poor_default(study, tunable_estimator):
    result = tune(study, tunable_estimator, "careful")
    assert result.trials[0]["settings"] == {}
    assert result.settings["balance"] < 0.3
    assert sum("units" in trial["settings"] for trial in result.trials) == 2
    assert len(result.trials) == 12
    assert result == tune(study, tunable_estimator, "careful")


def test_careful_protocol_keeps_defaults_if_gain_is_not_significant(
    study, tunable_estimator, monkeypatch
):
    best_balance = tune(study, tunable_estimator, "careful", trials=30).settings["balance"]
    monkeypatch.setattr(linear.Shrinking.__init__, "__defaults__", (best_balance + 0.005, 0.01, 2))
    result = tune(study, tunable_estimator, "careful", trials=30)
    assert min(trial["loss"] for trial in result.trials) < result.trials[0]["loss"]
    assert (result.chosen, result.settings) == (0, {})


@pytest.mark.parametrize(("protocol", "split_count"), [("careful", 5), ("review", 1)])
def test_protocol_uses_expected_splits(
    protocol, split_count, study, tunable_estimator, monkeypatch
):
    received_splits, original_fit = [], linear.Shrinking.fit
    monkeypatch.setattr(
        linear.Shrinking,
        "fit",
        lambda *args: received_splits.append(args[2]) or original_fit(*args),
    )
    tune(study, tunable_estimator, protocol, trials=2)
    assert len(received_splits[0]) == split_count
    for split in received_splits[0]:
        # `careful` scores a fifth unused in training or stopping; `review` scores stopping rows.
        used_fraction = len({*split.train_rows, *split.validation_rows}) / len(study)
        assert used_fraction == pytest.approx(0.8 if protocol == "careful" else 1)


def test_review_protocol_samples_all_unfixed_settings(study, tunable_estimator):
    result = tune(study, tunable_estimator, "review", trials=6, settings={"learning_rate": 0.5})
    assert {trial["settings"]["learning_rate"] for trial in result.trials} == {0.5}
    assert len({trial["settings"]["units"] for trial in result.trials}) > 1
    assert result.trials[result.chosen]["loss"] == min(trial["loss"] for trial in result.trials)


def test_thesis_protocol_runs_full_grid(study, tunable_estimator):
    result = tune(study, tunable_estimator, "thesis")
    grid_points = [
        (trial["settings"]["balance"], trial["settings"]["learning_rate"])
        for trial in result.trials
    ]
    assert sorted(grid_points) == sorted(product([1e2, 1e5, 1e8], [0.01, 0.1]))
    assert result.settings["balance"] == 100


def test_tune_rejects_empty_search_space(study):
    with pytest.raises(InputError, match="nothing"):
        tune(study, "linear")


@pytest.mark.parametrize("name", [*REVIEW_RESULTS, "cfmednet"])
def test_network_search_spaces_contain_only_valid_settings(name):
    space = get_search_space(name, "review", 2, {})
    assert {"batch_size", "learning_rate"} <= space.keys()
    for setting, values in space.items():
        for value in values:
            assert getattr(create_estimator(name, {setting: value}), setting) == value
