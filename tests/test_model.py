import json

import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import InputError, fit
from ite_core.analysis import StudyAnalysis
from ite_core.study.card import Card


def test_predict_returns_documented_columns_in_input_order(model, records):
    patients = records.table.iloc[[7, 3, 5]]
    actual = model.predict(patients, wtp=200)
    suffixes = ["comparator", "arm", "effect", "effect_low", "effect_high"]
    assert list(actual) == [
        "patient",
        "arm",
        *(f"{target}_{suffix}" for target in ("outcome", "cost") for suffix in suffixes),
        *("net_benefit", "net_benefit_low", "net_benefit_high"),
        *("probability_of_benefit", "status", "notes"),
    ]
    assert actual.patient.tolist() == patients.id.tolist()
    assert actual.notes.tolist() == ["", "", ""]
    np.testing.assert_allclose(actual.net_benefit, 200 * actual.outcome_effect - actual.cost_effect)
    np.testing.assert_allclose(actual.cost_effect, actual.cost_arm - actual.cost_comparator)


def test_predict_recovers_and_covers_true_effects(model):
    new_cohort = make_cohort(500, spread=1.0, seed=9)
    actual = model.predict(new_cohort.table, raw=True)
    assert np.sqrt(np.mean((actual.outcome_effect - new_cohort.effect) ** 2)) < 0.3
    assert (
        np.mean(
            (actual.outcome_effect_low < new_cohort.effect)
            & (new_cohort.effect < actual.outcome_effect_high)
        )
        > 0.9
    )


def test_predict_matches_columns_by_name_and_reports_missing_column(model, records):
    patients = records.table.head(20)
    shuffled = patients[patients.columns[::-1]].rename(columns=str.upper).assign(extra=1)
    pd.testing.assert_frame_equal(model.predict(shuffled), model.predict(patients))
    with pytest.raises(InputError, match="pressure"):
        model.predict(patients.drop(columns="pressure"))


def test_single_prediction_matches_batch_prediction(model, records):
    batch_prediction = model.predict(records.table.head(50)).iloc[[4]].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict(records.table.iloc[4]), batch_prediction, rtol=1e-5)


def test_lower_is_better_flips_status_and_net_benefit_but_not_effect(model, records):
    lower_model = fit(records.study(cost="cost", id="id", better="lower"), "linear")
    higher_predictions, lower_predictions = (
        fitted.predict(records.table, wtp=100) for fitted in (model, lower_model)
    )
    np.testing.assert_allclose(lower_predictions.outcome_effect, higher_predictions.outcome_effect)
    np.testing.assert_allclose(
        lower_predictions.net_benefit,
        -100 * higher_predictions.outcome_effect - higher_predictions.cost_effect,
    )
    assert (higher_predictions.status == "likely benefit").sum() > 300
    assert (
        (higher_predictions.status == "likely benefit")
        == (lower_predictions.status == "likely harm")
    ).all()


def test_net_benefit_interval_uses_outcome_cost_correlation(model, records):
    # Cost rises by 100 per point of score, so at wtp=100 their errors mostly cancel.
    actual = model.predict(records.table.head(100), wtp=100, raw=True)
    net, cost = (actual[f"{n}_high"] - actual[f"{n}_low"] for n in ("net_benefit", "cost_effect"))
    assert net.median() < 0.6 * cost.median()


def test_summary_is_json_serialisable(model):
    summary = json.loads(json.dumps(model.summary(), allow_nan=False))
    assert summary["personalised"] == {"outcome": True, "cost": True}
    for effect, truth in zip(summary["average_effects"], (1, 600), strict=True):
        assert effect["arm"] == "Drug"
        assert effect["low"] < truth < effect["high"]


def test_held_out_scores_reproduce_fitted_averages(model, records):
    scores = StudyAnalysis(model, records.study(cost="cost", id="id")).scores
    np.testing.assert_allclose(scores.aipw.mean(axis=0), model.evidence.averages.means)
    with pytest.raises(InputError, match="not the data"):
        StudyAnalysis(model, make_cohort(900, seed=1).study(cost="cost"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, records: fit(records.study(), "forest"), "no estimator 'forest'"),
        (lambda model, records: fit(records.study(), "linear", settings={"a": 1}), "no setting"),
        (lambda model, records: fit(records.study(), "linear", seed=-1), "seed"),
        (lambda model, records: fit(records.study(), "boosting", 0, {"rounds": 0}), "rounds"),
        (lambda model, records: model.predict("patients.csv"), "read_table"),
        (lambda model, records: model.predict(records.table, wtp=-5), "willingness to pay"),
        (lambda model, records: model.predict(records.table.head(0)), "no rows"),
        (lambda model, records: model.lock(Card("A question", " ", "Bleeding")), "eligibility"),
    ],
)
def test_invalid_input_raises_error_naming_cause(model, records, call, message):
    with pytest.raises(InputError, match=message):
        call(model, records)
