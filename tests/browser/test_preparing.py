import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from ite_core.cli.main import main
from ite_core.model import load
from ite_core.workspace.store import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def export_paths(tmp_path):
    """Paths of a trial's visits file and patients file."""
    rng, patient_ids = np.random.default_rng(0), np.repeat(range(120), 3)
    visits = {"id": patient_ids, "event": ["baseline", "month_6", "month_12"] * 120}
    utility = np.where(np.arange(360) % 50 == 1, 99, rng.random(360).round(2))
    pd.DataFrame(visits | {"eq5d": utility}).to_csv(tmp_path / "visits.csv", index=False)
    patients = {"id": range(120), "arm": ["Usual", "New"] * 60, "age": np.arange(120) % 60 + 12}
    pd.DataFrame(patients).to_csv(tmp_path / "patients.csv", index=False)
    return tmp_path / "visits.csv", tmp_path / "patients.csv"


def test_visit_preparation_setup_is_reproducible_with_cli(
    start_server, page, wait_until_idle, select_options, export_paths, tmp_path
):
    def click_button(name, index=0):
        page.get_by_role("button", name=name).nth(index).click()
        wait_until_idle()

    def fill_textbox(label, text):
        page.get_by_role("textbox", name=label).fill(text)
        page.keyboard.press("Enter")
        wait_until_idle()

    visits, patients = export_paths
    page.goto(f"{start_server().url}/data")
    page.locator("input[type=file]").set_input_files(visits)
    steps, form = page.locator(".st-key-preparing"), page.locator(".st-key-new-step")

    click_button("Join a second file")
    form.locator("input[type=file]").set_input_files(patients)
    select_options("Identifier in this table", "id")
    click_button("Keep this step")

    click_button("Keep some rows")
    select_options("Column", "age")
    fill_textbox("At least", "180")
    expect(form.get_by_text("No rows are left")).to_be_visible()
    fill_textbox("At least", "18")
    click_button("Keep this step")

    click_button("Declare codes for unknown")
    select_options("Column", "eq5d")
    select_options("Codes that mean unknown", "99")
    expect(form).to_contain_text("Blanked 7 cells")
    click_button("Keep this step")

    click_button("Merge labels")
    select_options("Column", "event")
    for group, (event, months) in enumerate({"baseline": 0, "month_6": 6, "month_12": 12}.items()):
        select_options(f"Values of group {group + 1}", event)
        fill_textbox(f"Label of group {group + 1}", str(months))
    click_button("Keep this step")

    click_button("QALYs and cost from visits")
    for label, option in {
        "Patient's identifier": "id",
        "Times are in": "months",
        "Time since baseline": "event",
        "Utility": "eq5d",
    }.items():
        select_options(label, option)
    click_button("Keep this step")
    expect(steps.get_by_text("Keep rows where 'age' is at least 18")).to_be_visible()
    expect(steps).to_contain_text("Left out 12 patients")

    click_button("Move up", 4)
    expect(steps.get_by_role("alert")).to_contain_text("Step 4 (Turn the visits")
    expect(page.get_by_text("Treatment column")).to_have_count(0)
    click_button("Move up", 4)

    select_options("Treatment column", "arm")
    select_options("Comparator", "Usual")
    select_options("Outcome column", "qalys")
    select_options("Covariates", "age", "baseline_utility")
    for option in ("Yes, a randomised trial", "A higher value", "Yes", "Each of these was known"):
        page.get_by_text(option, exact=option == "Yes").last.click()
        wait_until_idle()
    click_button("save the study")
    expect(page.get_by_text("Prepared by 5 steps")).to_be_visible()
    with page.expect_download() as download:
        click_button("Download the set-up")

    command = ["fit", visits, "--setup", download.value.path(), "--join", patients]
    assert main([*map(str, command), "--estimator", "constant", "--out", f"{tmp_path}/m.ite"]) == 0
    (study_entry,) = Workspace().studies.entries()
    study = Workspace().open_study(study_entry.id)
    assert len(study) == 108
    assert load(tmp_path / "m.ite").study_digest == study.digest
