"""The target-trial table of an observational study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.reporting.sections.evidence import build_evidence_sections
from ite_core.reporting.sections.target_trial import TITLE
from ite_core.tables.preparing import Keep


@pytest.fixture(scope="module")
def model():
    rng, row_count = np.random.default_rng(0), 300
    table = pd.DataFrame(
        {
            "age": rng.integers(10, 80, row_count),
            "arm": rng.choice(["surgery", "none"], row_count),
            "days": rng.exponential(300, row_count),
            "died": rng.binomial(1, 0.8, row_count),
        }
    )
    study = Study(
        table,
        treatment="arm",
        comparator="none",
        outcome="died",
        better="lower",
        time="days",
        time_unit="days",
        horizon=180,
        covariates=["age"],
        steps=[Keep("age", at_least=18)],
        population="treated",
    )
    return fit(study, "constant")


def get_components(model, **setup_changes):
    blueprint = replace(model.blueprint, setup=replace(model.setup, **setup_changes))
    sections = build_evidence_sections(replace(model, blueprint=blueprint))
    return next((dict(part.table.to_numpy()) for part in sections if part.title == TITLE), None)


def test_table_states_setup_and_marks_unknowns(model):
    components = get_components(model)
    assert components["Eligibility"] == (
        "Clinical criteria: not provided. Keep rows where 'age' is at least 18."
    )
    assert "180 days" in components["Follow-up"]
    assert "treated patients" in components["Estimand"]
    assert components["Time zero"].endswith("not provided.")


def test_time_zero_follows_design(model):
    assert "from their entry (“joined”)" in get_components(model, entry="joined")["Time zero"]
    components = get_components(model, treatment_time="wait", landmark=30)
    assert "landmark of 30 days" in components["Time zero"]
    assert "treated later counts as" in components["Strategies"]


def test_trial_has_no_table(model):
    assert get_components(model, randomised=True) is None
