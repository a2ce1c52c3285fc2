"""Test the clinic server behind nginx, configured as in docs/deployment.md."""

import json
import re
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from fixtures.clinic import CARD, PATIENT
from playwright.sync_api import expect

from ite_core.reporting.text.rounding import format_estimate_parts
from ite_core.sampling.estimate import Estimate
from ite_dashboard.launcher import main

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")
DEPLOYMENT_DOC_PATH = Path(__file__).parents[2] / "docs" / "deployment.md"
OTHER_PATIENT = PATIENT | {"age": 66.75, "pressure": 146.5}
EFFECT_COLUMNS = ("outcome_effect", "outcome_effect_low", "outcome_effect_high")


@dataclass
class Deployment:
    url: str
    server: object
    command: list[str]


def build_nginx_config(directory, port, upstream):
    (site,) = re.findall(
        r"```nginx\n(.*?)```", DEPLOYMENT_DOC_PATH.read_text(encoding="utf-8"), re.S
    )
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("http://127.0.0.1:8501", upstream)
    site = re.sub("/etc/ite|/var/log/nginx", str(directory), site)
    temp_names = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = " ".join(f"{name}_temp_path {directory}/{name};" for name in temp_names)
    return f"daemon off; pid {directory}/pid; events {{}} http {{ access_log off; {paths} {site} }}"


@pytest.fixture
def clinic(write_settings, launch_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"https://127.0.0.1:{port}"
    command = ["--clinic", str(write_settings(address=url))]
    server = launch_server(*command)
    openssl_command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1"
    openssl_command += " -keyout key.pem -out certificate.pem"
    subprocess.run(openssl_command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "nginx.conf").write_text(build_nginx_config(tmp_path, port, server.url))
    nginx = subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"])
    while not (tmp_path / "pid").exists():
        assert nginx.poll() is None
        time.sleep(0.05)
    yield Deployment(url, server, command)
    nginx.terminate()
    nginx.wait()


@pytest.fixture
def open_clinic(clinic, new_page):
    """Return a factory of pages, each in a new browser context and signed in as `user`."""

    def open_page(user=None, path="/"):
        page = new_page(ignore_https_errors=True)
        page.goto(clinic.url + path)
        if user:
            page.get_by_role("link", name=user).click()
        return page

    return open_page


def enter_patient(page, patient):
    page.get_by_text("This patient is one of those").click()
    for name, value in patient.items():
        if name == "sex":
            page.get_by_role("radiogroup", name=name).get_by_text(value).click()
        elif isinstance(value, str):
            page.get_by_role("combobox", name=name).click()
            page.get_by_role("option", name=value, exact=True).click()
        else:
            page.get_by_role("textbox", name=name, exact=True).fill(str(value))
    expect(page.get_by_role("button", name="Page to print")).to_be_visible()


def test_sessions_and_api_client_get_isolated_predictions(
    clinic, open_clinic, publish_model, model, tmp_path, capfd
):
    ada, ben = open_clinic("ada"), open_clinic("ben")
    expect(ada.get_by_role("heading", name=CARD.question)).to_be_visible()
    expect(ada.get_by_text("For research use only")).to_be_visible()
    ben.get_by_role("combobox", name="Clinical question").click()
    ben.get_by_role("option", name=CARD.question).click()
    enter_patient(ada, PATIENT)
    enter_patient(ben, OTHER_PATIENT)

    assert main([*clinic.command, "--add-token", "records"]) == 0
    headers = {"Authorization": f"Bearer {capfd.readouterr().out.split()[-1]}"}
    api_client, predictions_url = (
        open_clinic().request,
        f"{clinic.url}/api/v1/models/heart/predictions",
    )
    for page, patient, other_patient in (
        (ada, PATIENT, OTHER_PATIENT),
        (ben, OTHER_PATIENT, PATIENT),
    ):
        response = api_client.post(predictions_url, headers=headers, data={"patients": [patient]})
        (row,) = response.json()["predictions"]
        assert row["outcome_effect"] == pytest.approx(model.predict(patient).outcome_effect[0])
        for formatted_value in format_estimate_parts(
            Estimate(*(row[name] for name in EFFECT_COLUMNS))
        ):
            expect(page.locator(".outcomes .card").first).to_contain_text(formatted_value)
        assert str(other_patient["pressure"]) not in page.content()
    assert main([*clinic.command, "--revoke-token", "records"]) == 0
    assert (
        api_client.post(predictions_url, headers=headers, data={"patients": [PATIENT]}).status
        == 401
    )

    with ada.expect_download() as download:
        ada.get_by_role("button", name="Page to print").click()
    assert "141.5" in download.value.path().read_text(encoding="utf-8")
    assert download.value.url.startswith("blob:")  # the server exposes no URL for the file

    publish_model("heart", review_date="2020-01-31")
    ben.get_by_role("slider").press("End")
    expect(ben.get_by_text("was due for review by 2020-01-31")).to_be_visible()
    expect(ben.get_by_role("slider")).to_have_count(0)

    second_tab = ada.context.new_page()
    second_tab.goto(f"{clinic.url}/?model=kidney")
    expect(second_tab.get_by_text("is not open to you")).to_be_visible()
    second_tab.get_by_role("button", name="Sign out").click()
    for tab in (second_tab, ada):
        expect(tab.get_by_role("heading", name="Signed out")).to_be_visible()
    ada.goto(clinic.url)
    assert "prompt=login" in ada.url

    if psutil.LINUX:
        assert "tensorflow" not in Path(f"/proc/{clinic.server.process.pid}/maps").read_text()
    sockets = psutil.Process(clinic.server.process.pid).net_connections()
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
        "127.0.0.1"
    }
    audit = (tmp_path / "state" / "audit.log").read_text()
    audit_entries = [json.loads(line) for line in audit.splitlines() if "version" in line]
    assert {(entry["who"], entry["model"], entry["version"]) for entry in audit_entries} == {
        (user, "heart", "3")
        for user in ("ada@hospital.example", "ben@university.example", "records")
    }
    logs = audit + (tmp_path / "ite.log").read_text() + capfd.readouterr().err
    assert not re.search(r"141\.5|61\.25|code=", logs)


def test_rejected_sign_ins_show_the_reason(clinic, open_clinic, provider):
    anonymous = open_clinic()
    assert anonymous.url.startswith(provider.url)
    assert anonymous.request.get(f"{clinic.url}/_stcore/health").text() == "ok"
    expect(open_clinic("eve").get_by_text("eve@elsewhere.example may not use")).to_be_visible()

    ada = open_clinic()
    callback_url = ada.get_by_role("link", name="ada").get_attribute("href")
    ada.goto(callback_url)
    ada.get_by_role("button", name="Sign out").click()
    expect(ada.get_by_role("heading", name="Signed out")).to_be_visible()
    for page in (ada, anonymous):
        page.goto(callback_url)
        expect(page.get_by_role("heading", name="Not signed in")).to_be_visible()

    provider.claims = {"exp": int(time.time()) - 3600}
    expect(open_clinic("ada").get_by_role("heading", name="Not signed in")).to_be_visible()
    provider.stop()
    expect(open_clinic().get_by_text("sign-in provider cannot be reached")).to_be_visible()


def test_next_user_clears_previous_tab_and_sign_out_reaches_provider(clinic, open_clinic, provider):
    provider.metadata["end_session_endpoint"] = f"{provider.url}/logout"
    first_tab = open_clinic("ada")
    enter_patient(first_tab, PATIENT)
    second_tab = first_tab.context.new_page()
    second_tab.goto(f"{clinic.url}/sign-in")
    second_tab.get_by_role("link", name="ben").click()
    expect(first_tab.get_by_role("heading", name="Signed out")).to_be_visible()
    second_tab.get_by_role("button", name="Sign out").click()
    expect(second_tab.get_by_role("heading", name="Provider session ended")).to_be_visible()
