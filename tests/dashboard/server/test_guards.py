"""The middleware wraps a stub app, so no foreign Origin reaches Streamlit."""

import logging
import socket

import pytest
from anyio.from_thread import start_blocking_portal
from starlette.responses import PlainTextResponse

from ite_core.reporting.charts.style import escape_plotly_text
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.launcher import main
from ite_dashboard.server.guard import SameOriginMiddleware, create_redacted_log_record


def send_request(scope_type, **headers):
    reached, sent = [], []

    async def stub(scope, receive, send):
        reached.append(scope)
        await PlainTextResponse("page")(scope, receive, send)

    async def send(message):
        sent.append(message)

    scope = {"type": scope_type, "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
    with start_blocking_portal() as portal:  # Playwright may hold this thread's event loop
        portal.call(SameOriginMiddleware(stub), scope, None, send)
    return bool(reached), sent[0]


@pytest.mark.parametrize("scope_type", ["http", "websocket"])
@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"host": "example.invalid:8501"},
        {"host": "localhost.example.invalid"},
        {"host": "127.0.0.1:8501", "origin": "http://example.invalid"},
        {"host": "127.0.0.1:8501", "origin": "http://127.0.0.1:3000"},
        {"host": "127.0.0.1:8501", "origin": "null"},
    ],
)
def test_foreign_host_or_origin_is_rejected(scope_type, headers):
    reached, response = send_request(scope_type, **headers)
    assert not reached
    assert response.get("status") == 403 or response["type"] == "websocket.close"


@pytest.mark.parametrize("host", ["127.0.0.1:8501", "localhost:9000"])
def test_same_origin_response_has_content_security_policy(host):
    reached, response = send_request("http", host=host, origin=f"http://{host}")
    assert reached
    assert b"default-src 'self'" in dict(response["headers"])[b"content-security-policy"]


def test_log_record_keeps_traceback_and_drops_exception_message():
    secret = "".join(["Jane ", "Roe"])
    try:
        float(secret)
    except ValueError as error:
        record = create_redacted_log_record(
            "", logging.ERROR, "", 0, "Uncaught", (), (ValueError, error, None)
        )
    logged = logging.Formatter().format(record)
    assert "ValueError" in logged and "test_guards.py" in logged
    assert secret not in logged


def test_markup_is_escaped_for_pages_and_for_charts():
    assert escape_markdown("![a](b)\n# $5") == r"\!\[a\]\(b\) \# \$5"
    assert escape_plotly_text('<a href="x">%{y}') == '&lt;a href="x"&gt;&#37;{y}'


def test_invalid_model_file_exits_before_binding(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("a port was opened"))
    (tmp_path / "cut.ite").write_bytes(b"PK")
    assert main(["--model", str(tmp_path / "cut.ite")]) == 2
    assert "not a model file" in capsys.readouterr().err
    assert main(["--model", str(tmp_path / "absent.ite")]) == 2
    assert "Cannot open" in capsys.readouterr().err
