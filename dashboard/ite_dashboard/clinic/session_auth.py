"""Route and authenticate every request. Unlisted routes are denied, including Streamlit's upload
and media routes: a page sends its files over its own WebSocket."""

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ite_dashboard.clinic import endpoint, sign_in
from ite_dashboard.clinic.clinic import RESEARCH_USE_NOTICE, Clinic
from ite_dashboard.clinic.session_socket import SessionSocket
from ite_dashboard.clinic.status_pages import SIGN_IN_PATH
from ite_dashboard.server.guard import HEALTH_PATH, add_headers, build_rejection

SESSION_HEADER = "x-ite-sign-in"
WATCH_PATH = "/watch.js"
_STATIC_PREFIX = "/static/"
_STREAMLIT_PATHS = ("/", "/favicon.png", "/_stcore/host-config")
# Closing the socket would leave the patient on the screen, so each tab polls this script's URL,
# which names the session that rendered the tab. Browsers throttle timers in hidden tabs. During
# sign-out, a second navigation would cancel the one that leads to the provider's logout URL.
_WATCH_SCRIPT = f"""window.sessionWatcher ??= ((url) => {{
  let isSigningOut = false;
  const checkSession = async () => {{
    const response = await fetch(url, {{method: "HEAD"}});
    if (response.status === 403 && !isSigningOut) location.replace("{sign_in.SIGNED_OUT_PATH}");
  }};
  addEventListener("submit", ({{target}}) => {{
    if (!target.matches(".sign-out")) return;
    isSigningOut = true;
    setTimeout(() => (isSigningOut = false), 5000);
  }}, true);
  document.addEventListener("visibilitychange", checkSession);
  return setInterval(checkSession, 2000);
}})(document.currentScript.src);"""


class SessionAuthMiddleware:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, clinic: Clinic) -> None:
        self._streamlit, self._clinic = app, clinic
        self._sign_in, self._endpoint = sign_in.SignInRoutes(clinic), endpoint.PredictionApi(clinic)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == HEALTH_PATH:
            await self._streamlit(scope, receive, send)
            return
        if not scope["path"].startswith(_STATIC_PREFIX):
            send = add_headers(send, {"Cache-Control": "no-store"})
        await self._select_app(HTTPConnection(scope))(scope, receive, send)

    def _select_app(self, request: HTTPConnection) -> ASGIApp:
        scope, path = request.scope, request.scope["path"]
        if path in sign_in.PUBLIC_PATHS:
            return self._sign_in.app
        if path.startswith(endpoint.API_PREFIX):
            return self._endpoint.app
        session_id = self._sign_in.get_session_id(request)
        if not self._clinic.get_principal(session_id):
            if path == "/" and scope["type"] == "http":
                location = request.url.replace(scheme="", netloc="", path=SIGN_IN_PATH)
                return RedirectResponse(location, 303)
            return build_rejection(scope, f"Sign in first. {RESEARCH_USE_NOTICE}")
        if scope["type"] == "websocket" and path == "/_stcore/stream":
            return self._serve_socket
        if path == WATCH_PATH and request.query_params.get("session", session_id) == session_id:
            return Response(_WATCH_SCRIPT, media_type="text/javascript")
        if path in _STREAMLIT_PATHS or path.startswith(_STATIC_PREFIX):
            return self._streamlit
        return build_rejection(
            scope, f"There is nothing for you at this address. {RESEARCH_USE_NOTICE}"
        )

    async def _serve_socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        session_id = self._sign_in.get_session_id(HTTPConnection(scope))
        # Streamlit exposes this in st.user, and lets no other session resume the tab's state.
        MutableHeaders(scope=scope)[SESSION_HEADER] = session_id
        socket = SessionSocket(self._clinic, session_id, receive, send)
        await self._streamlit(scope, socket.receive, socket.send)
