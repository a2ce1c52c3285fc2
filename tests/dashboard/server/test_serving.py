import logging
import socket
from inspect import signature
from unittest.mock import Mock

import pytest
from starlette.formparsers import MultiPartParser
from streamlit import net_util
from streamlit.web.server.server_util import is_url_from_allowed_origins
from streamlit.web.server.starlette import starlette_server

from ite_dashboard.server import serving


def test_listener_matches_streamlit_signature_and_sets_tcp_nodelay():
    actual, expected = (
        signature(bind) for bind in (serving._create_listener, starlette_server._bind_socket)
    )
    assert list(actual.parameters) == list(expected.parameters)
    with (
        serving._create_listener(serving.LOOPBACK_ADDRESS, 0, 1) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_serve_disables_streamlit_address_lookups(monkeypatch):
    """The lookups are stubbed, so a regression fails the test without any network request."""
    for name in ("get_external_ip", "get_internal_ip"):
        monkeypatch.setattr(net_util, name, lambda: pytest.fail("an address was looked up"))
    # Restore the other globals that serve() replaces.
    monkeypatch.setattr(starlette_server, "_bind_socket", starlette_server._bind_socket)
    monkeypatch.setattr(MultiPartParser, "spool_max_size", MultiPartParser.spool_max_size)
    monkeypatch.setattr(logging, "setLogRecordFactory", Mock())
    monkeypatch.setattr(serving.st, "App", Mock())
    serving.serve_site(serving.SiteConfig(Mock(), [], Mock()), 0)
    assert not is_url_from_allowed_origins("http://example.invalid")
