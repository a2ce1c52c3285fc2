"""Restrict the dashboard to the user who started it, with a token as Jupyter does. Other accounts
can connect to a loopback port, but cannot read that user's terminal or files."""

import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ite_dashboard.server.guard import (
    HEALTH_PATH,
    SameOriginMiddleware,
    add_headers,
    build_rejection,
)
from ite_dashboard.server.preloading import open_default_study, preload_dependencies, preload_shap
from ite_dashboard.server.serving import SiteConfig

_COOKIE_NAME = "ite-dashboard"
_DENIED_MESSAGE = (
    "This dashboard opens only for whoever started it. Use the whole address that "
    "ite-dashboard printed in its terminal, which is new at each start."
)
# Redirects a bookmark that lacks the base path. page.js saves that path in localStorage, which
# browsers isolate by port.
_REDIRECT_PATH = "/redirect.js"
_REDIRECT_SCRIPT = """if (localStorage.basePath && !/^\\/[0-9a-f]{32}/.test(location.pathname))
  location.replace(localStorage.basePath + location.pathname + location.search);"""
_DENIED_PAGE = f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Not allowed</title>
<script src="{_REDIRECT_PATH}"></script><p>{_DENIED_MESSAGE}</p></html>"""


def create_local_site(model_file: Path | None, open_browser: bool) -> SiteConfig:
    locked_model = None
    if model_file:
        locked_model = import_module("ite_dashboard.session.loading").read_model(model_file, True)
    loaders = [] if locked_model else [open_default_study]
    warm_up = threading.Thread(target=preload_dependencies, args=loaders, daemon=True)
    token, base_path = secrets.token_hex(24), f"/{secrets.token_hex(16)}"

    def render_page() -> None:
        warm_up.join()  # concurrent imports can expose a partially initialised module
        import_module("ite_dashboard.router").route_request(locked_model)
        if not locked_model:
            preload_shap()

    @contextmanager
    def on_start(server_url: str) -> Iterator[None]:
        url = f"{server_url}{base_path}/?token={token}"
        print(f"The dashboard is at {url}", flush=True)
        with _open_in_browser(url) if open_browser else nullcontext():
            warm_up.start()
            yield

    middleware = [
        Middleware(SameOriginMiddleware),
        Middleware(TokenAuthMiddleware, token, base_path),
    ]
    return SiteConfig(render_page, middleware, on_start, {"server.baseUrlPath": base_path})


class TokenAuthMiddleware:
    """ASGI middleware. A `token` query parameter sets a cookie that authenticates later requests.

    Browsers send a host's cookies to all of its ports, so the cookie is scoped to `base_path`.
    That path is random and is never sent to an unauthenticated client, so a server on another
    port cannot make the browser request it.
    """

    def __init__(self, app: ASGIApp, token: str, base_path: str) -> None:
        self.app, self.token, self.base_path = app, token, base_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        if scope["path"] == HEALTH_PATH:
            await self.app({**scope, "path": self.base_path + HEALTH_PATH}, receive, send)
            return
        request, app = HTTPConnection(scope), self.app
        is_navigation = scope["type"] == "http" and "text/html" in request.headers.get("accept", "")
        if scope["type"] == "http" and scope["path"] == _REDIRECT_PATH:
            app = Response(_REDIRECT_SCRIPT, media_type="text/javascript")
        elif self._is_valid_token(request.query_params.get("token", "")):
            # Lax, since a Strict cookie is withheld on the navigation from a file: URL.
            cookie = f"{_COOKIE_NAME}={self.token}; Path={self.base_path}; HttpOnly; SameSite=Lax"
            send = add_headers(send, {"Set-Cookie": cookie})
            if is_navigation:  # remove the token from the address bar
                app = RedirectResponse(request.url.remove_query_params("token"), 303)
        elif not self._is_valid_token(request.cookies.get(_COOKIE_NAME, "")):
            app = (
                HTMLResponse(_DENIED_PAGE, 403)
                if is_navigation
                else build_rejection(scope, _DENIED_MESSAGE)
            )
        await app(scope, receive, send)

    def _is_valid_token(self, candidate: str) -> bool:
        return secrets.compare_digest(candidate.encode(), self.token.encode())


@contextmanager
def _open_in_browser(url: str) -> Iterator[None]:
    """Pass `url` through a private file, since every account can read a command line."""
    with tempfile.TemporaryDirectory(prefix="ite-dashboard-") as directory:
        page = Path(directory, "open.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={url}">')
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
