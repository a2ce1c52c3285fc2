import csv
import io
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest
from cohorts import make_cohort
from playwright.sync_api import expect

from ite_core.workspace.store import Workspace

MARKDOWN_IMAGE = "![x](http://example.invalid/x.png)"
FORMULA_ARM_LABEL = "=Drug www.example.invalid"
TRAINING_TIMEOUT_MS = 240_000  # the worker runs at low priority, behind any other test


def make_european_csv():
    """Return a cp1252 CSV upload with a title row, semicolons and decimal commas."""
    table = make_cohort(400, spread=1.0).table.rename(
        columns={"pressure": MARKDOWN_IMAGE, "age": " Âge "}
    )
    table["arm"] = table.arm.replace("Drug", FORMULA_ARM_LABEL)
    table.loc[::9, "arm"] = table.arm.str.upper() + " "
    body = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\n").replace(
        "\n", ";\r\n"
    )
    content = f"Clinic export;;;\r\n\r\n{body}".encode("cp1252")
    return {"name": "clinic.csv", "mimeType": "text/csv", "buffer": content}


def test_trained_model_responds_to_trade_off_slider(
    server, page, wait_until_idle, select_options, open_page, start_training
):
    page.goto(f"{server.url}/data?open=lindner")
    expect(page.locator(".st-key-study-mark")).to_contain_text("Lindner")
    select_options("Open a study", "Example: Simulated cohort")
    expect(page.locator(".st-key-study-mark")).to_contain_text("Simulated, observational")
    start_training("cfmednet")
    expect(page.get_by_text("cfmednet with seed 0")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(page.locator(".st-key-losses")).to_contain_text("held out")

    open_page("Patient")
    verdict, explanation = page.locator(".st-key-matters .verdict"), page.locator(".st-key-why")
    page.get_by_role("slider").press("End")
    expect(verdict).to_contain_text("On health alone, New treatment is preferred")
    wait_until_idle()
    initial_explanation = explanation.text_content()
    page.get_by_role("slider").press("Home")
    expect(verdict).to_contain_text("On cost alone, Usual care is preferred")
    expect(explanation).not_to_have_text(initial_explanation)
    if psutil.LINUX:
        assert "tensorflow" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_training_on_uploaded_csv_survives_reload_and_restart(
    start_server, page, wait_until_idle, select_options, open_page, start_training
):
    first_server = start_server()
    page.goto(f"{first_server.url}/data")
    page.locator("input[type=file]").set_input_files(make_european_csv())
    select_options("Treatment column", "arm")
    select_options("Comparator", "Usual care")
    select_options("Outcome column", "score")
    select_options("Covariates", "Âge", MARKDOWN_IMAGE, "stage")
    for answer in ("No, observational", "A higher value", "Yes", "Each of these was known"):
        page.get_by_text(answer, exact=answer == "Yes").last.click()
        wait_until_idle()
    expect(page.get_by_text("with “Usual care”. A higher “score” is better.")).to_be_visible()
    page.get_by_role("button", name="save the study").click()
    expect(page.get_by_role("button", name="Train a model")).to_be_visible()

    start_training("linear")
    # Suspend the workers, a spare one included, so that the reload happens during training.
    workers = psutil.Process(first_server.process.pid).children()
    assert workers
    for worker in workers:
        worker.suspend()
    try:
        page.reload()
        expect(page.get_by_text("Training on clinic")).to_be_visible()
        expect(page.locator(".st-key-study-mark")).to_contain_text("clinic")
        query = urlsplit(page.url).query
    finally:
        for worker in workers:
            worker.resume()
    first_server.stop()
    page.goto(f"{start_server().url}/models?{query}")
    expect(page.get_by_text("linear with seed 0")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    assert [entry.name for entry in Workspace().models.entries()] == ["clinic: linear"]

    page.get_by_role("tab", name="Score new patients").click()
    page.get_by_role("tabpanel").locator("input[type=file]").set_input_files(make_european_csv())
    with page.expect_download() as download:
        page.get_by_role("button", name="Download all 400 rows").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8"))))
    assert {row["arm"] for row in rows} == {f"'{FORMULA_ARM_LABEL}"}

    for name in ("Evidence", "Data", "Patient"):
        open_page(name)
        assert page.locator("a[href*='example.invalid'], img[src*='example.invalid']").count() == 0
        assert page.get_by_role("button", name="Download as CSV").count() == 0
    expect(page.get_by_text("example.invalid/x.png").first).to_be_visible()


def test_server_binds_loopback_and_rejects_foreign_host(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
        "127.0.0.1"
    }
    fetch = build_opener(ProxyHandler({})).open
    with fetch(server.address) as response:
        assert "img-src 'self' data: blob:" in response.headers["Content-Security-Policy"]
    # Send no Origin header: a foreign one makes Streamlit look up its external IP address.
    with pytest.raises(HTTPError, match="403"):
        fetch(Request(server.address, headers={"Host": "example.invalid"}))
