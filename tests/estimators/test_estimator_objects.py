"""Tests of `fit` with a scikit-learn regressor or a user's own `Estimator`."""

from dataclasses import dataclass

import numpy as np
import pytest
from cohorts import make_cohort
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ite_core import FitResult, InputError, Outcome, fit, load
from ite_core._util.progress import ignore_progress
from ite_core.estimators.classical.linear import Linear
from ite_core.estimators.contract import Sample, Split
from ite_core.estimators.regressor import RegressorAdapter
from ite_core.fitting import list_comparison_fits
from ite_core.numerics.likelihood import GAUSSIAN
from ite_core.workspace.store import Workspace


@dataclass
class ConstantPredictor:
    means: np.ndarray

    def predict(self, features):
        return np.tile(self.means, (len(features), 1, 1))


class ArmMeans:
    def fit(self, sample, splits, seed, progress):
        def fit_split(rows):
            values, arm = sample.values[rows], sample.arm[rows]
            means = [values[arm == index].mean(axis=0) for index in range(sample.arm_count)]
            return ConstantPredictor(np.stack(means))

        return FitResult([fit_split(split.train_rows) for split in splits])


@dataclass
class FixedResult:
    result: object

    def fit(self, sample, splits, seed, progress):
        return self.result


@pytest.fixture(scope="module")
def study():
    return make_cohort(300).study()


def test_extra_trees_recovers_and_explains_known_effect():
    forest = ExtraTreesRegressor(20, min_samples_leaf=5)
    model = fit(make_cohort(2000, spread=1.0).study(), forest)
    new = make_cohort(300, spread=1.0, seed=1)
    predicted = model.predict(new.table).assign(true=new.effect).dropna(subset="outcome_effect")
    assert len(predicted) > 280
    assert np.sqrt(((predicted.outcome_effect - predicted.true) ** 2).mean()) < 0.3
    is_covered = predicted.true.between(predicted.outcome_effect_low, predicted.outcome_effect_high)
    assert is_covered.mean() > 0.9
    explanation = model.explain({"age": 60, "pressure": 150, "sex": "F", "stage": "II"})
    assert explanation.top().index[0] == "pressure"
    assert explanation.contributions["pressure"] == pytest.approx(20 / 15, abs=0.35)
    assert forest.random_state is None
    assert not hasattr(forest, "estimators_")


def test_nearest_neighbour_finds_no_effect_in_null_data():
    cohort = make_cohort(1000, average=0.0)
    model = fit(cohort.study(), KNeighborsRegressor(1))
    assert model.predict(cohort.table, raw=True).outcome_effect.std() > 0.5
    assert not model.summary()["personalised"]["outcome"]
    assert model.predict(cohort.table).status.str.startswith("likely").mean() < 0.05


def test_nearest_neighbour_keeps_direction_and_level_of_risks():
    cohort, rng = make_cohort(2000), np.random.default_rng(0)
    table = cohort.table
    table["arm"] = rng.choice(["Usual care", "A", "B", "C"], len(table))
    table["score"] = (rng.random(len(table)) < np.where(table.arm == "Usual care", 0.27, 0.13)) * 1
    model = fit(cohort.study(better="lower", randomised=True), KNeighborsRegressor(1))
    predicted = model.predict(table)
    assert model.summary()["calibration_factors"]["outcome"] < 0.2
    assert not (predicted.status == "likely harm").any()
    assert predicted.outcome_effect.mean() == pytest.approx(-0.14, abs=0.05)
    assert predicted.outcome_comparator.mean() == pytest.approx(0.27, abs=0.05)


def test_calibrated_regressor_is_not_shrunk(study):
    assert "calibration_factors" not in fit(study, Ridge(10)).summary()


def test_pipeline_handles_three_arms_with_censored_binary_and_missing_targets():
    cohort, rng = make_cohort(1500), np.random.default_rng(1)
    table = cohort.table
    table["arm"] = rng.choice(["Usual care", "Drug", "Surgery"], len(table))
    event_time = rng.exponential(np.where(table.arm == "Drug", 3.0, 1.0))
    censoring_time = rng.exponential(3.0, len(table))
    table["years"] = np.minimum(event_time, censoring_time)
    table["died"] = (event_time <= censoring_time).astype(int)
    table["bleed"] = (rng.random(len(table)) < np.where(table.arm == "Surgery", 0.4, 0.1)) * 1.0
    table.loc[rng.random(len(table)) < 0.2, "bleed"] = np.nan
    study = cohort.study(
        outcome="died", better="lower", time="years", horizon=1, others=[Outcome("bleed", "lower")]
    )
    model = fit(study, make_pipeline(StandardScaler(), KNeighborsRegressor(30)))
    effects = model.predict(table[:200]).groupby("arm")[["outcome_effect", "bleed_effect"]].mean()
    expected = [[np.exp(-1) - np.exp(-1 / 3), 0.0], [0.0, 0.3]]
    np.testing.assert_allclose(effects.loc[["Drug", "Surgery"]], expected, atol=0.08)
    assert len(model.curves(table[:1]))


@pytest.mark.parametrize(
    "regressor",
    [
        LinearRegression(),
        make_pipeline(StandardScaler(), Ridge()),
        GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1.0]}, cv=2),
        KNeighborsRegressor(200),
    ],
    ids=["sample-weight", "pipeline", "search", "resampled"],
)
def test_adapter_applies_sample_weights(regressor):
    rows = np.arange(400)
    values = (rows % 4 // 2)[:, None].astype(float)
    sample = Sample(
        0 * values, rows % 2, values, 1 + 2 * values, (GAUSSIAN,), np.full((400, 2), 0.5)
    )
    result = RegressorAdapter(regressor).fit(sample, [Split(rows, rows)], 0, ignore_progress)
    np.testing.assert_allclose(result.predictors[0].predict(np.zeros((1, 1))), 0.75, atol=0.05)


def test_identity_depends_on_seed_and_not_on_memory_addresses(study):
    pipelines = [
        make_pipeline(FunctionTransformer(lambda x: x), ExtraTreesRegressor(2)) for _ in range(2)
    ]
    assert repr(pipelines[0]) != repr(pipelines[1])
    first, second = (fit(study, pipeline).identity for pipeline in pipelines)
    assert first == second != fit(study, pipelines[0], seed=1).identity


def test_protocol_object_gets_adjusted_average_effect():
    model = fit(make_cohort(2000, average=3).study(), ArmMeans())
    (effect,) = model.summary()["average_effects"]
    assert model.estimator == "ArmMeans"
    assert 2.7 < effect["low"] < 3 < effect["high"] < 3.3


@pytest.mark.parametrize("estimator", [Ridge(), ArmMeans()], ids=["regressor", "protocol"])
def test_save_refuses_pickle_before_writing(study, estimator, tmp_path):
    model, workspace = fit(study, estimator), Workspace(tmp_path / "workspace")
    paths = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="would need pickle"):
        model.save(tmp_path / "model.ite")
    with pytest.raises(InputError, match="would need pickle"):
        workspace.save_model(model, "Mine")
    assert set(tmp_path.rglob("*")) == paths


def test_object_with_record_predictors_saves_and_lists_only_named_refits(study):
    model = load(fit(study, Linear()).to_bytes())
    assert model.predict(study.table).equals(fit(study, "linear").predict(study.table))
    assert list_comparison_fits(model.estimator, 0) == [("linear", 0), ("boosting", 0)]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ridge, r"Pass an instance, such as Ridge\(\)"),
        (LogisticRegression(), "is a classifier"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "is a classifier"),
        (StandardScaler(), "cannot be of type StandardScaler"),
        (None, "cannot be of type NoneType"),
        (FixedResult([]), "FitResult with 5 predictors"),
        (FixedResult(FitResult([ConstantPredictor(np.zeros((1, 1)))] * 5)), "returned shape"),
        (FixedResult(FitResult([ConstantPredictor(np.full((2, 1), np.nan))] * 5)), "not finite"),
    ],
)
def test_fit_refuses_invalid_estimator(study, estimator, message):
    with pytest.raises(InputError, match=message):
        fit(study, estimator)


def test_fit_refuses_settings_with_object(study):
    with pytest.raises(InputError, match="Set them on the Ridge object"):
        fit(study, Ridge(), settings={"alpha": 2})
