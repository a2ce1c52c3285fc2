import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.datasets.shipped import load_model
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.sensitivity import sensitivity
from ite_core.reporting.sections.cost_effectiveness import (
    build_increments_section,
    build_uncertainty_section,
)
from ite_core.reporting.sections.funding import build_funding_section
from ite_core.reporting.sections.sensitivity import build_sensitivity_section
from ite_core.tables.preparing.visits import Visits

HAZARDS = np.array([0.08, 0.05])


def fit_survival_trial(horizon=3.5, hazards=HAZARDS, fatal=True):
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=2000)
    years = rng.exponential(1 / hazards[arm])
    table = pd.DataFrame(
        {
            "arm": np.array(["Usual", "Drug"])[arm],
            "age": rng.uniform(40, 80, 2000).round(),
            "years": years.clip(max=5),
            "status": 1 * (years < 5),
        }
    )
    roles = {"treatment": "arm", "comparator": "Usual", "covariates": ["age"], "randomised": True}
    outcome = {"outcome": "status", "event": 1, "better": "higher", "fatal": fatal}
    timing = {"time": "years", "time_unit": "years", "horizon": horizon, "measure": "life_years"}
    study = Study(table, **roles, **outcome, **timing)
    model = fit(study, "constant")
    return study, model, appraise(model, 30_000, {"Drug": 12_000})


@pytest.fixture(scope="module")
def trial():
    return fit_survival_trial()


def test_truncated_survival_gives_no_funding_verdict(trial):
    _, model, economics = trial
    findings = build_funding_section(model, economics, None).findings
    assert findings[0].startswith("No verdict on lifetime value") and "3.5 years" in findings[0]
    text = " ".join(findings)
    assert not re.search("keep to|fund |100%", text)
    percentages = re.search(r"still alive is (\d+)% with Usual and (\d+)% with Drug", text).groups()
    assert [*map(int, percentages)] == pytest.approx(100 * np.exp(-3.5 * HAZARDS), abs=3)


def test_acceptability_and_evpi_state_horizon_and_uncertainty(trial):
    _, model, economics = trial
    for section in (
        build_increments_section(model, economics),
        build_uncertainty_section(model, economics),
    ):
        assert "3.5 years" in section.findings[0]
        assert not re.search("100%|worth 0", section.findings[0])


def test_sensitivity_reports_post_horizon_tipping_point(trial):
    study, model, economics = trial
    section = build_sensitivity_section(model, economics, sensitivity(model, study, economics))
    assert "3.5 years" in section.findings[0] and "still alive" in section.findings[-1]
    row = section.table.set_index("Assumption").loc["The time horizon"]
    assert row["Changes the choice?"] == "It could"
    expected = 12_000 / 30_000 - economics.value(1).health.estimate
    assert re.match(rf"A later gain of {expected:.2f} .* with Drug", row["Tipping point"])


@pytest.mark.parametrize("fatal", [True, False])
def test_funding_verdict_requires_fatal_event_and_low_survival(fatal):
    _, model, economics = fit_survival_trial(3.5, np.array([1.1, 1.0]), fatal)
    text = " ".join(build_funding_section(model, economics, None).findings)
    assert ("keep to Usual" in text) == ("still alive" in text) == fatal
    assert ("still free of “status”" in text) != fatal


def test_binary_outcome_reports_horizon_and_event_free_proportion():
    model = load_model("lindner")
    findings = build_funding_section(model, appraise(model), None).findings
    event_free_probability = 1 - model.evidence.averages.means[0, 0]
    assert "6 months" in findings[0]
    assert f"free of “Death within six months” is {event_free_probability:.0%} with" in " ".join(
        findings
    )


def test_qaly_outcome_reports_horizon_without_survival(cohort):
    findings = build_funding_section(cohort[1], appraise(cohort[1]), None).findings
    assert "5 years" in findings[0]
    assert "does not record how many" in findings[-2] and "lifetime value" in findings[-2]


def test_visit_totals_use_step_horizon(cohort):
    model = cohort[1]
    step = Visits("id", "month", "utility", unit="months", horizon=18)
    blueprint = replace(model.blueprint, setup=replace(model.setup, steps=(step,)))
    model = replace(model, blueprint=blueprint)
    assert "18 months" in build_funding_section(model, appraise(model), None).findings[0]
