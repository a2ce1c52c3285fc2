import re
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_economic_inputs_propagate_to_budget_and_report(server, page, wait_until_idle, tmp_path):
    def fill_number(label, value):
        page.get_by_role("spinbutton", name=label).fill(value)
        page.keyboard.press("Enter")
        wait_until_idle()

    def open_tab(name):
        page.get_by_role("tab", name=name).click()
        wait_until_idle()

    def download_file(label, name):
        with page.expect_download() as download_info:
            page.get_by_role("button", name=label).click()
        assert "simulated" in download_info.value.suggested_filename
        download_info.value.save_as(tmp_path / name)
        return tmp_path / name

    page.goto(f"{server.url}/population")
    main_area = page.get_by_test_id("stMain")
    fill_number("Willingness to pay", "80000")
    expect(main_area).to_contain_text("At $80,000 per QALY gained, New treatment has the highest")
    expect(page.get_by_test_id("stPlotlyChart")).to_have_count(3)
    fill_number("Price added", "9000")
    expect(main_area).to_contain_text("At $80,000 per QALY gained, Usual care has the highest")

    open_tab("Policies")
    expect(main_area).to_contain_text(re.compile(r"“Full model” gains \$[\d,]+ \(\$"))
    expect(page.get_by_role("row", name="Current practice")).to_be_visible()

    open_tab("Budget")
    fill_number("Extra budget", "2500000")
    expect(main_area).to_contain_text("A budget of $2,500,000 for 1,000 eligible patients funds")

    for name in ("Evidence", "Population"):  # economic inputs persist across navigation
        page.get_by_role("link", name=name).click()
        wait_until_idle()
    open_tab("Access")
    expect(main_area).to_contain_text("Under “Within the budget”")
    page.get_by_role("combobox", name="Subgroups by").click()
    page.get_by_role("option", name="Disease severity").click()
    expect(page.get_by_role("row", name="Disease severity: Severe")).to_be_visible()

    open_tab("Report")
    with zipfile.ZipFile(download_file("Download draws", "draws.zip")) as archive:
        costs = pd.read_csv(archive.open("costs.csv")).mean()
    assert 14_000 < costs["New treatment"] - costs["Usual care"] < 16_000

    report = download_file("Download the report", "report.html")
    requests = []
    page.goto("about:blank")
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("body")).to_contain_text("A budget of $2,500,000")
    expect(page.locator("body")).to_contain_text("Simulated data.")
    expect(page.locator("figure:has(.main-svg)")).to_have_count(page.locator("figure").count())
    assert page.locator("figure").count() > 5
    assert requests == [report.as_uri()]


def test_clicking_worklist_row_or_plane_point_opens_patient(server, page, wait_until_idle):
    for selector in ("[data-testid=stDataFrame] canvas", ".st-key-patients-plane .point"):
        page.goto(f"{server.url}/population")
        page.get_by_role("tab", name="Patients").click()
        wait_until_idle()
        element = page.locator(selector).first
        element.scroll_into_view_if_needed()
        box = element.bounding_box()
        x_offset, y_offset = (
            (16, 52) if "canvas" in selector else (box["width"] / 2, box["height"] / 2)
        )
        page.mouse.click(box["x"] + x_offset, box["y"] + y_offset, delay=100)
        expect(page.get_by_role("textbox", name="Record")).to_have_value(re.compile(r"P\d{4}"))
