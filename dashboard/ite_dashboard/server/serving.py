"""Run Streamlit on loopback, for one analyst or for a clinic."""

import logging
import socket
import tomllib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from starlette.formparsers import MultiPartParser
from starlette.middleware import Middleware
from streamlit import net_util
from streamlit.web.server.starlette import starlette_server

from ite_core._util.resources import ASSETS_DIRECTORY
from ite_dashboard.server.guard import create_redacted_log_record

LOOPBACK_ADDRESS = "127.0.0.1"
# These override any Streamlit settings in the user's files or environment.
STREAMLIT_SETTINGS = {
    "server.address": LOOPBACK_ADDRESS,
    "server.allowedHosts": ["localhost", LOOPBACK_ADDRESS],
    "server.baseUrlPath": "",
    "server.headless": True,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 500,
    "browser.serverAddress": LOOPBACK_ADDRESS,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    # The tables' own CSV button would write live formulas; our downloads do not.
    "client.disableDataExport": True,
    "runner.magicEnabled": False,
    "global.disableWidgetStateDuplicationWarning": True,  # `bind_widget` sets both
    "logger.hideWelcomeMessage": True,  # its address lacks the token
    "logger.level": "warning",
    "logger.enableRich": False,  # Rich would bypass `create_redacted_log_record`
}


@dataclass(frozen=True)
class SiteConfig:
    page: Callable[[], None]
    middleware: Sequence[Middleware]
    on_start: Callable[[str], AbstractContextManager[None]]  # called with the server's URL
    settings: Mapping[str, Any] = field(default_factory=dict)  # overrides for SETTINGS


def serve_site(site: SiteConfig, port: int | None) -> None:
    logging.setLogRecordFactory(create_redacted_log_record)
    MultiPartParser.spool_max_size = 0  # no limit: uploads are never spooled to disk
    starlette_server._bind_socket = _create_listener
    _disable_address_lookups()

    @asynccontextmanager
    async def lifespan(app: st.App) -> AsyncIterator[None]:
        with site.on_start(f"http://{LOOPBACK_ADDRESS}:{st.get_option('server.port')}"):
            yield

    theme = tomllib.loads((ASSETS_DIRECTORY / "theme.toml").read_text(encoding="utf-8"))
    config = {**STREAMLIT_SETTINGS, **_flatten_settings(theme), **site.settings}
    app = st.App(
        site.page,
        lifespan=lifespan,
        middleware=site.middleware,
        on_script_error=_show_internal_error,
    )
    app.run(config=config if port is None else config | {"server.port": port})


def _disable_address_lookups() -> None:
    """On a foreign Origin, Streamlit asks an external service for this machine's IP address, and
    then allows that address as an Origin. No setting disables this."""
    for name in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, name, lambda: None)


def _create_listener(address: str, port: int, backlog: int) -> socket.socket:
    """Replace Streamlit's listener to set TCP_NODELAY. Nagle's algorithm delays the second
    segment of each response by 40 ms."""
    listener = socket.create_server((address, port), backlog=backlog)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _show_internal_error(error: Exception) -> bool:
    st.container(key=f"fault-{id(error)}").error(
        "This failed through a fault in the program, and the server's terminal or log shows "
        "where. Everything that you saved is safe."
    )
    return True


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_nested = isinstance(value, dict)
        flat |= (
            _flatten_settings(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
        )
    return flat
