import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.options import Options


def draw_patients(seed, count, mean_severity=0.0, spread=1.0):
    rng = np.random.default_rng(seed)
    severity = rng.normal(mean_severity, spread, count)
    return pd.DataFrame({"severity": severity, "kind": rng.choice(["a", "b", "c"], count)})


@pytest.fixture(scope="module")
def study():
    rng, table = np.random.default_rng(0), draw_patients(1, 1500)
    table["arm"] = rng.integers(0, 2, len(table))
    table["score"] = table["arm"] * (0.2 + table["severity"]) + rng.normal(size=len(table))
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    return Study(table, **roles, covariates=["severity", "kind"], randomised=True)


@pytest.fixture(scope="module")
def model(study):
    return fit(study, "linear")


@pytest.fixture(scope="module")
def caseload():
    return draw_patients(2, 4000, 0.8, 0.6)


def test_averages_and_policies_describe_caseload(model, study, caseload):
    local = load(model.standardise(caseload, name="Ward 4").to_bytes())
    summary = local.summary()
    effect = summary["average_effects"][0]
    assert effect["low"] < 1.0 < effect["high"]
    # The spread of 4,000 predictions alone would give a width of 0.04.
    assert 0.2 < effect["high"] - effect["low"] < 0.4
    assert "Ward 4" in summary["population"]
    assert local.identity != model.identity
    pd.testing.assert_frame_equal(local.predict(caseload[:20]), model.predict(caseload[:20]))
    economics = appraise(local)
    assert economics.value(1).health.estimate == pytest.approx(effect["estimate"])
    policy = Options(local, economics, StudyAnalysis(local, study), Budget()).model_policy
    assert policy.shares[1] == pytest.approx((caseload["severity"] > -0.2).mean(), abs=0.05)
    assert policy.value.health.low < 1.0 < policy.value.health.high


def test_unsupported_patients_are_counted_then_refused(model, caseload):
    table = caseload[:100].copy()
    table.loc[:9, "severity"] = 40
    assert "the 90 of the 100 patients" in model.standardise(table).averages.population
    table.loc[:29, "severity"] = 40
    with pytest.raises(InputError, match=r"30 of the caseload's 100.*severity"):
        model.standardise(table)
    with pytest.raises(InputError, match="at least 30"):
        model.standardise(caseload[:20])


def test_stored_means_omit_one_patients_rare_level(model, caseload):
    common = caseload[:100].assign(kind="a")
    rare = common.assign(kind=["c"] + ["a"] * 99)
    first, second = (model.standardise(table).caseload.expanded_means for table in (common, rare))
    assert first == pytest.approx(second)


def test_command_saves_standardised_model(model, caseload, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("model.ite", "ward.csv", "local.ite")]
    model.save(paths[0])
    caseload[:200].to_csv(paths[1], index=False)
    assert main(["standardise", *paths[:2], "--name", "Ward 4", "--out", paths[2]]) == 0
    assert "Ward 4" in capsys.readouterr().out
    assert "Ward 4" in load(paths[2]).summary()["population"]
