"""The step that merges start-stop rows."""

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit, load
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.setup_file import dump_setup, parse_setup
from ite_core.tables.preparing import Intervals, prepare

STEP = Intervals("id", "start", "stop", "status", competing=2, treatment="drug")
ROWS = pd.DataFrame(
    [
        ("a", 5, 9, 1, 1, 71),
        ("a", 0, 5, 0, 0, 70),
        ("a", 9, 12, 1, 1, 72),
        ("b", 2, 4, 1, 0, 60),
        ("b", 4, 8, 0, 1, 61),
        ("c", 0, 3, 0, 0, 80),
        ("c", 3, 7, 2, 0, 80),
        ("d", 0, 6, 0, 1, 90),
    ],
    columns=["id", "start", "stop", "status", "drug", "weight"],
)
ARGUMENTS = {
    "treatment": "drug",
    "comparator": 0,
    "outcome": "status",
    "event": 1,
    "better": "lower",
    "time": "stop",
    "horizon": 200,
    "covariates": ["weight"],
}


def simulate_intervals(is_treatment_late=False):
    rng, rows = np.random.default_rng(0), []
    for patient in range(300):
        death, weight = np.ceil(rng.exponential(300)), rng.normal(75, 10)
        end = min(death, rng.integers(150, 500))
        limits = np.unique([0, end, *rng.integers(1, 250, 3).clip(max=end)])
        for index in range(len(limits) - 1):
            drug = int(patient % 2 and (index > 0 or not is_treatment_late))
            start, stop = limits[index : index + 2]
            rows.append((patient, start, stop, int(stop == death), drug, weight + index))
    return pd.DataFrame(rows, columns=ROWS.columns)


def get_remedy(table, **arguments):
    with pytest.raises(DesignError) as caught:
        Study(table, **ARGUMENTS | arguments)
    return caught.value.remedy


def test_intervals_become_one_row_for_each_patient():
    expected = {
        "id": ["a", "b", "c", "d"],
        "start": [0, 2, 0, 0],
        "stop": [9, 4, 7, 6],
        "status": [1, 1, 2, 0],
        "drug": [1, 0, 0, 1],  # "b" was treated only after the first event
        "weight": [70, 60, 80, 90],
        "event_count": [2, 1, 0, 0],
        "exposure_duration": [12, 6, 7, 6],
        "treatment_time": [5, np.nan, np.nan, 0],
    }
    actual = prepare(ROWS, [STEP]).table.reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected), check_dtype=False)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("start", 6, r"a gap between intervals.* 1 patient \('id' 'a'\)"),
        ("start", 4, "overlapping intervals"),
        ("stop", 4, "stops before it starts"),
        ("status", None, "'status' is blank in 1 row"),
        ("start", "2021-03-04", "For dates"),
    ],
)
def test_invalid_interval_is_refused(column, value, message):
    table = ROWS.astype(object)
    table.loc[0, column] = value
    with pytest.raises(InputError, match=message):
        prepare(table, [STEP])


def test_remedy_is_replayed_on_new_patients():
    table = simulate_intervals()
    study = Study(table, **ARGUMENTS | get_remedy(table), id="id")
    assert parse_setup(dump_setup(study.setup)).steps == (
        Intervals("id", "start", "stop", "status"),
    )
    model = load(fit(study, "linear").to_bytes())
    expected = model.predict(table.loc[table["start"] == 0, ["id", "weight"]])
    actual = model.predict(table[::-1].drop(columns=["status", "stop"]))
    pd.testing.assert_frame_equal(actual[::-1].reset_index(drop=True), expected)
    assert model.validate(table)["patients"] == 300


def test_late_treatment_leads_to_landmark():
    table = simulate_intervals(is_treatment_late=True)
    arguments = get_remedy(table)
    arguments |= get_remedy(table, **arguments)
    study = Study(table, **ARGUMENTS | arguments)
    assert study.setup.treatment_time == "treatment_time"
    assert study.landmark_counts.reassigned_count > 0


def test_cost_of_first_interval_is_refused():
    table = simulate_intervals().eval("cost = 10 * (stop - start)")
    steps = [Intervals("id", "start", "stop", "status")]
    with pytest.raises(InputError, match="'cost' differs between a patient's intervals"):
        Study(table, **ARGUMENTS, cost="cost", fatal=True, steps=steps)


def test_late_entry_must_be_declared():
    table = simulate_intervals()
    table.loc[(table["id"] < 3) & (table["start"] == 0), "start"] = 0.5
    steps = [Intervals("id", "start", "stop", "status")]
    assert get_remedy(table, steps=steps)["entry"] == "start"
