"""Time dashboard actions in Chromium, from the input event until the chart is redrawn."""

import os
import re
import shutil
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

import psutil
from playwright.sync_api import Browser, Locator, Page, sync_playwright

SCRIPTS_DIRECTORY = Path(sysconfig.get_path("scripts"))
PAGES = ("Population", "Evidence", "Explain", "Compare", "Data", "Models")
RESULTS_SELECTOR = ".st-key-patient-results .aid"
EXPLANATION_SELECTOR = ".st-key-why .factors"
_IDLE_SELECTOR = '[data-test-script-state="notRunning"]'
_TIMEOUT_SECONDS = 300
_IS_RENDERED_JS = """idle => document.querySelector(idle)
  && !document.querySelector("[data-testid=stSkeleton]")
  && [...document.querySelectorAll("[data-testid=stPlotlyChart]")]
    .every(each => !each.checkVisibility() || each.querySelector(".main-svg"))"""
_WATCH_TEXT_JS = """selector => {
  const text = () => [...document.querySelectorAll(selector)].map(each => each.textContent).join();
  const before = text();
  let start;
  for (const kind of ["keydown", "click"])
    addEventListener(kind, event => start ??= event.timeStamp, {capture: true, once: true});
  window.changed = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`${selector} did not change in 30 s`)), 30000);
    const poll = () => start && text() && text() !== before
      ? resolve((performance.now() - start) / 1000) : requestAnimationFrame(poll);
    poll();
  });
}"""


@dataclass(frozen=True)
class DashboardServer:
    url: str  # includes the access token
    process: psutil.Process
    browser: Browser
    start_time: float

    def open_tab(self, path: str = "", ready_selector: str = EXPLANATION_SELECTOR) -> Page:
        page = self.browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(_TIMEOUT_SECONDS * 1000)
        page.request.head(self.url)  # sets the authentication cookie
        page.goto(urljoin(self.url, "./" + path.lstrip("/")))
        page.wait_for_selector(ready_selector)
        return page

    @property
    def memory_megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def run_dashboard(workspace: Path) -> Iterator[DashboardServer]:
    """Start the dashboard server. The browser is launched first, so its start-up is not timed."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        start_time = time.perf_counter()
        server = subprocess.Popen(
            [SCRIPTS_DIRECTORY / "ite-dashboard", "--no-browser", "--port", "0"],
            env=os.environ | {"ITE_WORKSPACE": str(workspace), "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            url_matches = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in server.stdout)
            yield DashboardServer(
                next(filter(None, url_matches))[0], psutil.Process(server.pid), browser, start_time
            )
        finally:
            browser.close()
            server.terminate()
            server.wait()


def time_slider_move(page: Page, move_index: int, selector: str = EXPLANATION_SELECTOR) -> float:
    return time_concurrent_slider_moves([page], move_index, selector)[0]


def time_concurrent_slider_moves(
    pages: Sequence[Page], move_index: int, selector: str = EXPLANATION_SELECTOR
) -> list[float]:
    """Move a slider in all `pages` concurrently, and return each page's latency in seconds."""
    for page in pages:
        _watch_text_change(page, selector)
        page.get_by_role("slider").first.focus()
    for page in pages:
        page.keyboard.press(("PageUp", "PageDown")[move_index % 2])
    return [page.evaluate("window.changed") for page in pages]


def time_field_edit(
    page: Page, label: str, value: int, selector: str = EXPLANATION_SELECTOR
) -> float:
    """Type `value` into the field `label`, and return the seconds since the last keystroke."""
    field, digits = page.get_by_role("textbox", name=label), str(value)
    field.fill(digits[:-1])
    page.wait_for_selector("body:not([data-typing])", state="attached")
    _watch_text_change(page, selector)
    field.press(digits[-1])
    return page.evaluate("window.changed")


def time_next_patient(page: Page, selector: str = RESULTS_SELECTOR) -> float:
    _watch_text_change(page, selector)
    page.get_by_role("button", name="Next").click()
    return page.evaluate("window.changed")


def open_page(page: Page, name: str) -> float:
    link = page.get_by_role("link", name=name, exact=True)
    return _time_until_rendered(page, link.click, page.get_by_role("heading", name=name, level=1))


def open_tab(page: Page, name: str) -> float:
    content = page.get_by_role("tabpanel", name=name).get_by_test_id("stElementContainer")
    return _time_until_rendered(page, page.get_by_role("tab", name=name).click, content)


def time_training(page: Page) -> float:
    button = page.get_by_role("button", name="Train", exact=True)
    return time_until_text(page, button.click, "Training finished")


def upload_file(page: Page, file: Path, text: str) -> float:
    """Upload `file` to the page's last file input, and return the seconds until `text` appears."""
    file_input = page.locator("input[type=file]").last
    return time_until_text(page, lambda: file_input.set_input_files(file), text)


def time_until_text(page: Page, action: Callable[[], None], text: str) -> float:
    return _time_until_rendered(page, action, page.get_by_text(text))


def _time_until_rendered(page: Page, action: Callable[[], None], ready_locator: Locator) -> float:
    """Time `action` until `ready_locator` matches, the script is idle and all charts are drawn."""
    page.wait_for_selector(_IDLE_SELECTOR)
    start = time.perf_counter()
    action()
    # Poll manually: Playwright's wait backs off to 500 ms, which would inflate the measurement.
    while not ready_locator.count():
        if time.perf_counter() - start > _TIMEOUT_SECONDS:
            raise TimeoutError(f"{ready_locator} did not appear within {_TIMEOUT_SECONDS} s.")
        page.wait_for_timeout(20)
    page.wait_for_function(_IS_RENDERED_JS, arg=_IDLE_SELECTOR)
    return time.perf_counter() - start


def _watch_text_change(page: Page, selector: str) -> None:
    page.wait_for_selector(_IDLE_SELECTOR)
    page.evaluate(_WATCH_TEXT_JS, selector)
