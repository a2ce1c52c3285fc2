"""Build the clinic server's `Site`."""

import asyncio
import json
import logging
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from starlette.middleware import Middleware

from ite_dashboard.clinic import page
from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.provider import diagnose_provider
from ite_dashboard.clinic.session_auth import SESSION_HEADER, SessionAuthMiddleware
from ite_dashboard.clinic.sign_in import CALLBACK_PATH
from ite_dashboard.server.guard import SameOriginMiddleware
from ite_dashboard.server.preloading import preload_dependencies
from ite_dashboard.server.serving import SiteConfig

_logger = logging.getLogger(__name__)


def create_clinic_site(clinic: Clinic, open_browser: bool) -> SiteConfig:
    origin = clinic.settings.origin
    # Not fatal: record systems and existing sessions do not depend on the provider.
    for problem in asyncio.run(diagnose_provider(clinic.settings.sign_in, origin + CALLBACK_PATH)):
        _logger.warning("Sign-in check: %s", problem)

    @contextmanager
    def on_start(server_url: str) -> Iterator[None]:
        preload_dependencies(clinic.catalogue.refresh, lambda: import_module("shap"))
        print(f"Listening on {server_url} for the clinic at {origin}", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[origin], daemon=True).start()
        yield

    return SiteConfig(
        page=lambda: page.render_page(clinic),
        middleware=[
            Middleware(SameOriginMiddleware, origin),
            Middleware(SessionAuthMiddleware, clinic),
        ],
        on_start=on_start,
        settings={
            "server.allowedHosts": [clinic.settings.address.host],
            "server.trustedUserHeaders": json.dumps({SESSION_HEADER: "sign_in"}),
            "server.maxMessageSize": 10,  # MB
            # A full garbage collection after every run would block all other sessions.
            "runner.postScriptGC": False,
        },
    )
