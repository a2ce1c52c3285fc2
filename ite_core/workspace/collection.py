"""A directory of entries, each of which is written atomically and never overwritten."""

import hashlib
import json
import re
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from ite_core._util.files import write_atomically
from ite_core.errors import InputError

OWNER_ONLY_MODE = 0o700
MAX_NAME_LENGTH = 200
DIGESTS_FILE = "digests.json"

_ID_PATTERN = re.compile("[0-9a-f]{32}")
_STAGING_PREFIX = ".unfinished-"
_STAGING_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    """One saved study, model or benchmark run."""

    id: str  # the directory's name: safe in a path or a widget's key
    name: str  # user input: escape it before display
    saved: str  # ISO date and time, in UTC
    details: dict[str, Any]
    folder: Path

    def is_intact(self) -> bool:
        """Return whether every saved file still matches its recorded SHA-256."""
        try:
            digests = json.loads((self.folder / DIGESTS_FILE).read_bytes())
            return all(
                _compute_digest((self.folder / file_name).read_bytes()) == digests[file_name]
                for file_name in digests
            )
        except OSError, ValueError, TypeError:
            return False


def write_files_with_digests(directory: Path, files: Mapping[str, bytes]) -> None:
    for file_name, data in files.items():
        write_atomically(directory / file_name, data)
    write_digests(directory, files)


def write_digests(directory: Path, files: Mapping[str, bytes]) -> None:
    digests = {file_name: _compute_digest(data) for file_name, data in files.items()}
    write_atomically(directory / DIGESTS_FILE, json.dumps(digests, indent=2).encode())


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def content_digest(name: str, content: bytes) -> str:
    """Return a digest that identifies `content` saved under `name`, for deduplication."""
    return _compute_digest(ascii(name).encode() + content)


class Collection:
    """The entries of one kind in a workspace."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(mode=OWNER_ONLY_MODE, exist_ok=True)
        directory.chmod(OWNER_ONLY_MODE)
        # An interrupted save leaves patient data in a staging directory that is never listed.
        for staging_directory in directory.glob(f"{_STAGING_PREFIX}*"):
            with suppress(FileNotFoundError):
                if time.time() - staging_directory.stat().st_mtime > _STAGING_TIMEOUT_SECONDS:
                    shutil.rmtree(staging_directory)

    def entries(self) -> list[Entry]:
        """Return all entries, newest first, reading only their `entry.json` files."""
        entries = [
            _read_entry(directory)
            for directory in self.directory.iterdir()
            if _ID_PATTERN.fullmatch(directory.name)
        ]
        return sorted(entries, key=lambda entry: entry.saved, reverse=True)

    def entry(self, id: str) -> Entry:
        """Return the entry with this `id`, or raise InputError if there is none."""
        if not _ID_PATTERN.fullmatch(id) or not (self.directory / id).is_dir():
            raise InputError("That is no longer in the workspace. Choose another from the list.")
        return _read_entry(self.directory / id)

    def add(
        self,
        name: str,
        details: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Entry:
        """Create an entry. A duplicate `name` gets a numeric suffix: "Trial (2)"."""
        id = uuid.uuid4().hex
        metadata = {
            "name": self._make_unique_name(name),
            "saved": datetime.now(UTC).isoformat(timespec="microseconds"),
            "details": dict(details or {}),
        }
        staging_directory = self.directory / f"{_STAGING_PREFIX}{id}"
        try:
            staging_directory.mkdir(mode=OWNER_ONLY_MODE)
            write_files_with_digests(staging_directory, files or {})
            write_atomically(
                staging_directory / "entry.json", json.dumps(metadata, indent=2).encode()
            )
            staging_directory.rename(self.directory / id)
        except OSError as error:
            raise InputError(f"Cannot save in {self.directory}: {error.strerror}.") from None
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        return self.entry(id)

    def delete(self, id: str) -> None:
        """Delete the entry with this `id`, or raise InputError if there is none."""
        # Renamed first, so that an interrupted deletion leaves no partial entry in the list.
        shutil.rmtree(self.entry(id).folder.rename(self.directory / f"{_STAGING_PREFIX}{id}"))

    def _make_unique_name(self, name: str) -> str:
        name = " ".join(name.split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InputError(f"Give a name of 1 to {MAX_NAME_LENGTH} characters.")
        existing_names = {entry.name for entry in self.entries()}
        candidates = (f"{name} ({number})" for number in count(2))
        return (
            next(candidate for candidate in candidates if candidate not in existing_names)
            if name in existing_names
            else name
        )


def _read_entry(directory: Path) -> Entry:
    """Read an entry. A corrupt one yields a placeholder, so it can still be listed and deleted."""
    try:
        metadata = json.loads((directory / "entry.json").read_bytes())
        return Entry(id=directory.name, folder=directory, **metadata)
    except OSError, ValueError, TypeError:
        return Entry(directory.name, "Damaged entry", "", {}, directory)
