import json
import time
from html import unescape
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from starlette.websockets import WebSocketDisconnect
from streamlit.proto.BackMsg_pb2 import BackMsg

from ite_dashboard.clinic.sessions import hash_secret

SOCKET_URL = "wss://ite.hospital.example/_stcore/stream"


@pytest.fixture
def advance_clock(monkeypatch):
    def advance_minutes(minutes):
        new_time = time.time() + 60 * minutes
        monkeypatch.setattr(time, "time", lambda: new_time)

    return advance_minutes


def is_signed_in(client):
    return client.get("/").status_code == 200


def test_anonymous_client_reaches_only_health_check(start_clinic):
    client = start_clinic()
    assert client.get("/_stcore/health", headers={"host": "127.0.0.1:8501"}).status_code == 200
    assert client.get("/?model=heart").headers["location"] == "/sign-in?model=heart"
    for path in ("/static/js/a.js", "/media/a.html", "/_stcore/host-config", "/index.html"):
        assert client.get(path).status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(SOCKET_URL):
        pass


def test_sign_in_redirects_to_model_and_grants_only_page_routes(start_clinic, sign_in):
    client = start_clinic()
    response = sign_in(client, path="/sign-in?model=heart")
    assert response.headers["location"] == "/?model=heart"
    assert all(flag in response.headers["set-cookie"] for flag in ("__Host-", "HttpOnly", "Secure"))
    assert client.get("/").headers["cache-control"] == "no-store"
    assert client.put("/_stcore/upload_file/a/b").status_code == 403
    assert client.get("/_stcore/metrics").status_code == 403
    assert client.get("/media/a.html").status_code == 403
    assert client.get("/api/v1/models").status_code == 401
    assert client.get("/", headers={"host": "127.0.0.1:8501"}).status_code == 403
    assert client.post("/sign-out", headers={"origin": "https://other.example"}).status_code == 403
    assert is_signed_in(client)


@pytest.mark.parametrize(("user", "status"), [("ben", 303), ("eve", 403), ("unverified", 403)])
def test_only_users_matching_a_rule_are_authorised(start_clinic, sign_in, user, status):
    client = start_clinic()
    assert sign_in(client, user).status_code == status
    assert is_signed_in(client) == (status == 303)


@pytest.mark.parametrize(
    "claims", [{"exp": 1}, {"aud": "other"}, {"iss": "https://other.example"}, {"nonce": "old"}, {}]
)
def test_id_token_with_invalid_claim_or_signature_is_rejected(
    start_clinic, sign_in, provider, claims
):
    provider.claims, provider.signing_key = claims, provider.key if claims else provider.other_key
    client = start_clinic()
    assert sign_in(client).status_code == 401
    assert not is_signed_in(client)


def test_callback_is_single_use_and_bound_to_initiating_browser(start_clinic, provider):
    client = start_clinic()
    callback_url = provider.build_callback_url(client.get("/sign-in").headers["location"], "ada")
    pending_cookies = dict(client.cookies)
    client.cookies.clear()
    assert client.get(callback_url).status_code == 401
    for status in (303, 401):
        client.cookies = pending_cookies
        assert client.get(callback_url).status_code == status
    assert not is_signed_in(client)


def test_provider_outage_blocks_new_sessions_only(start_clinic, sign_in, provider):
    signed_in_client, pending_client = start_clinic(), start_clinic()
    sign_in(signed_in_client)
    callback_url = provider.build_callback_url(
        pending_client.get("/sign-in").headers["location"], "ada"
    )
    provider.in_maintenance = True
    assert pending_client.get("/sign-in").status_code == 503
    provider.stop()
    for response in (pending_client.get(callback_url), pending_client.get("/sign-in")):
        assert response.status_code == 503 and "provider cannot be reached" in response.text
    assert is_signed_in(signed_in_client) and not is_signed_in(pending_client)


def test_session_survives_restart_but_not_rule_removal(start_clinic, sign_in):
    first, second = start_clinic(), start_clinic()
    sign_in(first)
    second.cookies = first.cookies
    assert is_signed_in(second)
    del second.clinic.settings.allow[0]
    assert not is_signed_in(second)


def test_sign_out_closes_socket_and_sets_prompt_login(start_clinic, sign_in):
    client = start_clinic(sign_in="reauthenticate = false")
    assert "prompt=login" not in client.get("/sign-in").headers["location"]
    sign_in(client)
    with client.websocket_connect(SOCKET_URL) as socket:
        socket.send_bytes(b"")
        assert socket.receive_bytes() == b""
        client.post("/sign-out")
        socket.send_bytes(b"")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_bytes()
    assert not is_signed_in(client)
    assert "prompt=login" in client.get("/sign-in").headers["location"]


def test_only_socket_input_resets_idle_timeout(start_clinic, sign_in, advance_clock):
    client = start_clinic("idle_minutes = 10")
    sign_in(client)
    with client.websocket_connect(SOCKET_URL) as socket:
        advance_clock(9)
        socket.send_bytes(b"")
        socket.receive_bytes()
        advance_clock(9)
        assert client.head("/watch.js").status_code == 200
        advance_clock(2)
        assert client.head("/watch.js").status_code == 403
        socket.send_bytes(b"")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_bytes()


def test_session_expires_after_twelve_hours(start_clinic, sign_in, advance_clock):
    client = start_clinic("idle_minutes = 1000")
    sign_in(client)
    advance_clock(719)
    assert is_signed_in(client)
    advance_clock(2)
    assert not is_signed_in(client)


def test_model_removal_turns_fragment_rerun_into_full_rerun(start_clinic, sign_in, tmp_path):
    client, request = start_clinic(), BackMsg(rerun_script={"fragment_id": "slider"})
    sign_in(client)
    with client.websocket_connect(SOCKET_URL) as socket:
        socket.send_bytes(request.SerializeToString())
        assert BackMsg.FromString(socket.receive_bytes()) == request
        (tmp_path / "models" / "heart.ite").unlink()
        socket.send_bytes(request.SerializeToString())
        assert BackMsg.FromString(socket.receive_bytes()) == BackMsg(rerun_script={})


def test_new_browser_session_forces_reauthentication(start_clinic):
    query = parse_qs(urlsplit(start_clinic().get("/sign-in").headers["location"]).query)
    assert (query["prompt"], query["max_age"]) == (["login"], ["0"])


def test_sign_out_navigates_to_end_session_endpoint(start_clinic, sign_in, provider, tmp_path):
    provider.metadata["end_session_endpoint"] = f"{provider.url}/logout"
    client = start_clinic()
    sign_in(client)
    provider.stop()
    assert f"url={provider.url}/logout?id_token_hint=ey" in unescape(client.post("/sign-out").text)
    assert not any((tmp_path / "state" / "sessions").iterdir())


@pytest.mark.parametrize("next_user", ["ben", "eve"])
def test_next_sign_in_ends_previous_session_and_its_tabs(start_clinic, sign_in, next_user):
    client = start_clinic()
    sign_in(client)
    session_id = hash_secret(client.cookies["__Host-ite"])
    assert client.head(f"/watch.js?session={session_id}").status_code == 200
    sign_in(client, next_user)
    assert client.head(f"/watch.js?session={session_id}").status_code == 403
    assert client.clinic.get_principal(session_id) is None


def test_session_ends_when_provider_settings_change(start_clinic, sign_in):
    before, after = start_clinic(sign_in="trust_emails = true"), start_clinic()
    sign_in(before)
    after.cookies = before.cookies
    assert is_signed_in(before) and not is_signed_in(after)


@pytest.mark.parametrize("is_read_only", [False, True])
def test_sign_out_ends_session_when_writes_fail(
    start_clinic, sign_in, tmp_path, monkeypatch, is_read_only
):
    def raise_os_error(*args, **kwargs):
        raise OSError(30, "Read-only file system")

    client, audit_log = start_clinic(), tmp_path / "state" / "audit.log"
    sign_in(client)
    assert json.loads(audit_log.read_text())["event"] == "signed_in"
    cookies = dict(client.cookies)
    audit_log.unlink()
    audit_log.mkdir()
    with monkeypatch.context() as patch:
        if is_read_only:
            patch.setattr(Path, "unlink", raise_os_error)
        assert client.post("/sign-out").status_code == 303
    client.cookies = cookies
    assert not is_signed_in(client)
    client.cookies.clear()
    assert sign_in(client).status_code == 503
    assert not is_signed_in(client)
