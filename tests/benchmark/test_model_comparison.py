import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from ite_core import Study, fit
from ite_core.analysis import StudyAnalysis
from ite_core.benchmark.model_comparison import (
    HeldOutPredictions,
    compare_models,
    get_rate,
    is_comparable,
)


@pytest.fixture(scope="module")
def study():
    """The treatment effect is +2 for women and -1 for men."""
    rng = np.random.default_rng(0)
    is_female, arm = rng.integers(2, size=(2, 800))
    table = pd.DataFrame({"age": rng.normal(60, 9, 800), "sex": np.where(is_female, "F", "M")})
    table = table.assign(arm=arm, score=arm * (3 * is_female - 1) + rng.normal(size=800))
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    return Study(table, covariates=["age", "sex"], **roles)


@pytest.fixture(scope="module")
def models(study):
    return {"constant": fit(study, "constant"), "linear": fit(study, "linear", seed=1)}


def predict_held_out(model, study, rows=slice(None)):
    analysis = StudyAnalysis(model, study)
    return HeldOutPredictions(analysis.scores.take(rows), analysis.held_out_predictions[rows])


@pytest.fixture(scope="module")
def held_out_predictions(study, models):
    return {name: predict_held_out(model, study) for name, model in models.items()}


def test_correct_model_gain_equals_effect_standard_deviation(held_out_predictions, models):
    comparison = compare_models(held_out_predictions, 1, 0)
    gains, excess_loss = (
        comparison.estimate_gains(),
        comparison.estimate_excess_losses()["constant"],
    )
    assert list(gains) == ["linear", "constant"] and comparison.list_competitive_models() == [
        "linear"
    ]
    assert gains["linear"].low < 1.5 < gains["linear"].high
    assert gains["constant"].low <= 0 <= gains["constant"].high
    assert excess_loss.low < 1.5 < excess_loss.high
    assert get_rate(models["linear"], 1, 0).low > 0


def test_excess_loss_is_square_root_of_paired_t_interval(held_out_predictions):
    comparison = compare_models(held_out_predictions, 1, 0)
    losses = [
        (comparison.scores - comparison.effects[name]) ** 2 for name in ("constant", "linear")
    ]
    excess_loss = comparison.estimate_excess_losses()["constant"]
    assert (excess_loss.low**2, excess_loss.high**2) == pytest.approx(
        ttest_rel(*losses).confidence_interval()
    )


def test_compare_models_scores_default_output_not_raw(held_out_predictions):
    """Both have linear's raw predictions, but one has a constant default output."""
    constant_output = {
        "shrunk away": HeldOutPredictions(
            held_out_predictions["linear"].scores, held_out_predictions["constant"].expected
        )
    }
    assert compare_models(
        constant_output | {"kept": held_out_predictions["linear"]}, 1, 0
    ).list_competitive_models() == ["kept"]


def test_constant_models_tie_across_seeds(study):
    predictions_by_seed = {
        seed: predict_held_out(fit(study, "constant", seed=int(seed)), study) for seed in "0123"
    }
    assert len(compare_models(predictions_by_seed, 1, 0).list_competitive_models()) == 4


def test_is_comparable_ignores_only_encoding(study):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    assert is_comparable(study, Study(study.table, covariates=["sex", "age"], **roles))
    assert not is_comparable(study, Study(study.table, covariates=["age"], **roles))
    assert not is_comparable(study, Study(study.table[::-1], covariates=["age", "sex"], **roles))


def test_find_disputed_groups_identifies_harmed_subgroup(study, models, held_out_predictions):
    comparison = compare_models(
        held_out_predictions
        | {"constant": predict_held_out(models["constant"], study, slice(100, 800))},
        1,
        0,
    )
    male_fraction = (study.table.sex[100:] == "M").mean()
    np.testing.assert_allclose(
        comparison.compute_disagreement(), [[0, male_fraction], [male_fraction, 0]]
    )
    assert list(
        comparison.find_disputed_groups(study).iloc[0][["covariate", "group", "share"]]
    ) == [
        "sex",
        "M",
        1,
    ]
