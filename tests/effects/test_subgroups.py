"""Ratios and subgroups in a trial whose odds ratio is a half for women and one for men."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from statsmodels.stats.contingency_tables import Table2x2

from ite_core import InputError, Study, fit
from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.effects.ratios import estimate_rate_ratios


@pytest.fixture(scope="module")
def trial():
    rng, patient_count = np.random.default_rng(0), 6000
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, patient_count).round(),
            "sex": rng.choice(["F", "M"], patient_count),
            "noise": rng.normal(size=patient_count),
            "arm": rng.integers(2, size=patient_count),
        }
    )
    linear = -1 + (table.age - 60) / 8 - 0.7 * table.arm * (table.sex == "F")
    return table.assign(died=1 * (rng.random(patient_count) < expit(linear)))


def fit_trial(table, *covariates):
    roles = {"outcome": "died", "better": "lower", "covariates": covariates, "allocation": 0.5}
    # In one of these trials, age differs between the arms by chance, at p = 0.0003.
    study = Study(table, treatment="arm", comparator=0, vouched=["age"], **roles)
    return study, fit(study, "constant")


def get_ratio(model, kind):
    result = next(entry for entry in model.summary()["ratios"] if entry["kind"] == kind)
    return result["estimate"], result["low"], result["high"]


def test_unadjusted_ratios_match_contingency_table(trial):
    model, table = (
        fit_trial(trial, "noise")[1],
        Table2x2(pd.crosstab(trial.arm, trial.died).to_numpy()[::-1, ::-1]),
    )
    assert get_ratio(model, "risk_ratio") == pytest.approx(
        (table.riskratio, *table.riskratio_confint()), abs=0.003
    )
    assert get_ratio(model, "odds_ratio") == pytest.approx(
        (table.oddsratio, *table.oddsratio_confint()), abs=0.003
    )


def test_adjusted_odds_ratio_matches_logistic_regression(trial):
    result = smf.logit("died ~ arm + age + sex", trial).fit(disp=False)
    expected = np.exp([result.params["arm"], *result.conf_int().loc["arm"]])
    assert get_ratio(fit_trial(trial, "age", "sex")[1], "adjusted_odds_ratio") == pytest.approx(
        expected, abs=0.005
    )


def test_rate_ratio_matches_poisson_regression(trial):
    study, model = fit_trial(trial, "noise")
    times = np.random.default_rng(1).uniform(1, 3, len(trial))
    (result,) = estimate_rate_ratios(
        StudyAnalysis(model, study).scores, trial.died.to_numpy(float), times
    )
    poisson = sm.GLM(
        trial.died, sm.add_constant(trial.arm), sm.families.Poisson(), exposure=times
    ).fit(cov_type="HC0")
    expected = np.exp([poisson.params["arm"], *poisson.conf_int().loc["arm"]])
    assert (result.estimate, result.low, result.high) == pytest.approx(expected, abs=1e-3)


def test_subgroups_and_their_interaction_match_a_saturated_regression(trial):
    study, model = fit_trial(trial, "noise")
    by_sex, by_age = model.subgroups(study, {"sex": None, "age": [65]})
    result = smf.ols("died ~ arm * sex", trial).fit(cov_type="HC1")
    assert by_sex["groups"][0]["effect"]["estimate"] == pytest.approx(
        result.params["arm"], abs=1e-3
    )
    assert np.log(by_sex["p_difference"]) == pytest.approx(
        np.log(result.pvalues["arm:sex[T.M]"]), rel=0.03
    )
    result = smf.poisson("died ~ arm * sex", trial).fit(cov_type="HC1", disp=False)
    assert np.log(by_sex["p_ratio"]) == pytest.approx(
        np.log(result.pvalues["arm:sex[T.M]"]), rel=0.03
    )
    sizes = {group["name"]: group["patients"] for group in by_age["groups"]}
    assert sizes == {"Below 65": (trial.age < 65).sum(), "65 or more": (trial.age >= 65).sum()}


def test_subgroups_reject_outcome_and_suppress_small_group(trial):
    study, model = fit_trial(trial.assign(ward=["Rare"] * 9 + ["A", "B", "C"] * 1997), "noise")
    assert [group["name"] for group in model.subgroups(study, "ward")[0]["groups"]] == [
        "A",
        "B",
        "C",
    ]
    with pytest.raises(InputError, match="known before treatment"):
        model.subgroups(study, ["died"])


def test_subgroups_command_prints_ratios_groups_and_sites(trial, tmp_path, capsys):
    fit_trial(trial, "age")[1].save(tmp_path / "m.ite")
    trial.to_csv(tmp_path / "trial.csv", index=False)
    files = [str(tmp_path / name) for name in ("m.ite", "trial.csv")]
    assert main(["subgroups", *files, "--by", "age=55,65", "--site", "sex"]) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in ("to help one", "age: 55 to below 65", "BY SEX"))
