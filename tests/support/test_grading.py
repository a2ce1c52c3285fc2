import numpy as np
import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import fit

TYPICAL_PATIENT = {"age": 60, "pressure": 140, "sex": "F", "stage": "II"}


@pytest.fixture(scope="module")
def model():
    records = make_cohort(2000, spread=1.0, confounding=0.3)
    table = records.table
    table.loc[table.age > 72, "arm"] = "Usual care"
    table.loc[table.index[table.arm == "Usual care"][:15], "stage"] = "IV"
    table["weight"] = table.pressure / 2 + np.random.default_rng(5).normal(size=2000)
    return fit(records.study(covariates=[*TYPICAL_PATIENT, "weight"]), "linear")


def predict_patient(model, raw=False, **changes):
    return model.predict(TYPICAL_PATIENT | {"weight": 70} | changes, raw=raw).iloc[0]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"age": 600}, "age is far out of the study's range"),
        ({"age": 1e300}, "age is far out of the study's range"),
        ({"age": "sixty"}, "age is not a number"),
        ({"stage": "V"}, "stage is a category that the study does not have"),
        ({"stage": "IV"}, "No one with stage IV received Drug"),
        ({"age": 73}, "Almost no comparable patients received Drug"),
        ({"pressure": 105, "weight": 80}, "combination of values"),
        ({"age": None, "sex": None, "pressure": None}, "Too many values are unknown"),
    ],
)
def test_unsupported_patient_has_reason_and_no_estimates(model, changes, reason):
    row = predict_patient(model, **changes)
    assert row.status == "cannot say"
    assert reason in row.notes
    assert row.filter(like="outcome").isna().all()
    assert np.isfinite(predict_patient(model, raw=True, **changes).outcome_effect)


def test_invalid_row_does_not_affect_other_rows(model):
    patients = pd.DataFrame([TYPICAL_PATIENT, TYPICAL_PATIENT | {"age": "?!"}]).assign(weight=70)
    assert model.predict(patients).status.tolist() == ["likely benefit", "cannot say"]


def test_missing_effect_modifier_adds_note_and_widens_interval(model):
    known, unknown = predict_patient(model), predict_patient(model, pressure=None, weight=None)
    assert "pressure is missing" in unknown.notes
    width = [row.outcome_effect_high - row.outcome_effect_low for row in (known, unknown)]
    assert width[1] > 2 * width[0]


def test_average_effect_reports_covered_population(model):
    averages = model.evidence.averages
    assert 1650 < averages.covered < 1850
    assert f"{averages.covered:,} of the study's 2,000" in model.summary()["population"]
    assert model.evidence.support.strata.counts.sum() == pytest.approx(2000, rel=0.02)
