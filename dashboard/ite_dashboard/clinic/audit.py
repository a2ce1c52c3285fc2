"""The audit log. No method accepts patient values."""

import errno
import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ite_dashboard.clinic.catalogue import ServedModel


class AuditLog:
    """Appends one JSON line per event, and raises OSError if the line cannot be written."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()

    def record_access(
        self,
        event: Literal["signed_in", "not_allowed", "signed_out", "token_added", "token_revoked"],
        who: str,
    ) -> None:
        self._write(event=event, who=who)

    def record_use(
        self, event: Literal["page", "endpoint"], who: str, served: ServedModel, **counts: int
    ) -> None:
        model = {"model": served.name, "version": served.card.version}
        file = {"identity": served.model.identity, "sha256": served.opened.digest}
        self._write(event=event, who=who, **model, **file, **counts)

    def _write(self, **fields: str | int) -> None:
        line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="seconds"), **fields})
        data = f"{line}\n".encode()
        # Opened for each event, so that the file can be rotated while the server runs.
        with self._lock, open(self._path, "a+b", buffering=0, opener=_open_private) as file:
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                if file.read(1) != b"\n":  # a crash left a partial line
                    data = b"\n" + data
            if (byte_count := file.write(data)) < len(data):
                file.truncate(file.tell() - byte_count)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
