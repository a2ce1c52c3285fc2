from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ite_core import InputError, Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.cli.summary import format_summary
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.patients import build_policy_data
from ite_core.decision.reliability import assess_reliability
from ite_core.effects.average_effects import estimate_average_effects
from ite_core.effects.weight_concentration import estimate_concentration_covariance
from ite_core.inference.target_population import tilt_to_overlap, tilt_to_treated
from ite_core.reporting.sections.funding import build_funding_section
from ite_core.reporting.sections.reliability import build_reliability_section


def simulate_table(row_count=1200):
    """Two in five patients have almost no chance of treatment, whose effect rises with severity."""
    rng = np.random.default_rng(0)
    severity = rng.normal(size=row_count) - 4 * (rng.random(row_count) < 0.4)
    arm = rng.binomial(1, expit(1.2 * severity - 1))
    score = -severity + arm * (1 + severity) + rng.normal(0, 0.5, row_count)
    cost = rng.gamma(20, 5 + 5 * arm)
    return pd.DataFrame({"severity": severity, "arm": arm, "score": score, "cost": cost})


def build_study(table, population):
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    return Study(table, covariates=["severity"], cost="cost", population=population, **roles)


@pytest.fixture(scope="module")
def analyses():
    studies = {name: build_study(simulate_table(), name) for name in ("all", "treated", "overlap")}
    return {name: StudyAnalysis(fit(study, "linear"), study) for name, study in studies.items()}


def estimate_effect(scores):
    return estimate_average_effects(scores, len(scores)).estimate_effect(1, scores.targets.main)


def test_treated_effect_matches_hahn_estimator(analyses):
    scores = analyses["all"].scores
    residuals, arm = scores.values[:, 0] - scores.predictions[:, 0, 0], scores.arm
    odds = (1 - arm) * scores.propensity[:, 1] / scores.propensity[:, 0]
    terms = (arm / arm.sum() - odds / odds.sum()) * residuals
    standard_error = np.linalg.norm(terms - arm / arm.sum() * terms.sum())
    effect = estimate_effect(tilt_to_treated(scores))
    assert effect.estimate == pytest.approx(terms.sum())
    assert 1.96 < (effect.high - effect.estimate) / standard_error < 2.3


def test_overlap_effect_is_insensitive_to_propensity_error(analyses):
    scores = analyses["all"].scores
    treated = expit(np.log(scores.propensity[:, 1] / scores.propensity[:, 0]) + 0.1)
    shifted = replace(scores, propensity=np.column_stack([1 - treated, treated]))
    effects, plug_in_effects = zip(
        *(
            (
                estimate_effect(tilted).estimate,
                np.average(np.diff(scores.predictions[..., 0])[:, 0], weights=tilted.tilt),
            )
            for tilted in map(tilt_to_overlap, (scores, shifted))
        ),
        strict=True,
    )
    assert np.ptp(effects) < np.ptp(plug_in_effects) / 3


@pytest.mark.parametrize("population", ["treated", "overlap"])
def test_averages_and_policies_describe_population(analyses, population):
    analysis, table = analyses[population], simulate_table()
    model, propensity = analysis.model, expit(1.2 * table["severity"] - 1)
    weights = table["arm"] if population == "treated" else propensity * (1 - propensity)
    effect = model.evidence.averages.estimate_effect(1, model.targets.main)
    assert effect.includes(np.average(1 + table["severity"], weights=weights))
    assert population in model.summary()["population"]
    patients = build_policy_data(analysis, appraise(model, wtp=100))
    mean = patients.sampling_design.compute_mean
    assert mean(patients.scores[:, 1, 0]) == pytest.approx(effect.estimate)
    assert mean(patients.received[:, 1]) == pytest.approx(
        np.average(table["arm"], weights=weights), abs=0.03
    )


def test_population_leaves_patient_predictions_unchanged(analyses):
    expected, *results = (
        analysis.model.predict(simulate_table(50)) for analysis in analyses.values()
    )
    for result in results:
        pd.testing.assert_frame_equal(result, expected)


def test_treated_population_survives_saving_and_counts_subgroups(analyses, tmp_path):
    table = simulate_table()
    analyses["treated"].model.save(tmp_path / "model.ite")
    model, treated_count = load(tmp_path / "model.ite"), table["arm"].sum()
    assert model.summary()["population"] == f"the study's {treated_count} treated patients"
    groups = model.subgroups(table, {"severity": [0.5]})[0]["groups"]
    assert sum(group["patients"] for group in groups) == treated_count


@pytest.mark.parametrize(("population", "is_shifted"), [("all", True), ("treated", False)])
def test_conclusions_lead_with_population_shift(analyses, population, is_shifted):
    model = analyses[population].model
    for first_line in (
        build_reliability_section(model, assess_reliability(model)).findings[0],
        build_funding_section(model, appraise(model, wtp=100), None).findings[0],
        format_summary(model).splitlines()[0],
    ):
        assert first_line.startswith("These results do not describe") == is_shifted
        assert ("severity" in first_line) == is_shifted


def test_interval_stays_wide_when_heaviest_patients_have_no_residual(analyses):
    scores = analyses["all"].scores
    propensity, values = np.full((len(scores), 2), 0.5), scores.values.copy()
    scores = replace(scores, propensity=propensity.copy())
    assert np.allclose(estimate_concentration_covariance(scores), 0)
    rows = np.flatnonzero(scores.arm == 1)[:4]
    propensity[rows], values[rows] = (0.995, 0.005), scores.predictions[rows, 1]
    concentrated = replace(scores, propensity=propensity, values=values)
    weights = concentrated.arm_weights[:, 1] / concentrated.arm_weights[:, 1].sum()
    effect = estimate_effect(concentrated)
    assert effect.high - effect.estimate > 1.96 * 0.5 * np.linalg.norm(weights)


def test_treated_population_is_refused_with_three_arms():
    table = simulate_table()
    table.loc[::5, "arm"] = 2
    with pytest.raises(InputError, match="population='treated' is not supported with more than"):
        build_study(table, "treated")
