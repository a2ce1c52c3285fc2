"""Regenerate the manual's screenshots by following docs/tutorial.md in Chromium.

Run it from the repository's root: python -m scripts.screenshots
"""

import subprocess
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import Locator, Page

from benchmarks.browser_timing import (
    SCRIPTS_DIRECTORY,
    open_page,
    run_dashboard,
    time_until_text,
    upload_file,
)

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def wait_until_idle(page: Page) -> None:
    page.wait_for_timeout(1000)  # a rerun starts a moment after its input
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_function("!document.querySelector('[data-testid=stSkeleton]')")
    page.wait_for_timeout(1000)  # for fonts and transitions


def click_and_wait(page: Page, target: Locator) -> None:
    target.click()
    wait_until_idle(page)


def save_image(name: str, image_bytes: bytes) -> None:
    """Save `image_bytes` as `name`, quantised to 256 colours, which takes a third of the space."""
    Image.open(BytesIO(image_bytes)).convert("RGB").quantize().save(
        DOCS_DIRECTORY / name, optimize=True
    )


def capture_screenshot(page: Page, name: str, height: int) -> None:
    page.mouse.move(0, 0)
    wait_until_idle(page)
    save_image(name, page.screenshot(clip={"x": 0, "y": 0, "width": 1366, "height": height}))


def set_up_study(page: Page, directory: Path) -> None:
    for name, options in {"stroke.csv": [], "setup.json": ["--setup"]}.items():
        command = [str(SCRIPTS_DIRECTORY / "ite"), "datasets", "stroke", *options]
        (directory / name).write_bytes(subprocess.check_output(command))
    open_page(page, "Data")
    upload_file(page, directory / "stroke.csv", "Setting up")
    click_and_wait(page, page.get_by_role("button", name="Use a saved set-up"))
    file_input = page.get_by_test_id("stPopoverBody").locator("input[type=file]")
    time_until_text(
        page, lambda: file_input.set_input_files(directory / "setup.json"), "Each of these was"
    )
    page.keyboard.press("Escape")
    for question in page.get_by_role("radiogroup", name="followed for the same time").all():
        click_and_wait(page, question.get_by_text("Yes", exact=True))
    click_and_wait(page, page.get_by_text("Each of these was known"))
    heading = page.get_by_role("heading", name="5. Check and save")
    box = page.get_by_test_id("stVerticalBlock").filter(has=heading).last
    save_image("tutorial-check.png", box.screenshot())
    click_and_wait(page, page.get_by_role("button", name="save the study"))


def train_model(page: Page) -> None:
    open_page(page, "Models")
    click_and_wait(page, page.get_by_role("button", name="Remove auto"))
    estimators = page.get_by_role("combobox", name="Estimators")
    estimators.fill("linear")
    click_and_wait(page, page.get_by_role("option", name="linear", exact=True))
    estimators.blur()
    train_button = page.get_by_role("button", name="Train", exact=True)
    time_until_text(page, train_button.click, "linear with seed 0")


def capture_result_pages(page: Page) -> None:
    open_page(page, "Evidence")
    capture_screenshot(page, "tutorial-evidence.png", 690)
    open_page(page, "Population")
    capture_screenshot(page, "tutorial-population.png", 680)
    open_page(page, "Patient")
    record = page.get_by_role("textbox", name="Record")
    record.fill("1000")
    record.press("Enter")
    record.blur()
    capture_screenshot(page, "tutorial-patient.png", 768)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        run_dashboard(Path(directory, "workspace")) as server,
    ):
        tab = server.open_tab()
        tab.set_default_timeout(90_000)
        capture_screenshot(tab, "patient.png", 768)
        set_up_study(tab, Path(directory))
        train_model(tab)
        capture_result_pages(tab)
