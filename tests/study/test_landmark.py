"""Landmark analysis, against a table whose rows and arms are selected by hand."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Outcome, Study, fit, load
from ite_core.reporting.text.scope import describe_purpose
from ite_core.reporting.writers.prediction_table import build_prediction_table
from ite_core.study.baseline import LANDMARK_LABEL, participant_flow
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.setup_file import dump_setup, parse_setup

LANDMARK, HORIZON = 60, 240
PLAIN_ARGUMENTS = {
    "treatment": "operated",
    "comparator": "no",
    "outcome": "died",
    "event": 1,
    "better": "lower",
    "time": "days",
    "time_unit": "days",
    "horizon": HORIZON,
    "covariates": ["age"],
}
ARGUMENTS = PLAIN_ARGUMENTS | {"treatment_time": "wait", "landmark": LANDMARK}


@pytest.fixture(scope="module")
def registry():
    """A registry in which the operation has no effect."""
    rng, row_count = np.random.default_rng(1), 800
    death, wait = rng.exponential(300, row_count), rng.exponential(150, row_count)
    days = np.minimum(death, rng.uniform(30, 900, row_count))
    return pd.DataFrame(
        {
            "age": rng.integers(30, 70, row_count),
            "operated": np.where(wait < days, "yes", "no"),
            "wait": np.where(wait < days, np.floor(wait), np.nan),
            "days": np.ceil(days),
            "died": (death == days).astype(int),
        }
    )


@pytest.fixture(scope="module")
def model(registry):
    return load(fit(Study(registry, **ARGUMENTS), "linear").to_bytes())


def select_by_hand(table):
    table = table[table["days"] > LANDMARK]
    return table.assign(operated=table["operated"].where(table["wait"] <= LANDMARK, "no"))


def test_null_effect_is_covered_and_matches_shifted_clock(registry, model):
    shifted = select_by_hand(registry).drop(columns="wait").eval("days = days - @LANDMARK")
    study = Study(shifted, **PLAIN_ARGUMENTS | {"horizon": HORIZON - LANDMARK})
    expected = fit(study, "linear").summary()["average_effects"][0]
    actual = model.summary()["average_effects"][0]
    assert actual["low"] < 0 < actual["high"]
    assert actual["estimate"] == pytest.approx(expected["estimate"], abs=0.01)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"cluster": "site"},
        {"strata": ["site"]},
        {"sample_weight": "weight"},
        {"population": "treated"},
        {"treatment": "procedure"},
        {"outcome": "cause", "competing": 2},
        {"cost": "cost", "fatal": True},
    ],
    ids=str,
)
def test_cohort_equals_selection_by_hand(registry, arguments):
    rng, row_count = np.random.default_rng(2), len(registry)
    table = registry.assign(
        site=rng.choice(list("abcdefgh"), row_count),
        weight=rng.uniform(1, 2, row_count),
        cause=registry["died"] * rng.integers(1, 3, row_count),
        cost=rng.gamma(9, 100, row_count),
        procedure=rng.choice(["open", "keyhole"], row_count),
    )
    by_hand = select_by_hand(table).drop(columns="wait")
    for frame in (table, by_hand):
        frame["procedure"] = frame["procedure"].where(frame["operated"] == "yes", "no")
    actual = Study(table, **ARGUMENTS | arguments)
    expected = Study(by_hand, **PLAIN_ARGUMENTS | arguments)
    assert actual.blueprint.design == expected.blueprint.design
    for name in ("ids", "arm", "values", "codes", "sites", "clusters"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    np.testing.assert_array_equal(actual.sampling_design.weights, expected.sampling_design.weights)


def test_blank_and_zero_both_mean_untreated(registry):
    assert Study(registry.fillna(0), **ARGUMENTS).digest == Study(registry, **ARGUMENTS).digest


def test_setup_file_and_model_restore_study(registry, model):
    setup = parse_setup(dump_setup(model.setup))
    assert Study.from_setup(registry, setup).digest == model.study_digest
    assert model.restore_study(registry).digest == model.study_digest


def test_flow_counts_excluded_patients(registry):
    flow = participant_flow(Study(registry, **ARGUMENTS)).set_index("Arm")["Patients"]
    assert flow[LANDMARK_LABEL] == (registry["days"] <= LANDMARK).sum()
    assert flow.sum() == len(registry)


def test_curves_stay_at_one_until_landmark(model):
    (curves,) = model.evidence.curves
    is_early = curves.times <= LANDMARK
    by_patient = model.curves({"age": 50})["event_free"].to_numpy().reshape(2, -1)
    for values in (curves.crude, curves.adjusted, by_patient):
        np.testing.assert_allclose(values[:, is_early], 1)
        assert (values[:, ~is_early] < 1).all()


def test_restricted_mean_counts_from_time_zero(registry):
    study = Study(registry, **ARGUMENTS | {"measure": "time", "better": "higher"})
    prediction = fit(study, "linear").predict({"age": 50})
    expected = LANDMARK + 300 * (1 - np.exp(-(HORIZON - LANDMARK) / 300))
    assert prediction["outcome_comparator"].item() == pytest.approx(expected, abs=8)
    assert study.targets.main.family.low == LANDMARK


def test_outputs_name_landmark_population(registry, model):
    scored = build_prediction_table(model, registry[["age"]].head(1))
    for text in (describe_purpose(model)["Landmark"], scored["landmark"].item()):
        assert "event-free at 60 days" in text
        assert "treated later counts as untreated" in text
    assert "at risk at the landmark of 60 days" in model.summary()["population"]


def test_validation_applies_landmark(registry, model):
    cohort = registry[:600]
    result, excluded_count = model.validate(cohort), (cohort["days"] <= LANDMARK).sum()
    assert result["patients"] == len(cohort) - excluded_count
    assert f"leaves out {excluded_count} who were not at risk" in str(result)
    with pytest.raises(InputError, match="landmark is not supported with randomised"):
        model.validate(registry, randomised=True)


@pytest.mark.parametrize("has_dates", [False, True])
def test_immortal_time_remedy_is_accepted(registry, has_dates):
    table = registry
    if has_dates:
        listed = pd.Timestamp(date(2015, 1, 1)) + pd.to_timedelta(registry.index, "D")
        surgery = listed + pd.to_timedelta(registry["wait"], "D")
        table = registry.drop(columns="wait").assign(listed=listed, surgery=surgery)
    with pytest.raises(DesignError, match=r"treatment_time=.*landmark=") as caught:
        Study(table, **PLAIN_ARGUMENTS)
    remedy = caught.value.remedy
    study = Study(table, **PLAIN_ARGUMENTS | remedy)
    is_treated = (registry["wait"] <= remedy["landmark"]) & (registry["days"] > remedy["landmark"])
    assert study.arm.sum() == is_treated.sum() > 50


@pytest.mark.parametrize(
    ("change_wait", "arguments", "message"),
    [
        (lambda wait: wait.mask(wait > 200), {}, "'wait' is blank or negative"),
        (lambda wait: wait.fillna(5), {}, "with the comparator in 'operated'"),
        (lambda wait: wait * 24, {}, "may be in another unit"),
        (lambda wait: wait + 1, {"landmark": 0}, "No patient at risk at landmark=0"),
        (None, {"landmark": HORIZON}, "must precede the horizon"),
        (None, {"randomised": True}, "landmark is not supported with randomised"),
        (None, {"others": [Outcome("bled", "lower")]}, "'bled' may precede the landmark"),
        (
            None,
            {"others": [Outcome("bled", "lower", 1, time="bleed_days", horizon=100)]},
            "'bled' may precede their treatment",
        ),
    ],
)
def test_contradiction_is_refused(registry, change_wait, arguments, message):
    table = registry.assign(bled=registry["died"], bleed_days=registry["days"] / 2)
    if change_wait:
        table["wait"] = change_wait(table["wait"])
    with pytest.raises(InputError, match=message):
        Study(table, **ARGUMENTS | arguments)
