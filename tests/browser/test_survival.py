import pytest
from playwright.sync_api import expect

from ite_core.datasets.censored import simulate_censored

pytestmark = pytest.mark.slow

TRAINING_TIMEOUT_MS = 240_000


def test_survival_upload_shows_study_and_patient_curves(
    start_server, page, wait_until_idle, select_options, open_page, start_training
):
    content = simulate_censored(900).table.to_csv(index=False).encode()
    page.goto(f"{start_server().url}/data")
    file = {"name": "relapse.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)
    select_options("Treatment column", "arm")
    select_options("Comparator", "Usual care")
    select_options("Outcome column", "status")
    page.get_by_text("No, some left early").click()
    select_options("Time column", "years")
    select_options("Its unit", "years")
    page.get_by_role("spinbutton", name="Horizon").fill("3")
    select_options("Events to count", "relapse")
    select_options("Competing events", "death")
    select_options("Covariates", "age", "stage", "marker")
    for answer in ("No, observational", "Risk of the event", "Fewer with", "Each of these was"):
        page.get_by_text(answer).last.click()
        wait_until_idle()
    expect(page.get_by_text("“death” rules it out.")).to_be_visible()
    page.get_by_role("button", name="save the study").click()
    expect(page.get_by_role("button", name="Train a model")).to_be_visible()
    start_training("linear")
    expect(page.get_by_text("linear with seed 0")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)

    open_page("Evidence")
    expect(page.get_by_text("Aalen-Johansen curves", exact=True)).to_be_visible()
    expect(page.get_by_text("At risk: Drug")).to_be_visible()
    open_page("Patient")
    expect(page.locator(".curves")).to_contain_text("People free of “relapse”")
    expect(page.locator(".curves")).to_contain_text("At 3 years:")
