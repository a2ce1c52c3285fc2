"""Files written by the release of format version 2, with the results that it gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, fit, from_visits, load
from ite_core.analysis import StudyAnalysis
from ite_core.study.setup_file import dump_setup, parse_setup
from ite_core.tables.preparing import prepare
from ite_core.validation.cohort_reading import read_cohort
from ite_core.workspace.store import Workspace

MODELS_DIRECTORY = Path(__file__).parent / "version_2"
STUDIES_DIRECTORY = Path(__file__).parent / "version_2_studies"
SUMMARIES = json.loads((STUDIES_DIRECTORY / "summaries.json").read_bytes())
# Networks compute in float32, whose sums differ between processors.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-6}


def read_expected(path, column, name):
    rows = pd.read_csv(path).query(f"{column} == @name").drop(columns=column)
    return rows.dropna(axis=1, how="all").reset_index(drop=True)


def truncate_sum_interval(recorded, name, weights):
    """Truncate the frozen limits of the sum `name` to what its parts' frozen limits allow."""
    bounds = np.array(
        [recorded[[f"{part}_low", f"{part}_high"]] * weight for part, weight in weights.items()]
    )
    recorded[f"{name}_low"] = np.maximum(recorded[f"{name}_low"], bounds.min(axis=2).sum(axis=0))
    recorded[f"{name}_high"] = np.minimum(recorded[f"{name}_high"], bounds.max(axis=2).sum(axis=0))


def assert_stored_predictions(model, directory, column, name):
    patients = pd.read_csv(directory / "patients.csv")
    expected = read_expected(directory / "predictions.csv", column, name).fillna({"notes": ""})
    expected = expected.astype({"patient": str})
    wtp = 50_000 if model.targets.cost else None
    health = {
        f"{target.name}_effect": target.sign * target.weight for target in model.targets.health
    }
    if model.targets.secondary_outcomes:
        truncate_sum_interval(expected, "net_health", health)
        health = {"net_health": 1}
    if wtp:
        priced_weights = {part: wtp * weight for part, weight in health.items()}
        truncate_sum_interval(expected, "net_benefit", priced_weights | {"cost_effect": -1})
    for loaded in (model, load(model.to_bytes())):
        frames = [loaded.predict(patients, wtp, raw).assign(raw=raw) for raw in (False, True)]
        actual = pd.concat(frames, ignore_index=True)[expected.columns].astype({"patient": str})
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, **TOLERANCE)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(
        shutil.copytree(STUDIES_DIRECTORY / "workspace", tmp_path_factory.mktemp("v2") / "copy")
    )


def get_entry_id(collection, name):
    return next(entry.id for entry in collection.entries() if entry.name == name)


@pytest.mark.parametrize("path", sorted(MODELS_DIRECTORY.glob("*.ite")), ids=lambda path: path.stem)
def test_estimator_model_gives_stored_predictions(path):
    assert_stored_predictions(load(path), MODELS_DIRECTORY, "estimator", path.stem)


@pytest.mark.parametrize("name", SUMMARIES)
def test_workspace_model_gives_stored_predictions_and_summary(workspace, name):
    model = workspace.open_model(get_entry_id(workspace.models, name))
    if name != "withheld":
        assert_stored_predictions(model, STUDIES_DIRECTORY, "file", name)
    summary = json.loads(json.dumps(model.summary()))
    for check in summary["checks"]:
        assert check.pop("refused") is None
    for key in ("model", "average_effects", "ratios", "arms", "checks", "recalibrations"):
        assert summary[key] == SUMMARIES[name][key]
    assert (model.card is not None) == (name == "locked")


def test_model_with_lost_exclusion_refuses_patients_and_keeps_raw_estimates(workspace):
    model = workspace.open_model(get_entry_id(workspace.models, "withheld"))
    patients = pd.read_csv(STUDIES_DIRECTORY / "patients.csv")
    frozen = read_expected(STUDIES_DIRECTORY / "predictions.csv", "file", "withheld")
    estimates = ["outcome_comparator", "outcome_arm", "outcome_effect"]
    for loaded in (model, load(model.to_bytes())):
        refused = loaded.predict(patients)
        assert (refused.status == "cannot say").all()
        assert refused.notes.str.contains("history is possibly a rare label").all()
        raw = loaded.predict(patients, raw=True)
        np.testing.assert_allclose(raw[estimates], frozen[frozen.raw][estimates], **TOLERANCE)
        # A blank cannot be the lost label, so every stored figure remains.
        unchecked = loaded.predict(patients.assign(history=None))
        columns = frozen.select_dtypes("number").columns
        np.testing.assert_allclose(unchecked[columns], frozen[~frozen.raw][columns], **TOLERANCE)
        assert unchecked.notes.str.contains("history is not given").all()


def test_model_with_lost_exclusion_refuses_cohort_until_refitted(workspace):
    model = workspace.open_model(get_entry_id(workspace.models, "withheld"))
    study = workspace.open_study(get_entry_id(workspace.studies, "withheld"))
    for check in (model.validate, model.recalibrate):
        with pytest.raises(InputError, match=r"'history' has .* Fit the model again"):
            check(study.source)
    patients = (
        pd.read_csv(STUDIES_DIRECTORY / "patients.csv")
        .head(2)
        .assign(history=["none", "haemophilia"])
    )
    statuses = fit(study, "constant").predict(patients).status
    assert (statuses == "cannot say").tolist() == [False, True]


@pytest.mark.parametrize("name", SUMMARIES)
def test_workspace_study_gives_stored_scores(workspace, name):
    model = workspace.open_model(get_entry_id(workspace.models, name))
    study = workspace.open_study(get_entry_id(workspace.studies, name))
    assert study.digest == model.study_digest
    expected = read_expected(STUDIES_DIRECTORY / "held_out.csv", "file", name)
    scores = StudyAnalysis(model, study).scores.take(np.arange(len(expected)))
    np.testing.assert_array_equal([scores.rows, scores.fold], [expected.row, expected.fold])
    np.testing.assert_allclose(scores.predictions[:, 1, 0], expected.expected, **TOLERANCE)
    np.testing.assert_allclose(scores.aipw[:, 1, 0], expected.aipw, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["censored", "competing"])
def test_censored_model_gives_stored_curves(workspace, name):
    model = workspace.open_model(get_entry_id(workspace.models, name))
    actual = model.curves(pd.read_csv(STUDIES_DIRECTORY / "patients.csv").head(1)).iloc[::10]
    expected = read_expected(STUDIES_DIRECTORY / "curves.csv", "file", name)
    np.testing.assert_allclose(actual.event_free, expected.event_free, **TOLERANCE)


def test_visits_study_keeps_stored_totals_until_next_fit(workspace):
    study = workspace.open_study(get_entry_id(workspace.studies, "visits"))
    expected = prepare(study.source, study.setup.steps).table.qalys
    assert not np.allclose(study.table.qalys, expected, equal_nan=True)
    np.testing.assert_array_equal(study.apply_current_rules().table.qalys, expected)
    for saved in (study, study.apply_current_rules()):
        reopened = workspace.open_study(workspace.save_study(saved, "Copy").id)
        np.testing.assert_array_equal(reopened.values, saved.values)
        assert reopened.digest == saved.digest


def test_visits_model_without_horizon_refuses_raw_visits_and_accepts_totals(workspace):
    model = workspace.open_model(get_entry_id(workspace.models, "visits"))
    visits = workspace.open_study(get_entry_id(workspace.studies, "visits")).source
    horizon = float(visits.year.max())
    for check in (model.validate, model.recalibrate):
        with pytest.raises(InputError, match=r"from_visits\(\.\.\., horizon=\).*fit the model"):
            check(visits[visits.year < horizon])
    cohort = visits.assign(utility=0.9 * visits.utility)
    totals = from_visits(cohort, "id", "year", "utility", "spent", horizon=horizon)
    np.testing.assert_array_equal(read_cohort(model.blueprint, totals).values[:, 0], totals.qalys)


def test_setup_files_round_trip():
    setups = [
        parse_setup(path.read_text("utf-8")) for path in STUDIES_DIRECTORY.glob("**/setup.json")
    ]
    assert len(setups) == len(SUMMARIES)
    assert [parse_setup(dump_setup(setup)) for setup in setups] == setups
