"""How a model stores and applies its steps and missing-value codes."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from ite_core import InputError, Study, fit, load
from ite_core.migrations.studies import restore_study
from ite_core.migrations.version_1.steps import RulesVersion1
from ite_core.reporting.text.model_text import list_model_text
from ite_core.tables.preparing import Combine, Cut, Keep, Merge, Unknown, Visits, prepare
from ite_core.tables.preparing.label_redaction import WITHHELD
from ite_core.validation.cohort_reading import read_cohort

ARMS = {"treatment": "arm", "comparator": "Control", "randomised": True}
ROLES = ARMS | {"outcome": "event", "better": "lower", "covariates": ["age", "band", "lab"]}
RARE_CAUSES = ["C1", "C2", "C3", "C4", "C5", "C6", "C7", "C8"]
STEPS = [
    Keep("v1", excluding=["R-0007", "R-0008"]),
    Keep("ward", excluding=["prison wing"], eligibility=False),
    Keep("history", excluding=["haemophilia"]),
    Cut("bmi", [25, 30], "band"),
    Combine(["cause"], "event", events=["stroke", *RARE_CAUSES]),
    Merge("job", {"Manual": ["lighthouse keeper", "miner"]}),
    Unknown("lab", ["tube dropped", 555]),
]
MISSING = {"bmi": [999], "lab": ["haemolysed"], "job": ["refused to say"]}
PATIENT = {"age": 60, "bmi": 27, "lab": 5, "history": "none"}


def make_table(seed=0, row_count=500):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "v1": [f"R-{index:04}" for index in range(row_count)],
            "arm": rng.choice(["Control", "Drug"], row_count),
            "age": rng.integers(30, 85, row_count),
            "bmi": rng.normal(27, 4, row_count).round(),
            "lab": rng.normal(5, 1, row_count).round(2).astype(str),
            "ward": "general",
            "job": rng.choice(["miner", "clerk"], row_count),
            "history": rng.choice(["none", "diabetes"], row_count),
            "cause": rng.choice(["none", "stroke"], row_count, p=[0.85, 0.15]),
        }
    )
    table.loc[:5, "history"] = "haemophilia"
    table.loc[10:39, "bmi"] = 999
    table.loc[40:79, "cause"] = RARE_CAUSES * 5
    table.loc[80:81, "lab"] = ["haemolysed", "tube dropped"]
    table.loc[82:83, "job"] = ["lighthouse keeper", "refused to say"]
    table.loc[84, "ward"] = "prison wing"
    return table


@pytest.fixture(scope="module")
def study():
    return Study(make_table(), steps=STEPS, missing=MISSING, **ROLES)


@pytest.fixture(scope="module")
def model(study):
    return load(fit(study, "constant").to_bytes())


def make_cohort():
    return make_table(seed=1).drop(index=[80, 81])


def replace_step(model, index, step):
    steps = (*model.setup.steps[:index], step, *model.setup.steps[index + 1 :])
    return replace(
        model, blueprint=replace(model.blueprint, setup=replace(model.setup, steps=steps))
    )


def test_rare_exclusion_refuses_patient(model):
    patients = pd.DataFrame([PATIENT, PATIENT | {"history": "Haemophilia"}])
    actual = model.predict(patients)
    assert (actual.status == "cannot say").tolist() == [False, True]
    assert actual.notes[0] == "" and "is not 'haemophilia'" in actual.notes[1]
    assert_frame_equal(model.predict(pa.Table.from_pandas(patients)), actual)


def test_rare_event_codes_count_in_new_cohort(model):
    cohort = read_cohort(model.blueprint, pa.Table.from_pandas(make_cohort()))
    np.testing.assert_array_equal(cohort.values[:, 0], cohort.table.cause != "none")


def test_model_file_omits_identifiers_and_unneeded_labels(model, study):
    text = zipfile.ZipFile(io.BytesIO(model.to_bytes())).read("model.json").decode()
    labels = ["R-0007", "prison", "lighthouse", "refused to say", "haemolysed", "tube dropped"]
    assert [label for label in labels if label in text] == []
    assert model.setup.steps[-1].codes == (555,)
    assert model.restore_study(study) is study
    assert model.predict(PATIENT | {"lab": "haemolysed"}).status[0] == "cannot say"


def test_model_text_lists_every_label_of_a_rule(model):
    texts = {text for section in list_model_text(model).values() for text in section}
    assert "Keep rows where 'history' is not 'haemophilia'" in texts
    assert {*RARE_CAUSES, "Control", "30 or more"} <= texts


def test_identifiers_with_repeated_rows_are_omitted():
    table = pd.DataFrame({"v1": np.repeat(np.arange(1000, 1100), 3), "visit": [0, 1, 2] * 100})
    effects = prepare(table, [Keep("v1", excluding=[1007]), Keep("visit", among=[0])]).effects
    assert (
        "1007" not in effects[0].shareable_step.describe()
        and not effects[0].shareable_step.eligibility
    )


@pytest.mark.parametrize("change", [{"history": None}, {}], ids=["blank", "absent"])
def test_unchecked_eligibility_rule_gets_note(model, change):
    expected = model.predict(PATIENT)
    actual = model.predict({name: PATIENT[name] for name in ("age", "bmi", "lab")} | change)
    assert "history is not given" in actual.notes[0] and "haemophilia" in actual.notes[0]
    assert_frame_equal(actual.drop(columns="notes"), expected.drop(columns="notes"))


def test_cohort_without_eligibility_column_is_reported_and_cannot_recalibrate(model):
    cohort = make_cohort().drop(columns="history")
    assert "not applied: Keep rows where 'history'" in model.validate(cohort)["verdict"]
    with pytest.raises(InputError, match="eligibility rule: Keep rows where 'history'"):
        model.recalibrate(cohort)


def test_declared_code_is_blank_before_cut(study, model):
    for table in (study.table, read_cohort(model.blueprint, make_cohort()).table):
        assert table.band.isna().sum() == table.band.loc[10:39].isna().sum() == 30
    assert (study.source.bmi == 999).sum() == 30
    assert_frame_equal(*(model.predict(PATIENT | {"bmi": bmi}) for bmi in (999, None)))


def test_undeclared_code_is_refused_before_cut(model):
    arguments = ROLES | {"steps": STEPS, "missing": {"lab": ["haemolysed"]}}
    with pytest.raises(InputError, match="'bmi' has what could be a code for unknown: 999"):
        Study(make_table(), **arguments)
    assert Study(make_table(), vouched=["bmi"], **arguments).table.band.notna().all()
    statuses = model.predict(pd.DataFrame([PATIENT | {"bmi": bmi} for bmi in (-9, 888, 52)])).status
    assert (statuses == "cannot say").tolist() == [True, True, False]
    cohort = make_cohort().replace({"bmi": {999: -9}})
    with pytest.raises(InputError, match="'bmi' has what could be a code for unknown: -9"):
        model.validate(cohort)
    assert model.validate(cohort, missing={"bmi": -9}) == model.validate(make_cohort())


def test_codes_among_visits_are_refused_or_blanked():
    rng = np.random.default_rng(0)
    patients = make_table().loc[:199, ["v1", "arm", "age"]]
    visits = patients.merge(pd.DataFrame({"years": [0, 0.5, 1]}), how="cross")
    visits["eq5d"] = rng.uniform(0.4, 1, len(visits))
    visits.loc[1::30, "eq5d"] = -9
    arguments = ARMS | {"outcome": "qalys", "better": "higher", "covariates": ["age"]}
    arguments["steps"] = [Visits("v1", "years", "eq5d")]
    with pytest.raises(InputError, match="'eq5d' has what could be a code for unknown: -9"):
        Study(visits, **arguments)
    actual = Study(visits, missing={"eq5d": -9}, **arguments)
    assert actual.values.mean() == pytest.approx(0.7, abs=0.02)


def test_stored_study_keeps_old_rules_until_next_fit(study):
    restored = restore_study(study.source, replace(study.blueprint, rules_version=1))
    assert (restored.table.band.loc[10:39] == "30 or more").all()
    assert restored.digest != restored.apply_current_rules().digest == study.digest
    assert restore_study(study.source, study.blueprint).digest == study.digest
    with pytest.raises(ValueError, match="blueprint needs 1"):
        Study.restore(study.source, restored.blueprint)


def test_combine_censors_at_last_contact_when_event_time_is_blank():
    table = pd.DataFrame(
        {
            "relapse": [1, 0, 0, 1],
            "relapse_day": [120, None, None, None],
            "death": [0, 1, 0, 0],
            "last_day": [800, 300, 900, 700],
        }
    )
    steps = [Combine(["relapse", "death"], "efs", times=["relapse_day", "last_day"])]
    np.testing.assert_array_equal(prepare(table, steps).table.efs_time, [120, 300, 900, np.nan])
    stored = prepare(table, steps, rules=RulesVersion1()).table.efs_time
    np.testing.assert_array_equal(stored, [120, 300, np.nan, np.nan])


def test_lost_event_codes_refuse_cohort_but_no_patient(model):
    old_model = replace_step(model, 4, Combine(["cause"], "event", events=["stroke", WITHHELD]))
    assert_frame_equal(old_model.predict(PATIENT | {"cause": "C1"}), model.predict(PATIENT))
    with pytest.raises(InputError, match=r"'cause' has .* Fit the model again"):
        old_model.validate(make_cohort())


def test_lost_missing_code_refuses_only_values_outside_study_range(model):
    old_model = replace_step(model, 6, Unknown("lab", [WITHHELD]))
    notes = old_model.predict(pd.DataFrame([PATIENT, PATIENT | {"lab": 0}])).notes
    assert notes.str.contains("Fit the model again").tolist() == [False, True]


def test_lost_identifier_list_affects_no_patient(model):
    old_model = replace_step(model, 0, Keep("patient_id", excluding=[WITHHELD]))
    for patient in (PATIENT, PATIENT | {"patient_id": "R-0001"}):
        assert_frame_equal(old_model.predict(patient), model.predict(patient))
