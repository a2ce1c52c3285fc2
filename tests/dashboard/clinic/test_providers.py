"""Sign-in with the claims that each real provider documents, sent by a mock on loopback."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fixtures.clinic import CLIENT_SECRET

from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.site import create_clinic_site

STAFF, EXTERNAL = "kim@hospital.example", "kim@elsewhere.example"
TENANT, GROUP_ID = "11111111-2222-3333-4444-555555555555", "99999999-8888-7777-6666-555555555555"
ENTRA = {"tid": TENANT, "oid": "oid-1"}
ENTRA |= {"email": STAFF, "preferred_username": STAFF, "ver": "2.0"}
ENTRA_GUEST = ENTRA | {"idp": "https://sts.windows.net/another-tenant/"}
ENTRA_OVERAGE = ENTRA | {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {}}}
KEYCLOAK = {"email": STAFF, "email_verified": False, "typ": "ID", "azp": "ite"}
KEYCLOAK_ROLES = KEYCLOAK | {"realm_access": {"roles": ["trial-unit"]}}
GOOGLE = {"sub": "1076915", "email": STAFF, "email_verified": True, "auth_time": None}
OKTA = {"email": STAFF, "ver": 1, "amr": ["pwd"], "idp": "00o1"}
TRUST, NO_REAUTHENTICATION = "trust_emails = true", "reauthenticate = false"


@pytest.fixture
def sign_in_with(start_clinic, sign_in, provider, monkeypatch):
    def run_flow(claims, settings="", userinfo=None):
        provider.claims, provider.userinfo = (
            claims,
            {"kim": userinfo or {"sub": claims.get("sub", "kim")}},
        )
        if claims.get("sub") == GOOGLE["sub"]:  # Google is recognised by its issuer
            monkeypatch.setattr("ite_dashboard.clinic.claims._GOOGLE_ISSUERS", [provider.url])
        client = start_clinic(sign_in=settings)
        response = sign_in(client, "kim")
        assert (client.get("/").status_code == 200) == (response.status_code == 303)
        return response

    return run_flow


@pytest.mark.parametrize(
    ("claims", "settings", "userinfo"),
    [
        (ENTRA, TRUST, None),
        (ENTRA | {"xms_edov": True}, "", None),
        (ENTRA | {"roles": ["trial-unit"]}, 'groups_claim = "roles"', None),
        (KEYCLOAK | {"groups": ["/trial-unit"]}, "", None),
        (KEYCLOAK_ROLES, 'groups_claim = "realm_access.roles"', None),
        (GOOGLE | {"hd": "hospital.example"}, NO_REAUTHENTICATION, None),
        (OKTA, "", {"email": STAFF, "email_verified": True}),
        (OKTA | {"email": EXTERNAL}, "", {"groups": ["Everyone", "trial-unit"]}),
        ({"https://a.example/g": "trial-unit"}, 'groups_claim = "https://a.example/g"', None),
    ],
)
def test_staff_are_admitted(sign_in_with, claims, settings, userinfo):
    assert sign_in_with(claims, settings, userinfo).status_code == 303


@pytest.mark.parametrize(
    ("claims", "settings", "userinfo", "expected_log"),
    [
        (ENTRA, "", None, "sign_in.trust_emails = true"),
        (ENTRA | {"xms_edov": False}, TRUST, None, "xms_edov is false"),
        (ENTRA_GUEST, TRUST, None, "does not cover guests"),
        (ENTRA | {"groups": [GROUP_ID]}, "", None, GROUP_ID),
        (ENTRA_OVERAGE, "", None, "too many groups"),
        (KEYCLOAK, TRUST, None, "email_verified is false"),
        (KEYCLOAK | {"groups": ["/other/trial-unit"]}, "", None, "/other/trial-unit"),
        (KEYCLOAK_ROLES, "", None, "realm_access"),
        (GOOGLE, f"{NO_REAUTHENTICATION}\n{TRUST}", None, "no hd claim"),
        (OKTA | {"email": EXTERNAL}, TRUST, None, 'add "groups" to sign_in.scopes'),
        (OKTA, "", {"email": EXTERNAL, "email_verified": True}, "neither email_verified"),
        (OKTA, TRUST, {"email": STAFF, "email_verified": False}, "email_verified is false"),
        ({}, "", None, "no email claim"),
    ],
)
def test_denial_is_logged_with_cause(
    sign_in_with, caplog, claims, settings, userinfo, expected_log
):
    assert sign_in_with(claims, settings, userinfo).status_code == 403
    assert expected_log in caplog.text


def test_provider_must_prove_reauthentication(sign_in_with, caplog):
    staff = {"email": STAFF, "email_verified": True}
    response = sign_in_with(staff | {"auth_time": int(time.time()) - 60})
    assert response.status_code == 401 and "did not check your password" in response.text
    assert sign_in_with(GOOGLE | {"hd": "hospital.example"}).status_code == 503
    assert "sign_in.reauthenticate = false" in caplog.text


def test_auth_time_check_tolerates_clock_skew(start_clinic, sign_in, provider):
    provider.clock_offset = -100
    assert sign_in(start_clinic()).status_code == 303


def test_failed_userinfo_matters_only_if_id_token_is_insufficient(start_clinic, sign_in, provider):
    provider.statuses["/userinfo"] = 500
    assert sign_in(start_clinic(), "ada").status_code == 303
    assert sign_in(start_clinic(), "ben").status_code == 503
    provider.claims, provider.requested_paths = {"groups": ["trial-unit"]}, []
    assert sign_in(start_clinic(), "ben").status_code == 303
    assert "/userinfo" not in provider.requested_paths


@pytest.fixture
def get_startup_log(write_settings, caplog):
    def create_site():
        with ThreadPoolExecutor() as pool:  # Playwright may hold this thread's event loop
            pool.submit(create_clinic_site, Clinic(write_settings()), False).result()
        return caplog.text

    return create_site


def test_correct_settings_log_nothing_at_startup(get_startup_log):
    assert get_startup_log() == ""


@pytest.mark.parametrize(
    ("attribute", "value", "expected_log"),
    [
        ("statuses", {"/.well-known/openid-configuration": 404}, "Check sign_in.issuer"),
        ("metadata", {"token_endpoint": None}, "lacks ['token_endpoint']"),
        ("metadata", {"issuer": "https://login.example/{tenantid}/v2.0"}, "your tenant ID"),
        ("client_secret", "rotated", "secret may have expired"),
        ("clock_offset", 180, "clock"),
    ],
)
def test_misconfiguration_is_logged_at_startup_and_at_sign_in(
    get_startup_log, start_clinic, provider, caplog, attribute, value, expected_log
):
    setattr(provider, attribute, value)
    assert expected_log in get_startup_log()
    caplog.clear()
    client = start_clinic()
    response = client.get("/sign-in")
    if response.is_redirect:
        response = client.get(provider.build_callback_url(response.headers["location"], "ada"))
    assert "administrator" in response.text and "expired" not in response.text
    assert expected_log in caplog.text and CLIENT_SECRET not in caplog.text
