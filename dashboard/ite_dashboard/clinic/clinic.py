"""State shared by the page, the endpoint and the token commands."""

from pathlib import Path

from ite_core.errors import InputError
from ite_dashboard.clinic.audit import AuditLog
from ite_dashboard.clinic.catalogue import ModelCatalogue, read_served_model
from ite_dashboard.clinic.sessions import SessionStore
from ite_dashboard.clinic.settings import ALL_MODELS, Principal, read_settings
from ite_dashboard.clinic.tokens import TokenStore

RESEARCH_USE_NOTICE = "For research use only. It is not a medical device."


class Clinic:
    def __init__(self, settings_file: Path, model_file: Path | None = None) -> None:
        settings = read_settings(settings_file)
        if model_file:
            read_served_model(model_file)  # fail at start-up, since it is the sole model
        try:
            settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            (settings.state / "sessions").mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create {settings.state}: {error.strerror}.") from None
        self.settings = settings
        self.catalogue = ModelCatalogue(settings.models, model_file)
        self.sessions = SessionStore(settings.state / "sessions", settings)
        self.tokens = TokenStore(settings.state / "access.sqlite")
        self.audit = AuditLog(settings.state / "audit.log")

    def get_principal(self, session_id: str) -> Principal | None:
        """Apply the current rules, so that removing a rule also ends the sessions it allowed."""
        session = self.sessions.get(session_id)
        return self.settings.authorise(session.user) if session else None

    def add_token(self, name: str, *models: str) -> str:
        if not name.strip():
            raise InputError("Give the token a name, for the audit log.")
        token = self.tokens.add(name, list(models or [ALL_MODELS]))
        self.audit.record_access("token_added", name)
        return token

    def revoke_token(self, name: str) -> None:
        self.tokens.revoke(name)
        self.audit.record_access("token_revoked", name)
