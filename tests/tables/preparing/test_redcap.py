"""REDCap's longitudinal export: an enrolment row, then a row for each visit."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, Study, fit, from_visits, load, read_table
from ite_core.tables.preparing import Between, Keep, Visits, prepare

EVENT_DAYS = {"baseline_arm_1": -2, "month_6_arm_1": 183, "month_12_arm_1": 365}
STEPS = [
    Between("born", "randomised", "age", "years"),
    Keep("age", at_least=50),
    Keep("history___2", among=[0]),
    Between("randomised", "seen", "day"),
    Visits("record_id", "day", "eq5d", "cost", unit="days"),
]


def build_export(patient_count=240):
    rng, rows = np.random.default_rng(0), []
    for record_id in range(patient_count):
        start = pd.Timestamp("2021-01-01") + pd.Timedelta(days=record_id)
        is_treated, has_diabetes = record_id % 2, int(rng.random() < 0.4)
        rows.append(
            {"record_id": record_id, "redcap_event_name": "enrolment_arm_1"}
            | {"born": f"{1945 + record_id % 30}-01-01", "randomised": start.date()}
            | {"group": ["Control", "Drug"][is_treated], "history___1": has_diabetes}
            | {"history___2": int(record_id % 40 == 3)}
        )
        for event, day in EVENT_DAYS.items():
            utility = 0.7 - 0.15 * has_diabetes + 0.05 * is_treated * (day > 0)
            rows.append(
                {"record_id": record_id, "redcap_event_name": event}
                | {
                    "history___1": 0,
                    "history___2": 0,
                    "seen": (start + pd.Timedelta(days=day)).date(),
                }
                | {
                    "eq5d": utility + rng.normal(0, 0.02),
                    "cost": 100 + record_id if day > 300 else None,
                }
            )
    return read_table(pd.DataFrame(rows).to_csv(index=False).encode(), name="export.csv")


@pytest.fixture(scope="module")
def export():
    return build_export()


@pytest.fixture(scope="module")
def study(export):
    return Study(
        export,
        steps=STEPS,
        treatment="group",
        comparator="Control",
        outcome="qalys",
        better="higher",
        covariates=["baseline_utility", "age", "history___1"],
        id="record_id",
        randomised=True,
    )


@pytest.fixture(scope="module")
def model(study):
    return load(fit(study, "linear").to_bytes())


def test_enrolment_values_reach_steps_and_totals(export, study, model):
    enrolment = export[export.redcap_event_name == "enrolment_arm_1"].set_index("record_id")
    is_eligible = (enrolment.born < "1972") & (enrolment.history___2 == 0)
    patients = study.table.set_index("record_id")
    assert patients.index.tolist() == enrolment.index[is_eligible].tolist()
    assert patients.history___1.tolist() == enrolment.history___1[is_eligible].tolist()
    np.testing.assert_allclose(patients.total_cost, 100 + patients.index)
    assert model.summary()["average_effects"][0]["estimate"] == pytest.approx(0.0375, abs=0.006)


@pytest.mark.parametrize("event_pattern", ["arm_1", "enrolment|baseline"])
def test_raw_export_scores_as_prepared_table(export, study, model, event_pattern):
    rows = export[export.redcap_event_name.str.contains(event_pattern)]
    actual = model.predict(rows).set_index("patient")
    assert_frame_equal(actual.loc[study.ids], model.predict(study.table).set_index("patient"))
    assert len(actual) == 240 and set(actual.drop(study.ids).status) == {"cannot say"}


def test_model_keeps_horizon_for_new_cohorts(export, model):
    assert model.setup.steps[-1].horizon == pytest.approx(365)
    with pytest.raises(InputError, match="No patient is followed to the horizon of 365 days"):
        prepare(export[export.redcap_event_name != "month_12_arm_1"], model.setup.steps)


def test_visit_level_columns_are_not_copied_to_other_rows():
    table = pd.DataFrame({"id": np.repeat([1, 2, 3], 3), "t": [0, 0.5, 1] * 3, "u": 0.5})
    table["rash___1"] = [0, 1, 0, 0, 0, 1, 0, 0, 0]
    table["invalid"] = [None, "yes", *[None] * 7]
    steps = [Keep("invalid", excluding=["yes"]), Visits("id", "t", "u")]
    assert prepare(table, steps).table.id.tolist() == [1, 2, 3]
    assert from_visits(table, "id", "t", "u").attrs["varying_columns"] == ["rash___1"]
