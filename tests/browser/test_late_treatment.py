from playwright.sync_api import expect
from registries import simulate_registry

TRAINING_TIMEOUT_MS = 240_000


def test_late_treatment_upload_reaches_landmark_answer(
    start_server, page, wait_until_idle, select_options, open_page, start_training
):
    content = simulate_registry("landmark", row_count=900)[0].to_csv(index=False).encode()
    page.goto(f"{start_server().url}/data")
    file = {"name": "registry.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)
    select_options("Treatment column", "arm")
    select_options("Comparator", "Medical")
    select_options("Outcome column", "died")
    page.get_by_text("No, some left early").click()
    select_options("Time column", "years")
    page.get_by_role("spinbutton", name="Horizon").fill("4")
    select_options("Events to count", "1")
    select_options("Covariates", "age", "smoker")
    for answer in ("No, observational", "Risk of the event", "Fewer with", "Each of these was"):
        page.get_by_text(answer).last.click()
        wait_until_idle()

    expect(page.get_by_text("immortal time")).to_be_visible()
    page.get_by_role("button", name="Use “wait” as the time that treatment began").click()
    landmark_input = page.get_by_role("spinbutton", name="Landmark")
    landmark_input.fill("1")
    landmark_input.blur()
    expect(page.get_by_text("at the landmark, 1, are compared")).to_be_visible()
    page.get_by_role("button", name="save the study").click()
    expect(page.get_by_role("button", name="Train a model")).to_be_visible()
    start_training("linear")
    expect(page.get_by_text("linear with seed 0")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)

    open_page("Patient")
    expect(
        page.get_by_text("Only for patients still followed and event-free at").first
    ).to_be_visible()
