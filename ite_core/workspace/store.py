"""The user's directory of studies, models and benchmark runs, readable only by its owner."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from ite_core._util.files import write_atomically
from ite_core.errors import InputError
from ite_core.model import Model, load
from ite_core.storage.versioning import Format
from ite_core.study.study import Study
from ite_core.workspace import migrations
from ite_core.workspace.collection import (
    OWNER_ONLY_MODE,
    Collection,
    Entry,
    content_digest,
    write_files_with_digests,
)
from ite_core.workspace.study_files import read_study, serialise_study

FORMAT = Format([migrations.migrate])
MODEL_FILE = "model.ite"


class Workspace:
    """A directory of saved studies, models and benchmark runs.

    Parameters
    ----------
    root
        The directory, which is created if necessary. The default is `ITE_WORKSPACE`, or else the
        platform's user data directory.

    Attributes
    ----------
    studies, models, runs : Collection
        Each has `entries()`, `entry(id)` and `delete(id)`. A benchmark run is created by
        `runs.add(name, details)`, and writes its files in the entry's directory.

    Raises
    ------
    InputError
        If `root` is not writable, or its `workspace.json` is corrupt or of a newer version.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        default_root = os.environ.get("ITE_WORKSPACE") or platformdirs.user_data_dir(
            "ite-core", False
        )
        self.root = Path(root or default_root).expanduser().absolute()
        try:
            self.root.mkdir(mode=OWNER_ONLY_MODE, parents=True, exist_ok=True)
            self._check_format()
            self.studies = Collection(self.root / "studies")
            self.models = Collection(self.root / "models")
            self.runs = Collection(self.root / "runs")
        except OSError as error:
            raise InputError(
                f"Cannot use the workspace {self.root}: {error.strerror}. Set ITE_WORKSPACE to a "
                "folder of your own."
            ) from None

    def save_study(self, study: Study, name: str | None = None) -> Entry:
        """Save a study, including its whole source table.

        Parameters
        ----------
        study
            The study to save.
        name
            The entry's name. The default is the study's title.

        Returns
        -------
        Entry
            The new entry, or the existing one with the same name and content.

        Raises
        ------
        InputError
            If `name` is blank or too long, or the entry cannot be written.
        """
        files = serialise_study(study)
        details = {"digest": study.digest, "patients": len(study)}
        name = name or study.setup.about.title
        return _add_deduplicated(self.studies, name, details, files, b"".join(files.values()))

    def open_study(self, id: str) -> Study:
        """Load a saved study.

        Parameters
        ----------
        id
            The `id` of an entry in `studies`.

        Returns
        -------
        Study
            The study, encoded as it was when saved.

        Raises
        ------
        InputError
            If the entry does not exist or is corrupt.
        """
        entry = self.studies.entry(id)
        migrations.migrate_study(entry)  # in case the workspace's migration skipped it
        return read_study(entry)

    def save_model(self, model: Model, name: str) -> Entry:
        """Save a model.

        Parameters
        ----------
        model
            The model to save.
        name
            The entry's name.

        Returns
        -------
        Entry
            The new entry, or the existing one with the same name and content.

        Raises
        ------
        InputError
            If `name` is blank or too long, or the entry cannot be written.
        """
        details = {
            "identity": model.identity,
            "estimator": model.estimator,
            "created": model.created,
            "study_digest": model.study_digest,
            "study_title": model.setup.about.title,
            "simulated": model.setup.about.simulated,
            "patients": model.evidence.averages.patients,
            "locked": model.card is not None,
        }
        # `model.identity` does not cover these fields.
        metadata = repr((model.setup, model.card, model.checks)).encode()
        return _add_deduplicated(
            self.models, name, details, {MODEL_FILE: model.to_bytes()}, metadata
        )

    def get_model_path(self, id: str) -> Path:
        return self.models.entry(id).folder / MODEL_FILE

    def open_model(self, id: str) -> Model:
        """Load a saved model.

        Parameters
        ----------
        id
            The `id` of an entry in `models`.

        Returns
        -------
        Model
            The model, as `load` returns it.

        Raises
        ------
        InputError
            If the entry does not exist or is corrupt.
        """
        return load(self.get_model_path(id))

    def _check_format(self) -> None:
        version_path = self.root / "workspace.json"
        version_json = json.dumps({"version": FORMAT.version}).encode()
        if not version_path.exists():
            if not any(self.root.iterdir()):  # a non-empty directory keeps its permissions
                self.root.chmod(OWNER_ONLY_MODE)
            write_atomically(version_path, version_json)
        try:
            version = json.loads(version_path.read_bytes())["version"]
        except ValueError, LookupError, TypeError:
            raise InputError(
                f"{version_path} is damaged. Delete that one file and try again."
            ) from None
        if version != FORMAT.version:
            FORMAT.compose_migrations(version, f"The workspace {self.root}")(self.root)
            write_atomically(
                version_path, version_json
            )  # last, so that an interrupted migration reruns


def _add_deduplicated(
    collection: Collection,
    name: str,
    details: dict[str, Any],
    files: Mapping[str, bytes],
    content: bytes,
) -> Entry:
    """Add an entry, or return an identical existing one after repairing any corrupt files."""
    details = details | {"content": content_digest(name, content)}
    duplicate = next((entry for entry in collection.entries() if entry.details == details), None)
    if duplicate and not duplicate.is_intact():
        write_files_with_digests(duplicate.folder, files)
    return duplicate or collection.add(name, details, files)
