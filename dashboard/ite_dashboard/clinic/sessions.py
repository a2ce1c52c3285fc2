"""Browser sessions, stored one to a file so that they survive a restart.

Refreshing a session sets the file's modification time and ending one deletes the file. Neither
allocates space, so both work on a full disk.
"""

import hashlib
import json
import logging
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ite_dashboard.clinic.settings import ClinicSettings, User

MAX_SESSION_SECONDS = 12 * 3600
_logger = logging.getLogger(__name__)


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True)
class Session:
    user: User
    created_at: float
    provider_digest: str  # of the [sign_in] settings under which `user` was identified
    logout_url: str  # empty if the provider has no end_session_endpoint


class SessionStore:
    """A session's ID is the SHA-256 of its cookie value, so the ID is not a credential."""

    def __init__(self, directory: Path, settings: ClinicSettings) -> None:
        self._directory, self._idle_seconds = directory, settings.idle_minutes * 60
        self._provider_digest = hash_secret(
            settings.sign_in.model_dump_json(exclude={"client_secret"})
        )
        self._undeleted_ids: set[str] = set()

    def create(self, user: User, logout_url: str = "") -> str:
        """Store a new session and return its cookie value. Raises OSError if the write fails."""
        self._delete_expired()
        cookie_value, now = secrets.token_urlsafe(32), time.time()
        session = Session(user, now, self._provider_digest, logout_url)
        path = self._directory / hash_secret(cookie_value)
        path.touch(mode=0o600)
        path.write_text(json.dumps(asdict(session)), encoding="utf-8")
        os.utime(path, (now, now))
        return cookie_value

    def get(self, session_id: str) -> Session | None:
        """Return None if the session is unknown, ended, idle or too old."""
        path, now = self._directory / session_id, time.time()
        try:
            if session_id in self._undeleted_ids or self._is_idle(path):
                return None
            fields = json.loads(path.read_bytes())
        except OSError, ValueError:
            return None
        session = Session(**fields | {"user": User(**fields["user"])})
        is_current = session.provider_digest == self._provider_digest
        return session if is_current and now - session.created_at < MAX_SESSION_SECONDS else None

    def refresh(self, session_id: str) -> None:
        """Restart the idle timeout of an active session."""
        if self.get(session_id):
            with suppress(OSError):  # the session then expires at its previous deadline
                os.utime(self._directory / session_id, (time.time(),) * 2)

    def end(self, session_id: str) -> None:
        """End the session, even if its file cannot be deleted."""
        path = self._directory / session_id
        try:
            if path.exists():
                path.unlink(missing_ok=True)
        except OSError as error:
            self._undeleted_ids.add(session_id)
            _logger.warning("Cannot delete a session in %s: %s.", self._directory, error.strerror)

    def _delete_expired(self) -> None:
        for path in self._directory.iterdir():
            with suppress(FileNotFoundError):  # ended concurrently
                if self._is_idle(path):
                    path.unlink()

    def _is_idle(self, path: Path) -> bool:
        return time.time() - path.stat().st_mtime >= self._idle_seconds
