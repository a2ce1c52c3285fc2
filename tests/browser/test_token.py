"""Token authentication of the local dashboard. An anonymous client lacks the printed URL."""

import stat
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import psutil
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

requires_posix = pytest.mark.skipif(not psutil.POSIX, reason="uses a shell script and file modes")


def test_anonymous_client_is_denied_pages_sockets_uploads_and_downloads(
    server, page, wait_until_idle, browser
):
    page.goto(server.url)
    with page.expect_download() as download:
        page.get_by_role("button", name="Page to print").click()
    assert download.value.url.startswith("blob:")  # sent over the WebSocket, so it has no URL
    assert page.request.get(server.url).ok

    with browser.new_context() as anonymous:
        for address in (server.url, f"{server.url}/data?token=é", f"{server.url}/media/a.html"):
            response = anonymous.request.get(address)
            assert response.status == 403 and "whoever started it" in response.text()
        upload = anonymous.request.put(f"{server.url}/_stcore/upload_file/a/b")
        assert "whoever started it" in upload.text()
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"{server.url.replace('http', 'ws')}/_stcore/stream", proxy=None).close()


@requires_posix
def test_browser_is_authenticated_without_token_on_command_line(
    launch_server, server, page, wait_until_idle, tmp_path, monkeypatch
):
    program, arguments_file = tmp_path / "browser", tmp_path / "arguments"
    program.write_text(
        f'#!/bin/sh\necho "$@" > {program}.part && mv {program}.part {arguments_file}\n'
    )
    program.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(program))
    second_server = launch_server(open_browser=True)
    for _ in range(600):
        if not arguments_file.exists():
            time.sleep(0.1)
    opened_url = arguments_file.read_text().strip()
    assert second_server.address.partition("token=")[2] not in opened_url
    file = Path(url2pathname(urlsplit(opened_url).path))
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700

    assert page.request.get(second_server.url).status == 403  # cookies are per server
    page.goto(opened_url)
    wait_until_idle()
    assert page.url == f"{second_server.url}/"
    page.reload()
    wait_until_idle()
    tab = page.context.new_page()
    tab.goto(f"{second_server.url}/evidence")
    expect(tab.get_by_role("heading", name="Evidence", exact=True)).to_be_visible()
    assert page.request.get(server.url).ok  # the first server's cookie is intact
    second_server.stop()
    assert not file.exists()


@requires_posix
def test_large_upload_is_not_spooled_to_temporary_directory(
    start_server, page, tmp_path, monkeypatch
):
    (temp_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp_directory))
    log = tmp_path / "open.log"
    # A spooled file has no name, so an audit hook logs every open() under TMPDIR.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def log_open(event, args):\n"
        f"    if event == 'open' and str(args[0]).startswith({str(temp_directory)!r}):\n"
        f"        print(args[0], file=open({str(log)!r}, 'a'), flush=True)\n"
        "sys.addaudithook(log_open)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    page.goto(f"{start_server().url}/data")
    file_input = page.locator("input[type=file]").last
    expect(file_input).to_be_attached()
    log.write_text("")
    rows = b"arm,comment\n" + (b"A," + b"x" * 2000 + b"\n") * 1000
    with page.expect_response("**/upload_file/**") as upload:
        file_input.set_input_files({"name": "big.csv", "mimeType": "text/csv", "buffer": rows})
    assert upload.value.ok
    assert log.read_text() == ""


def test_cookie_is_not_sent_to_other_ports(server, page, provider):
    page.goto(server.address)
    expect(page.locator(".st-key-study-mark")).to_be_visible()
    token = server.address.partition("token=")[2]
    assert token in str(page.context.cookies())
    with page.expect_request(f"{provider.url}/logout") as request:
        page.goto(f"{provider.url}/logout")  # the mock stands for any other local server
    headers = str(request.value.all_headers())
    assert token not in headers and urlsplit(server.url).path not in headers


def test_url_without_base_path_works_only_in_an_authenticated_browser(server, page, new_page):
    base_path = urlsplit(server.url).path
    origin = server.url.removesuffix(base_path)
    page.goto(server.url)
    page.wait_for_function("() => localStorage.basePath")
    page.goto(f"{origin}/evidence", wait_until="commit")
    expect(page.get_by_role("heading", name="Evidence", exact=True)).to_be_visible()

    anonymous = new_page()
    anonymous.goto(f"{origin}/evidence")
    expect(anonymous.get_by_text("whoever started it")).to_be_visible()
    assert anonymous.request.get(f"{origin}/_stcore/health").text() == "ok"
    for path in ("/", "/redirect.js", "/_stcore/health", "/_stcore/health/"):
        response = anonymous.request.get(origin + path, max_redirects=0)
        assert base_path not in response.text() + str(response.headers)
