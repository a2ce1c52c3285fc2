"""Files written by the release of format version 1, with the results that it gave."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recorded_predictions import assert_matches_recorded

from ite_core import InputError, Study, fit, load
from ite_core.analysis import StudyAnalysis
from ite_core.storage.versioning import Format
from ite_core.study.setup_file import FORMAT, dump_setup, parse_setup
from ite_core.workspace.store import Workspace

FROZEN_DIRECTORY = Path(__file__).parent / "version_1_studies"
SUMMARIES = json.loads((FROZEN_DIRECTORY / "summaries.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(
        shutil.copytree(FROZEN_DIRECTORY / "workspace", tmp_path_factory.mktemp("old") / "copy")
    )


@pytest.fixture(params=SUMMARIES)
def stored_case(request, workspace):
    name = request.param
    (study,), (model,) = (
        [entry for entry in collection.entries() if entry.name == name]
        for collection in (workspace.studies, workspace.models)
    )
    return name, workspace.open_study(study.id), workspace.open_model(model.id)


def read_recorded(file, name):
    table = pd.read_csv(FROZEN_DIRECTORY / file)
    return table[table.file == name].drop(columns="file").reset_index(drop=True)


@pytest.mark.parametrize("raw", [False, True])
def test_model_gives_recorded_predictions_before_and_after_resaving(stored_case, raw):
    name, _, model = stored_case
    recorded_values = (
        read_recorded("predictions.csv", name).query("raw == @raw").drop(columns="raw")
    )
    recorded_values = (
        recorded_values.dropna(axis=1, how="all").fillna({"notes": ""}).reset_index(drop=True)
    )
    wtp = 50_000 if model.targets.cost else None
    # Saving again rounds the ranges that the notes quote.
    for loaded, expected in (
        (model, recorded_values),
        (load(model.to_bytes()), recorded_values.drop(columns="notes")),
    ):
        actual = loaded.predict(pd.read_csv(FROZEN_DIRECTORY / "patients.csv"), wtp, raw)
        assert_matches_recorded(actual, expected, model.targets.main.family.is_binary)


def test_resaving_drops_feature_ranges_from_tree_text():
    def read_json(content):
        return zipfile.ZipFile(io.BytesIO(content)).read("model.json")

    original_files = [
        path.read_bytes() for path in FROZEN_DIRECTORY.glob("workspace/models/*/*.ite")
    ]
    assert any(b"feature_infos" in read_json(content) for content in original_files)
    assert not any(
        b"feature_infos" in read_json(load(content).to_bytes()) for content in original_files
    )


def test_migration_preserves_averages_and_card(stored_case):
    name, _, model = stored_case
    for key in ("model", "average_effects", "personalised", "arms", "population"):
        assert model.summary()[key] == SUMMARIES[name][key]
    assert (model.card is not None) == (name == "locked")


def test_stored_study_matches_model_digest_and_folds(stored_case):
    name, study, model = stored_case
    assert study.digest == model.study_digest
    recorded_values, scores = (
        read_recorded("held_out.csv", name),
        StudyAnalysis(model, study).scores.take(np.arange(40)),
    )
    np.testing.assert_array_equal(
        [scores.rows, scores.fold], [recorded_values.row, recorded_values.fold]
    )
    np.testing.assert_allclose(
        scores.predictions[:, 1, 0], recorded_values.expected, rtol=1e-3, atol=1e-4
    )


def test_study_failing_newer_checks_opens_but_cannot_be_fitted(workspace, monkeypatch):
    monkeypatch.setattr("ite_core.study.checks.refusals.sample_size.MIN_ARM_SIZE", 10_000)
    (entry,) = (entry for entry in workspace.studies.entries() if entry.name == "binary")
    study = workspace.open_study(entry.id)
    assert len(study) == 600
    with pytest.raises(InputError, match="Each arm needs"):
        fit(study, "constant")


def test_workspace_migration_preserves_original_files(workspace):
    assert json.loads((workspace.root / "workspace.json").read_bytes()) == {"version": 2}
    for original_path in (FROZEN_DIRECTORY / "workspace").glob("*/*/*"):
        actual = workspace.root / original_path.relative_to(FROZEN_DIRECTORY / "workspace")
        assert actual.read_bytes() == original_path.read_bytes()


def test_open_study_ignores_corrupt_sibling(tmp_path):
    root = shutil.copytree(FROZEN_DIRECTORY / "workspace", tmp_path / "copy")
    corrupt, intact, *_ = sorted(root.glob("studies/*"))
    (corrupt / "table.parquet").write_bytes(b"PAR1")
    assert len(Workspace(root).open_study(intact.name)) == 600
    with pytest.raises(InputError, match="damaged"):
        Workspace(root).open_study(corrupt.name)


def test_version_1_setup_is_rewritten_in_current_format():
    for path in FROZEN_DIRECTORY.glob("workspace/studies/*/setup.json"):
        text = path.read_text(encoding="utf-8")
        recorded_values, actual = json.loads(text), json.loads(dump_setup(parse_setup(text)))
        assert (recorded_values.pop("version"), actual["version"]) == (1, FORMAT.version)
        assert recorded_values.pop("about").items() <= actual["about"].items()
        assert recorded_values.items() <= actual.items()


def test_loaded_model_uses_its_stored_folds(records, model, monkeypatch):
    study = Study.from_setup(records.table, model.setup)
    # No released rule assigns these folds, so only the file can supply them after loading.
    expected = np.random.default_rng(0).integers(5, size=len(study))
    with monkeypatch.context() as patch:
        patch.setattr("ite_core.inference.cross_fitting.assign_folds", lambda *_: expected)
        refitted = fit(study, "constant")
    scores = StudyAnalysis(load(refitted.to_bytes()), study).scores
    np.testing.assert_array_equal(scores.fold, expected[scores.rows])
    np.testing.assert_array_equal(scores.aipw, StudyAnalysis(refitted, study).scores.aipw)


def test_migrations_run_in_order_from_stored_version():
    versions = Format([lambda text: text + "2", lambda text: text + "3"])
    assert [versions.compose_migrations(version, "It")("") for version in (1, 2, 3)] == [
        "23",
        "3",
        "",
    ]
    for invalid_version in (0, 4, "1", None):
        with pytest.raises(InputError, match="Upgrade"):
            versions.compose_migrations(invalid_version, "It")
