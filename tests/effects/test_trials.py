import json

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit, load, to_frame
from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.reporting.sections.trials import build_trial_sections, build_trial_validation_section

EFFECTS = np.array([-0.2, 0.1, 0.2, 0.7, 0.8, 1.0, 1.4, 1.6])
ROLES = {
    "treatment": "arm",
    "comparator": 0,
    "outcome": "score",
    "better": "higher",
    "covariates": ["age", "latitude"],
    "randomised": True,
}


def make_table(effects=EFFECTS, age_slope=0.0, row_count=2400):
    """Return trials whose allocation is confounded with their baseline."""
    rng = np.random.default_rng(1)
    trial = np.arange(row_count) % len(effects)
    age, arm = rng.normal(size=row_count), rng.binomial(1, 0.35 + 0.3 * (trial % 2))
    score = rng.normal(age + 2 * (trial % 2) + arm * (effects[trial] + age_slope * age))
    columns = {"age": age, "latitude": 10.0 + 5 * trial, "arm": arm, "score": score}
    return pd.DataFrame(columns | {"study": [f"T{index}" for index in trial]})


@pytest.fixture(scope="module")
def study():
    table = make_table()
    noise = np.random.default_rng(2).normal(size=len(table))
    table["cost"] = 5000 + 300 * noise + 500 * table.arm * EFFECTS[table.index % 8]
    return Study(table, trial="study", cost="cost", **ROLES)


@pytest.fixture(scope="module")
def model(study):
    return load(fit(study, "linear").to_bytes())


def test_average_is_a_mean_over_trials_with_their_variance(model):
    summary = json.loads(json.dumps(model.summary()))
    average, pooled = summary["average_effects"][0], summary["trials"]["effects"][0]
    assert "8 trials" in summary["population"]
    assert [row["estimate"] for row in pooled["by_trial"]] == pytest.approx(EFFECTS, abs=0.35)
    assert average["estimate"] == pytest.approx(EFFECTS.mean(), abs=0.1)
    expected_margin = 2.365 * EFFECTS.std(ddof=1) / 8**0.5
    assert average["high"] - average["estimate"] == pytest.approx(expected_margin, rel=0.2)
    assert (pooled["low"], pooled["high"]) == pytest.approx((average["low"], average["high"]))
    assert pooled["tau_squared"] == pytest.approx(EFFECTS.var(ddof=1), rel=0.3)


def test_cost_and_outcome_share_their_variation_between_trials(model):
    contrasts = np.kron([-1, 1], np.eye(2))
    covariance = contrasts @ model.evidence.averages.covariance @ contrasts.T
    assert covariance[0, 1] / np.sqrt(np.diag(covariance).prod()) > 0.8


def test_policy_scores_have_the_averages_weights(model, study):
    scores = StudyAnalysis(model, study).scores
    means = scores.sampling_design.compute_mean(scores.aipw)
    assert means == pytest.approx(model.evidence.averages.means, rel=1e-3, abs=1e-2)
    assert scores.sampling_design.cluster_count == 8


def test_trial_level_modifier_is_reported_between_trials_only(model):
    summary = model.summary()
    (test,) = summary["trials"]["effects"][0]["meta_regression"]
    assert (test["covariate"], test["is_established"]) == ("latitude", True)
    assert not summary["personalised"]["outcome"]
    section = build_trial_sections(model)[0]
    assert "differs only between trials" in section.findings[-1]
    assert len(section.charts[0].figure.data[0].x) == 10


def test_modifier_within_trials_is_found():
    model = fit(Study(make_table(age_slope=0.4), trial="study", **ROLES), "linear")
    effects = model.predict(pd.DataFrame({"age": [-1, 1], "latitude": 27.0})).outcome_effect
    assert model.summary()["personalised"]["outcome"]
    assert effects[1] - effects[0] == pytest.approx(0.8, abs=0.2)


@pytest.mark.parametrize("raw", [False, True])
def test_new_patients_interval_includes_the_variation_between_trials(model, raw):
    (row,) = model.predict({"age": 0, "latitude": 27}, raw=raw).itertuples()
    assert row.outcome_effect_low < EFFECTS.min() < EFFECTS.max() < row.outcome_effect_high


def test_subgroup_of_one_trial_has_that_trials_interval(model, study):
    result = model.subgroups(study, "study")[0]
    effect, expected = result["groups"][0]["effect"], model.evidence.trials.effects[0].by_trial[0]
    assert effect["high"] - effect["low"] == pytest.approx(expected.high - expected.low, rel=0.25)
    assert result["p_difference"] is None


def test_new_cohort_needs_no_trial_column(model):
    table = make_table(np.array([0.7]), row_count=400).drop(columns="study")
    assert model.validate(table)["patients"] == 400


def test_censoring_that_differs_by_trial_does_not_bias_its_effect():
    rng, trial = np.random.default_rng(3), np.arange(4000) % 4
    arm, rates = rng.binomial(1, 0.5, 4000), np.array([0.2, 0.4, 1.0, 1.6])
    event_time = rng.exponential(1 / (rates[trial] * 0.5**arm))
    censoring_time = rng.exponential(np.array([20, 1.2, 20, 1.2])[trial])
    table = pd.DataFrame({"study": trial, "arm": arm, "age": rng.normal(size=4000)})
    table["score"], table["years"] = (
        event_time < censoring_time,
        np.minimum(event_time, censoring_time),
    )
    roles = ROLES | {"better": "lower", "covariates": ["age"], "event": True}
    model = fit(Study(table, trial="study", time="years", horizon=1, **roles), "constant")
    effect = model.evidence.trials.effects[0]
    errors = effect.estimates - (np.exp(-rates) - np.exp(-rates / 2))
    assert np.abs(errors / effect.variances**0.5).max() < 3


def test_leaving_out_a_discordant_trial_shows_its_disagreement(tmp_path, capsys):
    table = make_table(np.array([0.5, 0.5, 0.5, 0.5, -1.5]), row_count=1000)
    study = Study(table, trial="study", **ROLES | {"covariates": ["age", "study"]})
    model_path, table_path = tmp_path / "model.ite", tmp_path / "table.parquet"
    fit(study, "constant").save(model_path)
    table.to_parquet(table_path)
    assert main(["validate", str(model_path), str(table_path), "--leave-trial-out", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert to_frame(rows).agrees.tolist() == [True] * 4 + [False]
    assert rows[4]["predicted"]["estimate"] == pytest.approx(0.5, abs=0.2)
    assert "4 of 5" in build_trial_validation_section(load(model_path), rows).findings[0]


def test_three_arms_with_fixed_prices_give_the_price_differences():
    table = make_table(EFFECTS[:4], row_count=600)
    table["arm"] *= np.random.default_rng(0).choice([1, 2], len(table))
    study = Study(table.assign(cost=50.0 + 100 * table.arm), trial="study", cost="cost", **ROLES)
    predictions = fit(study, "constant").predict({"age": 0, "latitude": 20})
    for column in ("cost_effect_low", "cost_effect_high"):
        assert predictions[column].tolist() == pytest.approx([100, 200], abs=0.1)


def test_undeclared_trials_are_refused_only_if_their_effects_differ():
    with pytest.raises(InputError) as refusal:
        Study(make_table(), **ROLES)
    assert refusal.value.remedy == {"trial": "study"}
    table = make_table(np.full(8, 0.5))
    assert len(Study(table[table.index % 2 == 0], **ROLES)) == 1200


@pytest.mark.parametrize(
    ("query", "message"),
    [("study < 'T2'", "at least 3 trials"), ("study != 'T4' or arm == 1", "Trial 'T4'")],
)
def test_trials_that_cannot_be_pooled_are_refused_by_name(query, message):
    with pytest.raises(InputError, match=message):
        Study(make_table().query(query), trial="study", **ROLES)
