import socket

import pytest
from fixtures.clinic import CLIENT_SECRET

from ite_core import InputError
from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.settings import User, read_settings
from ite_dashboard.launcher import main


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[sign_in]", "[login]", "never runs without it"),
        (f'client_secret = "{CLIENT_SECRET}"', "", "sign_in.client_secret"),
        ("[[allow]]", "[[alow]]", "allow: Field required"),
        ('domains = ["hospital.example"]', "", "give emails, domains or groups"),
        ('["hospital.example"]', '["@"]', "allow.0.domains"),
        ("domains", "domain", "allow.0.domain"),
        ("https://ite", "http://ite", "must start with https"),
        ("ite.hospital.example", "hospital.example/ite", "no path"),
        ('"models"', '"absent"', "not a directory"),
        (f'"{CLIENT_SECRET}"', CLIENT_SECRET, "not a TOML file"),
    ],
)
def test_invalid_settings_exit_2_before_binding(
    write_settings, capsys, monkeypatch, old, new, cause
):
    path = write_settings()
    path.write_text(path.read_text().replace(old, new))
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("a port was opened"))
    assert main(["--clinic", str(path), "--no-browser"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("email", "groups", "models"),
    [
        ("a@hospital.example", [], {"heart"}),
        ("a@hospital.example", ["trial-unit"], {"heart", "*"}),
        ("b@university.example", [], {"kidney"}),
        ("c@university.example", ["trial"], None),
        ("a@myhospital.example", [], None),
        ("a@hospital.example.org", [], None),
        ("a@hospital.example@elsewhere.example", [], None),
        ("", [], None),
    ],
)
def test_rules_match_whole_addresses_domains_and_groups(write_settings, email, groups, models):
    path = write_settings()
    rule = '[[allow]]\nemails = ["B@University.example"]\nmodels = ["kidney"]'
    path.write_text(path.read_text() + rule)
    principal = read_settings(path).authorise(User("subject", email, groups))
    assert (principal and principal.models) == models


def test_model_file_overrides_models_directory(write_settings, publish_model, model):
    path = publish_model("lung")
    assert [served.name for served in Clinic(write_settings(), path).catalogue.refresh()] == [
        "lung"
    ]
    model.save(path)
    with pytest.raises(InputError, match="not locked"):
        Clinic(write_settings(), path)
