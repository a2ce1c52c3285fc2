import os
import re
import shutil
import subprocess
import sysconfig
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browser.reruns import RerunTracker
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 60_000
_ADDRESS_PATTERN = r"(http://127\.0\.0\.1:\d+(?:/[0-9a-f]{32})?)\S*"
expect.set_options(timeout=TIMEOUT_MS)


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


class ServerProcess:
    """An `ite-dashboard` subprocess on a free port.

    `address` is the printed URL, including the token, and `url` is its base URL.
    """

    def __init__(self, workspace, *arguments, open_browser=False):
        command = shutil.which("ite-dashboard", path=sysconfig.get_path("scripts"))
        flags = ["--port", "0"] if open_browser else ["--port", "0", "--no-browser"]
        self.process = subprocess.Popen(
            [command, *flags, *map(str, arguments)],
            env=os.environ | {"ITE_WORKSPACE": str(workspace)},
            stdout=subprocess.PIPE,
            text=True,
        )
        # Terminating a server that prints no address closes its stdout, which ends the read.
        watchdog = threading.Timer(TIMEOUT_MS / 1000, self.process.terminate)
        watchdog.start()
        matches = (re.search(_ADDRESS_PATTERN, line) for line in self.process.stdout)
        match = next(filter(None, matches), None)
        watchdog.cancel()
        assert match, f"ite-dashboard printed no address within {TIMEOUT_MS} ms."
        self.address, self.url = match.group(0, 1)

    def authenticate(self, page):
        """Set the token cookie in the context of `page`, which grants access to all of `url`."""
        page.request.head(self.address)
        return self

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=30)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    server = ServerProcess(tmp_path_factory.mktemp("served"))
    yield server
    server.stop()


@pytest.fixture
def server(shared_server, page):
    return shared_server.authenticate(page)


@pytest.fixture
def launch_server():
    """Return a factory of servers on the test's workspace, with no page authenticated."""
    servers = []

    def start(*arguments, **options):
        servers.append(ServerProcess(os.environ["ITE_WORKSPACE"], *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.stop()


@pytest.fixture
def start_server(launch_server, page):
    """Return a factory of servers with `page` authenticated: `start_server("--model", path)`."""
    return lambda *arguments: launch_server(*arguments).authenticate(page)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        # With no Chromium on PATH this is Playwright's own: `playwright install chromium`.
        # Emulating a GPU in software takes longer than drawing without one.
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def new_page(browser):
    """Return a factory of pages, each in a new browser context.

    Any request to a non-loopback host fails the test, even one that the CSP blocks.
    """
    contexts, external_urls = [], []

    def is_external(url):
        parts = urlsplit(url)
        return parts.scheme not in ("data", "blob", "file") and parts.hostname != "127.0.0.1"

    def open_tab(**options):
        context = browser.new_context(viewport={"width": 1280, "height": 1000}, **options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MS)
        context.route(is_external, lambda route: route.abort())
        context.on(
            "request",
            lambda request: is_external(request.url) and external_urls.append(request.url),
        )
        return context.new_page()

    yield open_tab
    for context in contexts:
        context.close()
    assert not external_urls


@pytest.fixture
def rerun_tracker(new_page):
    return RerunTracker(new_page())


@pytest.fixture
def page(rerun_tracker):
    return rerun_tracker.page


@pytest.fixture
def wait_until_idle(page, rerun_tracker):
    """Return a function that waits for the rerun to finish and asserts that no error is shown."""

    def wait():
        expect(page.locator(".st-key-study-mark")).to_be_visible()
        rerun_tracker.wait_until_idle(TIMEOUT_MS)
        expect(page.get_by_test_id("stApp")).to_have_attribute(
            "data-test-script-state", "notRunning"
        )
        expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
        assert page.locator("[class*=st-key-fault-]").count() == 0

    return wait


@pytest.fixture
def select_options(page, wait_until_idle):
    def select(label, *options):
        for option in options:
            page.get_by_role("combobox", name=label).click()
            page.get_by_role("combobox", name=label).fill(option)
            page.get_by_role("option", name=option, exact=True).click()
            wait_until_idle()
        page.get_by_role("combobox", name=label).blur()

    return select


@pytest.fixture
def open_page(page, wait_until_idle):
    def navigate(name):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
        wait_until_idle()

    return navigate


@pytest.fixture
def start_training(page, select_options, open_page):
    def start(estimator):
        open_page("Models")
        select_options("Estimators", estimator)
        page.get_by_role("button", name="Remove auto").click()
        page.get_by_role("combobox", name="Estimators").blur()
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()

    return start
