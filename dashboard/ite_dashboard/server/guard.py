"""Same-origin enforcement, security headers and log redaction."""

import logging
import re
import traceback
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ite_dashboard.server import script

HEALTH_PATH = "/_stcore/health"
_LOCAL_HOST_PATTERN = re.compile(r"(localhost|127\.0\.0\.1)(:\d+)?")
_STREAMLIT_INLINE_SCRIPT_HASH = "sha256-THxz9J9+wf7rhwR2YkXJoSZ13UCmYyC+3lNDv2+8ugA="
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; font-src 'self' data:; style-src 'self' "
        f"'unsafe-inline'; script-src 'self' 'wasm-unsafe-eval' '{_STREAMLIT_INLINE_SCRIPT_HASH}' "
        f"'{script.SCRIPT_HASH}'; worker-src 'self' blob:; object-src 'none'; base-uri 'self'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
}


class SameOriginMiddleware:
    """ASGI middleware. Streamlit's Host and Origin checks cover only some routes and ignore ports.

    `origin` is the public address of a server behind a proxy. If None, Host must be loopback.
    """

    def __init__(self, app: ASGIApp, origin: str | None = None) -> None:
        self.app, self.origin = app, origin

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._is_same_origin(scope):
            await self.app(scope, receive, add_headers(send, _SECURITY_HEADERS))
        else:
            reason = f"This serves only its own pages, at {self.origin or '127.0.0.1'}."
            await build_rejection(scope, reason)(scope, receive, send)

    def _is_same_origin(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if self.origin and host == urlsplit(self.origin).netloc:
            return headers.get("origin") in (None, self.origin)
        if self.origin and scope["path"] != HEALTH_PATH:
            return False
        is_local = bool(_LOCAL_HOST_PATTERN.fullmatch(host))
        return is_local and headers.get("origin") in (None, f"http://{host}")


def add_headers(send: Send, headers: Mapping[str, str]) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            for name, value in headers.items():
                MutableHeaders(scope=message).append(name, value)
        await send(message)

    return send_with_headers


def build_rejection(scope: Scope, reason: str) -> ASGIApp:
    return WebSocketClose() if scope["type"] == "websocket" else PlainTextResponse(reason, 403)


def create_redacted_log_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    """Keep an exception's type and traceback. Its message could contain patient values."""
    record = logging.LogRecord(*args, **kwargs)
    if record.exc_info and (error := record.exc_info[1]):
        stack = "".join(traceback.format_tb(error.__traceback__))
        record.msg, record.args, record.exc_info = "%s in\n%s", (type(error).__name__, stack), None
    return record
