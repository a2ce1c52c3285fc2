import docx
from playwright.sync_api import expect

from ite_core.datasets.cohort import simulate_cohort


def test_miscalibrated_cohort_is_reported_and_recalibrated(page, server, wait_until_idle, tmp_path):
    table = simulate_cohort(800, seed=9).study.table
    table.assign(qalys=table.qalys - 0.4).to_csv(tmp_path / "cohort.csv", index=False)
    page.goto(f"{server.url}/validate")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "cohort.csv")
    expect(page.get_by_text("The model is miscalibrated in this cohort")).to_be_visible()
    wait_until_idle()
    page.get_by_label("Name this cohort").fill("Elsewhere")
    page.get_by_role("button", name="Recalibrate to this cohort").click()
    expect(page.get_by_text("Recalibrated to Elsewhere")).to_be_visible()


def test_selected_subgroups_appear_in_word_report(page, server, wait_until_idle):
    page.goto(f"{server.url}/evidence?open=lindner")
    page.get_by_role("tab", name="Subgroups").click()
    page.get_by_role("combobox", name="Subgroups by").click()
    page.get_by_role("option", name="Diabetes").click()
    expect(page.get_by_text("By Diabetes").first).to_be_visible()
    wait_until_idle()
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Population").click()
    page.get_by_role("tab", name="Report").click()
    wait_until_idle()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download it for Word").click()
    tables = docx.Document(str(download.value.path())).tables
    assert "Diabetes: Yes" in {row.cells[0].text for table in tables for row in table.rows}


def test_switching_study_in_header_updates_evidence_conclusion(page, server):
    page.goto(f"{server.url}/evidence")
    conclusion = page.locator(".st-key-conclusion")
    expect(conclusion).to_contain_text("The data are simulated")
    page.get_by_role("button", name="Simulated cohort").click()
    page.get_by_role("button", name="Abciximab (Lindner)").click()
    expect(conclusion).to_contain_text("with caution: its arms were not randomised")
