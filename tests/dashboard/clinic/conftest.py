"""The middleware wraps a stub app, so no request in these tests reaches Streamlit."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.session_auth import SessionAuthMiddleware
from ite_dashboard.server.guard import SameOriginMiddleware


async def echo_app(scope, receive, send):
    if scope["type"] == "http":
        await PlainTextResponse("page")(scope, receive, send)
        return
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send({"type": "websocket.send", "bytes": message["bytes"]})


@pytest.fixture
def start_clinic(write_settings):
    """Return a factory of test clients. Each has a new `Clinic` as its `clinic` attribute."""

    def create_client(extra="", sign_in=""):
        clinic = Clinic(write_settings(extra, sign_in=sign_in))
        origin = clinic.settings.origin
        client = TestClient(
            SameOriginMiddleware(SessionAuthMiddleware(echo_app, clinic), origin),
            origin,
            follow_redirects=False,
        )
        client.clinic = clinic
        return client

    return create_client


@pytest.fixture
def sign_in(provider):
    def run_flow(client, user="ada", path="/sign-in"):
        return client.get(provider.build_callback_url(client.get(path).headers["location"], user))

    return run_flow
