import re
from dataclasses import replace
from datetime import date

import pytest
from pages import extract_html_text
from playwright.sync_api import expect

from ite_core.datasets.catalogue import STUDY_NAMES, load_study
from ite_core.datasets.shipped import load_model
from ite_core.reporting.writers.printout import Consultation, render_printout
from ite_core.study.card import Card

CARD = Card("Start the new treatment?", "Adults with heart disease", "Bleeding.", wtp=40_000.0)
NUMERIC_INPUTS = {"Age": 62, "Kidney function": 80, "Admissions": 0, "Regular medicines": 5}
LAPTOP_VIEWPORT = {"width": 1366, "height": 768}


def count_pdf_pages(page, html, paper_format):
    page.set_content(html)
    return len(re.findall(rb"/Type /Page\b", page.pdf(format=paper_format)))


def download_printout(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Page to print").click()
    return download.value.path().read_text(encoding="utf-8")


def test_bundled_study_results_are_in_initial_viewport(server, page, wait_until_idle):
    page.set_viewport_size(LAPTOP_VIEWPORT)
    for name in STUDY_NAMES:
        page.goto(f"{server.url}/?open={name}")
        wait_until_idle()
        for selector in (
            ".answer",
            ".st-key-matters .stSlider",
            ".st-key-options figure",
            ".factors",
        ):
            expect(page.locator(selector).first, f"{name}: {selector}").to_be_in_viewport(ratio=1)


def test_locked_model_form_produces_one_page_printout(
    start_server, page, wait_until_idle, tmp_path
):
    load_model("simulated").lock(CARD).save(tmp_path / "locked.ite")
    page.goto(start_server("--model", tmp_path / "locked.ite").url)
    expect(page.get_by_role("heading", name=CARD.question)).to_be_visible()
    page.get_by_text("This patient is one of those").click()
    for label, value in NUMERIC_INPUTS.items():
        page.get_by_role("textbox", name=label).fill(str(value))
    page.get_by_role("radiogroup", name="Diabetes").get_by_text("Yes").click()
    # A typed option is selected on Tab as well as on Enter.
    page.get_by_role("combobox", name="Disease severity").focus()
    page.keyboard.press("Control+a")
    page.keyboard.type("sev")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("Tab")
    verdict, explanation = page.locator(".st-key-matters .verdict"), page.locator(".factors")
    expect(verdict).to_contain_text("At $40,000 per QALY gained")
    page.get_by_text("Show what drives this").click()
    expect(explanation).to_contain_text("Disease severity: Severe")
    wait_until_idle()

    page.get_by_role("slider").press("End")
    expect(verdict).to_have_text("On health alone, New treatment is preferred.")
    expect(explanation).to_contain_text("QALYs")
    html = download_printout(page)
    assert "On health alone, New treatment is preferred." in html and "62 years" in html

    page.get_by_role("button", name="New patient").click()
    expect(verdict).to_have_count(0)
    page.get_by_text("This patient is one of those").click()
    expect(page.get_by_role("textbox", name="Age")).to_have_value("")
    assert "?" not in page.url
    assert count_pdf_pages(page, html, "A4") == 1


def test_printout_includes_pending_input(server, page, wait_until_idle):
    page.goto(f"{server.url}/?open=lindner")
    page.get_by_text("More weights and prices").click()
    wait_until_idle()
    page.get_by_role("spinbutton", name="Willingness to pay").fill("3000")
    expect(page.locator(".summary")).to_have_css("opacity", "0.25")
    assert "At $3,000 per event averted" in download_printout(page)
    expect(page.locator(".summary")).to_have_css("opacity", "1")

    page.get_by_role("textbox", name="Ejection fraction").fill("37")
    printout_text = extract_html_text(download_printout(page))
    wait_until_idle()
    assert "Ejection fraction 37 %" in printout_text
    assert page.locator(".answer").inner_text() in printout_text


def test_report_download_includes_pending_input(server, page, wait_until_idle):
    page.goto(f"{server.url}/population?open=lindner")
    page.get_by_role("tab", name="Report").click()
    wait_until_idle()
    page.get_by_role("spinbutton", name="Willingness to pay").fill("3000")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the report").click()
    assert "$3,000 per event averted" in download.value.path().read_text(encoding="utf-8")


def test_record_search_and_note_copy_work_by_keyboard(server, page, wait_until_idle):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(server.url)
    record_input = page.get_by_role("textbox", name="Record")
    record_input.fill("p0007")
    record_input.press("Enter")
    wait_until_idle()
    expect(record_input).to_be_focused()
    page.get_by_role("button", name="Page to print").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    copy_button = page.get_by_role("button", name="Copy the note")
    expect(copy_button).to_be_visible()
    for _ in range(3):
        if not copy_button.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Copied.")).to_be_visible()
    clipboard_text = page.evaluate("() => navigator.clipboard.readText()")
    assert (
        "Record P0007." in clipboard_text and page.locator(".answer").inner_text() in clipboard_text
    )


def test_harm_weight_changes_verdict_and_explanation(server, page, wait_until_idle):
    page.goto(f"{server.url}/?open=stroke")
    slider, verdict = page.get_by_role("slider"), page.locator(".st-key-matters .verdict")
    slider.press("Home")
    expect(verdict).to_contain_text(re.compile("Heparin is preferred|leans to Heparin"))
    wait_until_idle()
    initial_explanation = page.locator(".factors").inner_text()
    slider.press("End")
    expect(verdict).to_contain_text("No heparin is preferred")
    expect(page.locator(".status")).to_have_text("Likely harm on balance")
    expect(page.locator(".factors")).not_to_have_text(initial_explanation, use_inner_text=True)


def test_rapid_slider_key_presses_all_update_wtp(server, page):
    page.goto(server.url)
    page.get_by_text("More weights and prices").click()
    wtp_input = page.get_by_role("spinbutton", name="Willingness to pay")
    expect(wtp_input).to_have_value("50000")
    page.get_by_role("slider").first.focus()
    for delay_ms in range(0, 250, 25):
        page.keyboard.press("ArrowRight")
        page.wait_for_timeout(delay_ms)
    expect(wtp_input).to_have_value("75000")


def test_time_slider_updates_curve_estimates(server, page):
    page.goto(f"{server.url}/?open=breast-cancer")
    expect(page.locator(".curves")).to_contain_text("At 5 years:")
    page.get_by_role("slider", name="Time").press("ArrowLeft")
    expect(page.locator(".curves")).to_contain_text("At 4.75 years:")
    assert "At 4.75 years:" in download_printout(page)


@pytest.mark.parametrize("name", STUDY_NAMES)
def test_bundled_study_printout_fits_one_page(page, make_record_result, name):
    model = load_model(name)
    result = make_record_result(load_study(name), model.lock(CARD))
    result = replace(result, utility=replace(result.utility, wtp=model.targets.cost and 1000))
    html = render_printout(Consultation(result, date.today(), 1, 1))
    assert [count_pdf_pages(page, html, paper_format) for paper_format in ("A4", "Letter")] == [
        1,
        1,
    ]
