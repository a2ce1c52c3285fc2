"""Steps in a set-up, a workspace, a model and the commands."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, Study, fit, load
from ite_core.cli.main import main
from ite_core.study.baseline import participant_flow
from ite_core.study.setup_file import dump_setup, parse_setup
from ite_core.tables.preparing import Between, Cut, Join, Keep, Merge, Unknown, Visits
from ite_core.validation.cohort_reading import read_cohort
from ite_core.workspace.store import Workspace

ROLES = {"treatment": "arm", "comparator": "None", "better": "lower", "randomised": True}
STEPS = [
    Keep("id", excluding=["P-withdrew"]),
    Keep("dose", excluding="pilot"),
    Keep("site", among=["North", "South"], eligibility=False),
    Between("born", "seen", "age", "years"),
    Keep("age", at_least=18),
    Merge("dose", {"Drug": ["L", "M"], "None": ["N"]}, "arm"),
    Merge("job", {"Manual": ["miner", "lighthouse keeper"]}, others="Other"),
    Unknown("state", [9]),
    Keep("state"),
    Cut("state", [3], "result", ["Poor", "Good"]),
    Join("labs.csv", "id", ["egfr"]),
]
PATIENT = {"born": "1960-05-01", "seen": "2020-05-01", "job": "miner", "egfr": 70}


def make_export(seed=0, row_count=900):
    rng = np.random.default_rng(seed)
    born = pd.Timestamp(2020, 1, 1) - pd.to_timedelta(rng.integers(15, 90, row_count) * 366, "D")
    table = pd.DataFrame(
        {
            "id": ["P-withdrew", *(f"P{number}" for number in range(1, row_count))],
            "site": rng.choice(["North", "South", "East"], row_count),
            "born": born.strftime("%d/%m/%Y"),
            "seen": "2020-01-01",
            "job": rng.choice(["miner", "clerk", "nurse"], row_count),
            "dose": rng.choice(["N", "L", "M", "pilot"], row_count),
            "state": rng.choice([1, 2, 3, 4, 9], row_count),
        }
    )
    table.loc[1, ["site", "born", "job", "dose"]] = [
        "North",
        "1950-01-01",
        "lighthouse keeper",
        "L",
    ]
    labs = pd.DataFrame({"id": table.id, "egfr": rng.normal(70, 15, row_count).round()})
    return table, {"labs.csv": labs.iloc[::-1]}


@pytest.fixture(scope="module")
def study():
    table, files = make_export()
    covariates = ["age", "job", "egfr"]
    roles = ROLES | {"outcome": "result", "event": "Poor", "id": "id", "covariates": covariates}
    return Study(table, steps=STEPS, files=files, **roles)


@pytest.fixture(scope="module")
def model(study):
    return load(fit(study, "constant").to_bytes())


def test_participant_flow_accounts_for_every_row(study):
    flow = participant_flow(study)
    assert flow.Patients.sum() == 900
    (minor_count,) = flow.Patients[flow.Arm.str.contains("'age' is at least 18")]
    table, _ = make_export()
    eligible_rows = table[1:].query("dose != 'pilot' and site != 'East'")
    assert (
        minor_count
        == (
            eligible_rows.born.str[-4:].str.isdigit() & (eligible_rows.born.str[-4:] > "2001")
        ).sum()
    )


def test_steps_round_trip_through_setup_file_and_workspace(study, tmp_path):
    setup = parse_setup(dump_setup(study.setup))
    assert setup == study.setup
    table, files = make_export()
    assert Study.from_setup(table, setup, files).digest == study.digest
    later_table, files = make_export(seed=1)
    assert Study.from_setup(later_table, setup, files).digest != study.digest
    workspace = Workspace(tmp_path)
    restored = workspace.open_study(workspace.save_study(study).id)
    assert restored.apply_current_rules().digest == restored.digest == study.digest
    assert_frame_equal(participant_flow(restored), participant_flow(study))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "run", "code": "1"}, "step 2 must say which it is"),
        ({"step": "keep"}, "step 2 lacks 'column'"),
        ({"step": "keep", "column": "age", "over": 3}, "step 2 has 'over'"),
        ({"step": "between", "start": "a", "end": "b", "name": "c", "unit": "eons"}, "'eons'"),
    ],
)
def test_parse_setup_identifies_invalid_step(study, step, message):
    content = json.loads(dump_setup(study.setup))
    content["steps"][1] = step
    with pytest.raises(InputError, match=message):
        parse_setup(json.dumps(content))


def test_predict_accepts_raw_or_prepared_patients(model):
    prepared = model.predict({"age": 21_915 / 365.25, "job": "Manual", "egfr": 70})
    assert prepared.status[0] != "cannot say"
    assert_frame_equal(model.predict(PATIENT), prepared)
    other_site_patient = PATIENT | {"site": "East", "dose": "pilot", "state": None}
    assert_frame_equal(model.predict(other_site_patient), prepared)


def test_predict_gives_reason_for_excluded_or_unparsable_patient(model):
    changes = [{"born": "2002-06-01"}, {}, {"born": "spring"}, {"born": None}]
    actual = model.predict(pd.DataFrame([PATIENT | change for change in changes]))
    assert (actual.status == "cannot say").tolist() == [True, False, True, False]
    assert "'age' is at least 18" in actual.notes[0]
    assert actual.notes[2] == "born is not a date."


def test_read_cohort_replays_study_steps(model):
    table, files = make_export(seed=1)
    table = table.merge(files["labs.csv"])
    cohort = read_cohort(model.blueprint, table)
    assert set(cohort.table.site) == {"North", "South", "East"}
    assert cohort.table.age.min() >= 18
    assert read_cohort(model.blueprint, cohort.table).digest == cohort.digest
    actual = model.validate(table)
    assert actual["patients"] + actual["excluded"] == len(table)


def test_model_file_stores_rules_without_identifiers(model, study):
    with zipfile.ZipFile(io.BytesIO(model.to_bytes())) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"miner" in content and b"lighthouse keeper" in content
    assert b"withdrew" not in content
    assert "withdrew" not in participant_flow(study).to_string()
    for job, merged in (("lighthouse keeper", "Manual"), ("diver", "Other")):
        assert_frame_equal(*(model.predict(PATIENT | {"job": label}) for label in (job, merged)))
    with pytest.raises(InputError, match="withheld"):
        model.restore_study(study.source)


def test_commands_replay_steps(study, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, files = make_export()
    table.to_csv("export.csv", index=False)
    files["labs.csv"].to_csv("results.csv", index=False)
    (tmp_path / "setup.json").write_text(dump_setup(study.setup))
    data_arguments = ["export.csv", "--setup", "setup.json", "--join", "results.csv"]
    assert main(["prepare", *data_arguments, "--out", "prepared.csv"]) == 0
    assert len(pd.read_csv("prepared.csv")) == len(study)
    assert main(["fit", *data_arguments[:3], "--out", "m.ite"]) == 2
    assert "Step 11 (Join" in capsys.readouterr().err
    assert main(["fit", *data_arguments, "--estimator", "constant", "--out", "m.ite"]) == 0
    assert load("m.ite").study_digest == study.digest
    assert main(["report", "m.ite", "--data", *data_arguments, "--out", "report.html"]) == 0
    assert "withdrew" not in (tmp_path / "report.html").read_text()
    rows = ["id,born,seen,job", *["P5,1960-05-01,2020-05-01,miner"] * 2, "", "P6,1960-05-01,clerk"]
    (tmp_path / "new.csv").write_text("\n".join(rows))
    assert main(["predict", "m.ite", "new.csv", *data_arguments[3:], "--out", "scores.csv"]) == 0
    scores = pd.read_csv("scores.csv")
    assert (scores.status == "cannot say").tolist() == [False, False, True]
    assert scores.notes[2].startswith("Row 5 has 3 values")


def test_visits_step_counts_patients_and_predicts_from_baseline():
    rng, patient_ids = np.random.default_rng(0), np.repeat(range(200), 3)
    table = pd.DataFrame(
        {"id": patient_ids, "visit": [1, 2, 3] * 200, "age": 10 + patient_ids % 50}
    )
    table = table.assign(arm=np.where(patient_ids % 2, "Drug", "None"), u=rng.random(600))
    steps = [
        Keep("age", at_least=18),
        Merge("visit", {"0": 1, "0.5": 2, "1": 3}, "years"),
        Visits("id", "years", "u"),
    ]
    covariates = ["age", "baseline_utility"]
    study = Study(table, steps=steps, outcome="qalys", id="id", covariates=covariates, **ROLES)
    assert participant_flow(study).Patients.tolist() == [84, 84, 32]
    model = fit(study, "linear")
    actual = model.predict(table).set_index("patient")
    assert len(actual) == 200
    assert_frame_equal(actual.loc[study.ids], model.predict(study.table).set_index("patient"))
    raw_prediction = model.predict({"age": 40, "u": 0.5})
    assert_frame_equal(raw_prediction, model.predict({"age": 40, "baseline_utility": 0.5}))


def test_arrow_string_views_are_read_as_text(table, study_factory):
    viewed = table.astype(dict.fromkeys(["sex", "arm", "id"], pd.ArrowDtype(pa.string_view())))
    study = study_factory(viewed)
    assert study.digest == study_factory(table).digest
    model = fit(study, "constant")
    assert_frame_equal(model.predict(viewed), model.predict(table))
