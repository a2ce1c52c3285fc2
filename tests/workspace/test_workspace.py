import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ite_core import InputError, Study, fit
from ite_core.analysis import StudyAnalysis
from ite_core.datasets.cohort import simulate_cohort
from ite_core.study.baseline import participant_flow
from ite_core.workspace.collection import Collection
from ite_core.workspace.store import Workspace

VERSION_1_DIRECTORY = Path(__file__).parent / "version_1"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("ITE_WORKSPACE", str(tmp_path / "home" / "work"))
    return Workspace()


@pytest.fixture(scope="module")
def study():
    return simulate_cohort(200).study


def test_study_with_mixed_dtypes_and_duplicate_columns_round_trips(workspace, study):
    table = study.table.assign(
        age=study.table.age.astype(object).mask(study.table.index == 0, ">89"),
        admissions=pd.Categorical(study.table.admissions),
        diabetes=(study.table.diabetes == "Yes").astype(object).mask(study.table.index == 1),
        arm=study.table.arm.mask(study.table.index > 196),
    ).set_axis(range(500, 700))
    table = pd.concat([table, table.bmi.rename(7), table.ldl.rename(7)], axis=1)
    table.attrs = {"notices": ["Row 2 holds units and was left out."]}
    saved = Study.from_setup(table, study.setup)
    entry = workspace.save_study(saved)
    restored = Workspace().open_study(entry.id)
    assert (restored.digest, restored.setup, restored.schema) == (
        saved.digest,
        saved.setup,
        saved.schema,
    )
    assert restored.table.index.equals(saved.table.index) and restored.source.attrs == table.attrs
    assert participant_flow(restored).equals(participant_flow(saved))
    assert entry.details["digest"] == saved.digest != study.digest


def test_model_round_trips_and_is_listed_without_loading(workspace, study):
    model = fit(study, "constant")
    entry = workspace.save_model(model, "First")
    assert workspace.save_model(model, "First") == entry
    assert workspace.open_model(entry.id).predict(study.table).equals(model.predict(study.table))
    workspace.get_model_path(entry.id).write_bytes(b"cut short")
    assert [entry.details["identity"] for entry in workspace.models.entries()] == [model.identity]


@pytest.mark.parametrize("name", ["../../out", "/etc/x", "CON", "a\\b:*", "![](x)", "试验 🙂", "."])
def test_entry_name_is_never_used_as_path(workspace, name):
    entry = workspace.runs.add(name)
    assert workspace.runs.entries() == [entry] and entry.name == name
    assert entry.folder.parent == workspace.root / "runs"
    with pytest.raises(InputError):
        workspace.runs.delete(name)


def test_save_never_overwrites_and_delete_removes_directory(workspace, study):
    other_study = simulate_cohort(200, seed=1).study
    first, duplicate, second = (
        workspace.save_study(version, "Trial") for version in (study, study, other_study)
    )
    assert duplicate == first and second.name == "Trial (2)"
    assert workspace.studies.entries() == [second, first]
    workspace.studies.delete(second.id)
    assert list(workspace.studies.directory.iterdir()) == [first.folder]
    assert workspace.open_study(first.id).digest == study.digest
    with pytest.raises(InputError, match="no longer"):
        workspace.open_study(second.id)


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps a user's data folder private itself")
def test_workspace_permissions_are_owner_only(workspace, study):
    workspace.save_study(study)
    paths = [workspace.root, *workspace.root.rglob("*")]
    assert len(paths) > 5 and not [path for path in paths if path.stat().st_mode & 0o077]


def test_interrupted_save_preserves_entries_and_is_cleaned_up(workspace):
    existing_entry = workspace.models.add("Model", files={"model.ite": b"whole"})
    script = (
        "import os, pathlib, sys; from ite_core.workspace.collection import Collection;"
        "os.fsync = lambda _: os._exit(9);"
        "Collection(pathlib.Path(sys.argv[1])).add('Model', files={'model.ite': b'new'})"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, workspace.models.directory]).returncode == 9
    )
    assert Workspace().models.entries() == [existing_entry]
    assert workspace.get_model_path(existing_entry.id).read_bytes() == b"whole"
    [staging_directory] = set(workspace.models.directory.iterdir()) - {existing_entry.folder}
    os.utime(staging_directory, (0, 0))
    assert list(Workspace().models.directory.iterdir()) == [existing_entry.folder]


def test_corrupt_entry_raises_and_can_be_deleted(workspace, study):
    entry = workspace.save_study(study)
    for name in ("entry.json", "table.parquet"):
        (entry.folder / name).write_bytes(b"{")
    with pytest.raises(InputError, match="damaged"):
        workspace.open_study(entry.id)
    [listed_entry] = workspace.studies.entries()
    workspace.studies.delete(listed_entry.id)
    assert not entry.folder.exists()


def corrupt_outcome(entry):
    """Corrupt one outcome value while leaving a valid Parquet file, as most bit flips do."""
    table = pd.read_parquet(entry.folder / "table.parquet")
    table.iloc[3, -2] += 1
    table.to_parquet(entry.folder / "table.parquet")


def test_modified_study_is_rejected_until_saved_again(workspace, study):
    entry = workspace.save_study(study)
    corrupt_outcome(entry)
    with pytest.raises(InputError, match="damaged"):
        workspace.open_study(entry.id)
    assert workspace.save_study(study) == entry
    assert workspace.open_study(entry.id).digest == study.digest


def test_save_model_repairs_corrupt_copy(workspace, study):
    model = fit(study, "constant")
    workspace.get_model_path(workspace.save_model(model, "First").id).write_bytes(b"cut short")
    assert workspace.open_model(workspace.save_model(model, "First").id).identity == model.identity


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_modified_version_1_study_is_rejected(tmp_path, is_upgraded):
    root = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "copy")
    if is_upgraded:
        Workspace(root)
    [entry] = Collection(root / "studies").entries()
    corrupt_outcome(entry)
    with pytest.raises(InputError, match="damaged"):
        Workspace(root).open_study(entry.id)


def test_workspace_rejects_newer_format(workspace):
    (workspace.root / "workspace.json").write_text('{"version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Workspace()


def test_version_1_workspace_opens(tmp_path):
    workspace = Workspace(shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "copy"))
    [entry] = workspace.studies.entries()
    study = workspace.open_study(entry.id)
    assert (entry.name, len(study)) == ("Simulated cohort", 200)
    assert study.digest == entry.details["digest"]
    assert study.arms == ["Usual care", "New treatment"] and study.ids[0] == "P0001"
    np.testing.assert_array_equal(study.values, study.table[["qalys", "cost"]])
    model = workspace.open_model(workspace.models.entries()[0].id)
    # The model must still recognise its study, and recover the folds that it was fitted on.
    np.testing.assert_allclose(
        StudyAnalysis(model, study).scores.aipw.mean(axis=0),
        model.evidence.averages.means,
        rtol=1e-5,
    )


def test_version_1_study_opens_after_marker_is_deleted(tmp_path):
    root = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "copy")
    (root / "workspace.json").unlink()
    workspace = Workspace(root)
    (entry,) = workspace.studies.entries()
    assert workspace.open_study(entry.id).digest == entry.details["digest"]


def test_version_1_study_opens_after_migration_skipped_it(tmp_path):
    root = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "copy")
    (table_path,) = root.glob("studies/*/table.parquet")
    moved_path = table_path.rename(tmp_path / "table.parquet")
    workspace = Workspace(root)
    (entry,) = workspace.studies.entries()
    with pytest.raises(InputError, match="damaged"):
        workspace.open_study(entry.id)
    moved_path.rename(table_path)
    assert workspace.open_study(entry.id).digest == entry.details["digest"]
