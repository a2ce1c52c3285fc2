import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ite_core._util.progress import ignore_progress
from ite_core.estimators.classical.by_target import fit_per_target
from ite_core.estimators.classical.doubly_robust import Boosting, fit_arm_trees
from ite_core.estimators.classical.linear import fit_linear
from ite_core.estimators.classical.quadratic import fit_quadratic
from ite_core.estimators.classical.single_index import fit_single_index
from ite_core.estimators.classical.terms import learner
from ite_core.estimators.classical.terms.learner import fit_terms
from ite_core.estimators.contract import Sample, Split
from ite_core.estimators.stack import fit_stacking_weights
from ite_core.inference.folds import assign_folds, build_splits
from ite_core.numerics.likelihood import GAUSSIAN


def make_sample(x, arm, values):
    values = values[:, None].astype(np.float32)
    return Sample(x.T, arm, values, np.ones_like(values), (GAUSSIAN,), np.full((len(arm), 2), 0.5))


def fit_boosting(train, validation, seed):
    rows = np.arange(len(train.arm))
    return (
        Boosting().fit(train, [Split(rows[200:], rows[:200])], seed, ignore_progress).predictors[0]
    )


@pytest.mark.parametrize(
    ("fit_learner", "control", "treated", "tolerance"),
    [
        (fit_single_index, lambda x: np.exp((x[0] + x[1]) / 2), lambda x: (x[0] + x[1]) / 2, 0.1),
        (fit_quadratic, lambda x: x[0] * x[1], lambda x: x[0] * x[1] + x[2] ** 2, 0.1),
        (fit_terms, lambda x: x[0], lambda x: x[0] + 2 * (x[1] > 0.3) * x[2], 0.2),
        (fit_boosting, lambda x: x[0], lambda x: x[0] + 2 * (x[1] > 0), 0.35),
    ],
)
def test_learner_recovers_correctly_specified_effect(fit_learner, control, treated, tolerance):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 1200)).astype(np.float32)
    arm = rng.integers(2, size=1200)
    values = np.where(arm, treated(x), control(x)) + 0.3 * rng.normal(size=1200)
    sample = make_sample(x, arm, values)
    test_features = rng.normal(size=(12, 500)).clip(-2.5, 2.5).astype(np.float32)
    predictions = fit_learner(sample, sample, 0).predict(test_features.T)[..., 0]
    errors = (
        predictions[:, 1] - predictions[:, 0] - (treated(test_features) - control(test_features))
    )
    assert np.sqrt(np.mean(errors**2)) < tolerance


def fit_terms_effects(x, arm, values):
    sample = make_sample(x, arm, values)
    return np.diff(fit_terms(sample, sample, 0).predict(x.T)[..., 0])[:, 0]


def test_fit_terms_is_robust_to_single_outlier():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(6, 2000)).astype(np.float32)
        arm = rng.integers(2, size=2000)
        values = x[0] + arm + 0.3 * rng.normal(size=2000)
        values[np.argmax(np.minimum(x[1], x[2]) * (arm == 0))] += 200
        assert np.abs(fit_terms_effects(x, arm, values) - 1).max() < 10


def test_fit_terms_bounds_slope_of_rare_flag_with_missing_values():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 2000)).astype(np.float32)
    arm = np.arange(2000) % 2
    # Only controls have the flag. After centring, a missing value is close to the modal value.
    missing_rows, flagged = np.arange(1, 13, 2), np.arange(100, 128, 2)
    x[3], x[3, missing_rows], x[3, flagged] = -0.007, 0, 0.993
    values = x[0] + arm + 0.3 * rng.normal(size=2000)
    values[missing_rows] += 2
    assert np.abs(fit_terms_effects(x, arm, values) - 1).max() < 3


def test_fit_terms_treats_signal_without_overlap_as_prognostic():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(6, 2000)).astype(np.float32)
        x[1] = x[1] > 0
        arm = rng.integers(2, size=2000) * (x[1] == 0)
        values = x[0] + 3 * x[1] + arm + 0.3 * rng.normal(size=2000)
        assert np.abs(fit_terms_effects(x, arm, values) - 1).max() < 0.3


@pytest.mark.parametrize("fit_learner", [fit_terms, fit_arm_trees])
def test_terms_and_trees_do_not_memorise_small_subgroup(fit_learner):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 600)).astype(np.float32)
    arm = np.arange(600) % 2
    x[3] = (np.arange(600) < 120) & (arm == 0) | (np.arange(600) < 12)
    values = x[0] + 0.1 * rng.normal(size=600) + 3 * x[3] * arm
    sample = make_sample(x, arm, values)
    flagged = np.float32([[0, 0, 0, 0], [0, 0, 0, 1]])
    without_flag, with_flag = np.diff(fit_learner(sample, sample, 0).predict(flagged)[..., 0])[:, 0]
    assert abs(with_flag - without_flag) < 1


@pytest.mark.parametrize("fit_learner", [fit_linear, fit_single_index, fit_quadratic])
def test_fit_per_target_ignores_feature_with_nine_training_rows(fit_learner):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 600)).astype(np.float32)
    x[2] = np.arange(600) < 12
    sample = make_sample(x, np.arange(600) % 2, x[0] + 3 * x[2] + 0.1 * rng.normal(size=600))
    (predictor,) = fit_per_target(fit_learner, sample, [Split(np.arange(3, 600), np.arange(3))], 0)
    np.testing.assert_allclose(*predictor.predict(np.float32([[1, 1, 0], [1, 1, 1]])), atol=1e-6)


@pytest.mark.parametrize("fit_learner", [fit_single_index, fit_quadratic, fit_terms, fit_arm_trees])
def test_learner_does_not_store_extreme_feature_value(fit_learner):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 600)).astype(np.float32)
    x[0, 0] = 41.5
    sample = make_sample(x, np.arange(600) % 2, x[0] + 0.1 * rng.normal(size=600))
    predictor = fit_learner(sample, sample, 0)
    stored = predictor.trees.thresholds if fit_learner is fit_arm_trees else predictor.limits
    assert np.abs(stored).max() < 10


def test_stacking_weights_follow_precision_and_exclude_nan_learner():
    errors = np.random.default_rng(0).normal(size=(50_000, 3)) * [1, 2, np.nan]
    assert fit_stacking_weights(errors) == pytest.approx([0.8, 0.2, 0], abs=0.01)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(12, 60))
def test_fold_splits_partition_rows_by_cluster(seed, count):
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.arange(200) % count)
    splits = build_splits(assign_folds(rng.integers(3, size=200), clusters, seed))
    assert sorted(np.concatenate([split.validation_rows for split in splits])) == list(range(200))
    for split in splits:
        assert not set(clusters[split.train_rows]) & set(clusters[split.validation_rows])


def test_fit_terms_repeated_search_recovers_weak_effect(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 20)).astype(np.float32)
    arm, effect = rng.integers(2, size=len(x)), 0.12 * (x[:, 7] > 0)
    values = (x[:, 0] + arm * effect + rng.normal(size=len(x)))[:, None].astype(np.float32)
    sample = Sample(x, arm, values, np.ones_like(values), (GAUSSIAN,), np.full((len(x), 2), 0.5))

    def compute_pehe():
        predictions = np.diff(fit_terms(sample, sample, 0).predict(x)[..., 0])[:, 0]
        return np.sqrt(np.mean((predictions - effect) ** 2))

    monkeypatch.setattr(learner, "_MAX_INITIAL_CELLS", 0)
    pehe_with_repeated_search = compute_pehe()
    monkeypatch.setattr(learner, "_MIN_ROW_GROWTH", np.inf)
    assert pehe_with_repeated_search < 0.6 * compute_pehe()
