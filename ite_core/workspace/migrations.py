"""The migration of a workspace from format version 1 to 2. It only adds files."""

import json
import re
from contextlib import suppress
from pathlib import Path

from pyarrow import ArrowException

from ite_core._util.files import write_atomically
from ite_core.migrations.version_1.blueprint import fit_literal_blueprint
from ite_core.storage import archive
from ite_core.study.setup_file import parse_setup
from ite_core.workspace.collection import (
    DIGESTS_FILE,
    Collection,
    Entry,
    content_digest,
    write_digests,
)
from ite_core.workspace.study_files import BLUEPRINT_FILE, read_source_table

_STUDY_FILE_NAMES = (
    "table.parquet",
    "columns.json",
    "setup.json",
)  # in the order that they were hashed


def migrate(root: Path) -> Path:
    """Add a blueprint and digests to each intact study. Models are migrated when loaded."""
    for entry in Collection(root / "studies").entries():
        migrate_study(entry)
    return root


def migrate_study(entry: Entry) -> None:
    """Migrate one study, unless it has its digests, which are written last.

    The study's own files show whether it needs this. The workspace's version does not, since
    `workspace.json` may have been deleted, or a file may have been unreadable at the time.
    """
    if not (entry.folder / DIGESTS_FILE).exists() and (files := _build_migrated_files(entry)):
        write_atomically(entry.folder / BLUEPRINT_FILE, files[BLUEPRINT_FILE])
        write_digests(entry.folder, files)


def _build_migrated_files(entry: Entry) -> dict[str, bytes] | None:
    """Return an intact version-1 study's files with its new blueprint, or else None."""
    # A corrupt study raises when it is opened, and must not block the migration of the others.
    with suppress(OSError, ValueError, LookupError, TypeError, ArrowException):
        files = {name: (entry.folder / name).read_bytes() for name in _STUDY_FILE_NAMES}
        is_later_version = json.loads(files["setup.json"])["version"] > 1
        if is_later_version and (entry.folder / BLUEPRINT_FILE).exists():
            return None  # its digests are missing, but its blueprint must not be replaced
        table, setup = read_source_table(entry.folder), parse_setup(files["setup.json"].decode())
        blueprint = fit_literal_blueprint(table, setup)
        # The content digest covers the name as typed, before its whitespace was normalised. So
        # with a custom name, only the digest of the analysed values may be verifiable.
        names = {setup.about.title, entry.name, re.sub(r" \(\d+\)$", "", entry.name)}
        content = b"".join(files.values())
        if entry.details["content"] in (content_digest(name, content) for name in names) or (
            entry.name != setup.about.title
            and entry.details["digest"] == blueprint.apply(table).digest
        ):
            return files | {BLUEPRINT_FILE: archive.to_bytes(blueprint)}
    return None
