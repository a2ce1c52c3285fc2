"""API tokens for record systems. They are stored in SQLite, so that a command can revoke one
while the server runs. Each has 256 random bits, and only its SHA-256 is stored."""

import json
import secrets
import sqlite3
import threading
from pathlib import Path
from typing import Any

from ite_core.errors import InputError
from ite_dashboard.clinic.sessions import hash_secret
from ite_dashboard.clinic.settings import Principal

# Earlier versions stored users' addresses and groups in sign_ins.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
DROP TABLE IF EXISTS sign_ins;
CREATE TABLE IF NOT EXISTS tokens (digest PRIMARY KEY, name UNIQUE, models);
"""


class TokenStore:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        try:
            path.touch(mode=0o600)
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._database.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot open {path}: {error}.") from None

    def add(self, name: str, models: list[str]) -> str:
        token = f"ite_{secrets.token_urlsafe(32)}"
        row = (hash_secret(token), name, json.dumps(models))
        if not self._execute("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?) RETURNING 1", *row):
            raise InputError(f"There is a token named {name!r}. Revoke it, or choose another name.")
        return token

    def revoke(self, name: str) -> None:
        if not self._execute("DELETE FROM tokens WHERE name = ? RETURNING 1", name):
            raise InputError(f"There is no token named {name!r}.")

    def list_principals(self) -> list[Principal]:
        rows = self._execute("SELECT name, models FROM tokens ORDER BY name")
        return [_build_principal(*row) for row in rows]

    def get_principal(self, token: str) -> Principal | None:
        rows = self._execute("SELECT name, models FROM tokens WHERE digest = ?", hash_secret(token))
        return _build_principal(*rows[0]) if rows else None

    def _execute(self, query: str, *parameters: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, parameters).fetchall()


def _build_principal(name: str, models: str) -> Principal:
    return Principal(name, frozenset(json.loads(models)))
