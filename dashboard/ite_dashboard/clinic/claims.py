"""Identify a user from OpenID Connect claims, and explain why no rule matches them."""

from collections.abc import Mapping
from typing import Any

from ite_dashboard.clinic.settings import ClinicSettings, User

Claims = Mapping[str, Any]

_GOOGLE_ISSUERS = ("https://accounts.google.com", "accounts.google.com")
_GMAIL_DOMAINS = ("gmail.com", "googlemail.com")
# Entra sends xms_edov ("email domain owner verified") instead of email_verified.
_VERIFICATION_CLAIMS = ("email_verified", "xms_edov")
_MAX_LOGGED_GROUPS = 20


def build_user(claims: Claims, settings: ClinicSettings) -> User:
    is_trusted = not _find_email_problem(claims, settings.sign_in.trust_emails)
    return User(
        # Entra's sub is specific to one client, so an administrator cannot look it up.
        str(claims.get("oid", claims["sub"]) if "tid" in claims else claims["sub"]),
        claims["email"].lower() if is_trusted else "",
        _get_groups(claims, settings.sign_in.groups_claim) or [],
    )


def needs_userinfo(claims: Claims, settings: ClinicSettings) -> bool:
    """Return whether the ID token lacks a claim that the rules or the audit log use."""
    lacks_verification = not any(name in claims for name in _VERIFICATION_CLAIMS)
    lacks_groups = _get_groups(claims, settings.sign_in.groups_claim) is None
    return (
        "email" not in claims
        or (settings.has_email_rules and lacks_verification)
        or (settings.has_group_rules and lacks_groups)
    )


def merge_userinfo(claims: Claims, userinfo: Claims) -> Claims:
    """ID token claims take precedence. A verification flag applies only to its own address."""
    if "email" not in claims:
        claims = _drop_verification(claims)
    elif str(userinfo.get("email")).lower() != str(claims["email"]).lower():
        userinfo = _drop_verification(userinfo)
    return {**userinfo, **claims}


def explain_denial(claims: Claims, settings: ClinicSettings) -> str:
    """Return a log message for the administrator, with a sentence for each kind of rule."""
    reasons = []
    if settings.has_email_rules:
        problem = _find_email_problem(claims, settings.sign_in.trust_emails)
        reasons.append(problem or "No rule lists this address or its domain.")
    if settings.has_group_rules:
        reasons.append(_explain_groups(claims, settings.sign_in.groups_claim))
    return " ".join(reasons)


def _find_email_problem(claims: Claims, trust_emails: bool) -> str | None:
    """Return why the `email` claim must not be used for authorisation, or None if it may."""
    email = claims.get("email")
    if not (email and isinstance(email, str)):
        return "The provider sent no email claim: check sign_in.scopes and the account."
    flags = {name: claims[name] for name in _VERIFICATION_CLAIMS if claims.get(name) is not None}
    for name, value in flags.items():
        if str(value).lower() not in ("true", "1"):
            return (
                f"The address is unverified ({name} is false): verify it at the provider "
                "(for Keycloak's LDAP users, turn on Trust Email), or use a groups rule."
            )
    is_gmail = email.lower().rpartition("@")[2] in _GMAIL_DOMAINS
    if claims["iss"] in _GOOGLE_ISSUERS and not (claims.get("hd") or is_gmail):
        return "Google sent no hd claim, so this is a personal account whose address is unverified."
    if flags:
        return None
    if not trust_emails:
        return (
            "The provider sent neither email_verified nor xms_edov: have it send one, or set "
            "sign_in.trust_emails = true if only administrators can set addresses there."
        )
    if _is_entra_guest(claims):
        return "sign_in.trust_emails does not cover guests: add xms_edov, or use a groups rule."
    return None


def _is_entra_guest(claims: Claims) -> bool:
    if "tid" not in claims:
        return False
    home_provider = str(claims.get("idp", claims["tid"]))  # contains the home tenant's ID
    return str(claims.get("acct")) == "1" or str(claims["tid"]) not in home_provider


def _get_groups(claims: Claims, claim_name: str) -> list[str] | None:
    """Return None if the claim is absent. `claim_name` is a name or a dotted path."""
    value: Any = claims
    for key in [claim_name] if claim_name in claims else claim_name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if isinstance(value, str):
        return [value]
    return [str(group) for group in value] if isinstance(value, list) else None


def _explain_groups(claims: Claims, claim_name: str) -> str:
    groups = _get_groups(claims, claim_name)
    if groups is not None:
        return (
            f"No rule lists any of the {len(groups)} groups in the {claim_name!r} claim: "
            f"{groups[:_MAX_LOGGED_GROUPS]}. Rules must use these values, which are object IDs "
            "for Entra and full paths for Keycloak."
        )
    if claim_name in claims.get("_claim_names", ()) or claims.get("hasgroups"):
        return (
            "The user has too many groups for the token (overage, _claim_names): have the "
            "provider send only the groups assigned to this application, or use app roles."
        )
    return (
        f"The provider sent no {claim_name!r} claim, only {sorted(claims)}: add it to the ID "
        'token, add "groups" to sign_in.scopes (Okta), or correct sign_in.groups_claim.'
    )


def _drop_verification(claims: Claims) -> Claims:
    return {name: value for name, value in claims.items() if name not in _VERIFICATION_CLAIMS}
