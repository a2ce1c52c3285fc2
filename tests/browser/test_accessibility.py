"""Run axe-core on every page and tab, excluding Streamlit's built-in widgets."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ite_dashboard.router import PAGES

pytestmark = pytest.mark.slow

CONTENT_SELECTOR = ".stHtml, .stMarkdown, .stHeading, .stAlert"
AXE_OPTIONS = {"resultTypes": ["violations"]}
MAX_RIGHT_EDGE_JS = "nodes => Math.max(...nodes.map(node => node.getBoundingClientRect().right))"


def find_serious_violations(page, selector=CONTENT_SELECTOR):
    violations = Axe().run(page, selector, AXE_OPTIONS).response["violations"]
    return [
        (violation["id"], node["html"][:200])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


@pytest.mark.parametrize("name", PAGES)
def test_pages_and_tabs_have_no_serious_violations(server, page, wait_until_idle, name):
    page.goto(server.url if name == PAGES[0] else f"{server.url}/{name}")
    wait_until_idle()
    violations = find_serious_violations(page)
    for tab in page.get_by_role("tab", selected=False).element_handles():
        if tab.is_visible():
            tab.click()
            wait_until_idle()
            violations += find_serious_violations(page)
    assert violations == []


@pytest.mark.parametrize(("study", "scheme"), [("stroke", "dark"), ("breast-cancer", "light")])
def test_icon_arrays_and_curves_are_accessible_on_mobile(
    server, page, wait_until_idle, study, scheme
):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}/?open={study}")
    page.get_by_text("All the figures").click()
    expect(page.locator("table.aid").first).to_be_visible()
    wait_until_idle()
    assert find_serious_violations(page) == []
    assert page.locator(".aid *").evaluate_all(MAX_RIGHT_EDGE_JS) <= 390
    aria_labels = page.locator("[aria-label]").evaluate_all(
        "nodes => nodes.map(node => node.ariaLabel)"
    )
    assert [name for name in aria_labels if "\\" in name or "[" in name] == []


@pytest.mark.parametrize(("name", "tab"), [("compare", "Methods"), ("evidence", "Prediction")])
def test_wide_tables_fit_mobile_viewport(server, page, wait_until_idle, name, tab):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}/{name}")
    page.get_by_role("tab", name=tab).click()
    expect(page.get_by_role("tabpanel", name=tab).locator("td").first).to_be_visible()
    wait_until_idle()
    assert page.locator("td, [role=tab]").evaluate_all(MAX_RIGHT_EDGE_JS) <= 390


def test_axe_detects_low_contrast(page):
    page.set_content('<p class="stHtml" style="color: #ddd">Too faint</p>')
    assert [rule for rule, _ in find_serious_violations(page)] == ["color-contrast"]
