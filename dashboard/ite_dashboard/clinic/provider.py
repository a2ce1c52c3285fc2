"""The OpenID Connect client, and the diagnosis of a misconfigured provider."""

import secrets
import time
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App

from ite_dashboard.clinic.claims import Claims
from ite_dashboard.clinic.settings import ProviderSettings

MAX_CLOCK_SKEW_SECONDS = 120
_TIMEOUT_SECONDS = 10
_AUTH_TIME_TOLERANCE_SECONDS = 5
_REQUIRED_METADATA = ("issuer", "authorization_endpoint", "token_endpoint", "jwks_uri")
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client")
_CLIENT_ADVICE = (
    "Check sign_in.client_id and sign_in.client_secret: the secret may have expired or changed."
)


class ConfigurationError(Exception):
    """Sign-in cannot work until an administrator changes the settings, provider or clock."""


class StaleAuthenticationError(Exception):
    """The provider reused an earlier authentication instead of checking credentials."""


# JSONDecodeError, a ValueError, is raised for a maintenance page.
PROVIDER_ERRORS = (ConfigurationError, AuthlibBaseError, httpx2.HTTPError, ValueError)


async def create_oauth_client(provider: ProviderSettings) -> StarletteOAuth2App:
    """Return a client with fresh metadata, so that an outage shows before any redirect."""
    client = OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=provider.discovery_url,
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *provider.scopes])),
            "code_challenge_method": "S256",
            "timeout": _TIMEOUT_SECONDS,
        },
    )
    try:
        metadata = await client.load_server_metadata()
    except httpx2.HTTPStatusError as error:
        if error.response.status_code not in (400, 404):
            raise
        raise ConfigurationError(
            f"{provider.discovery_url} returned status {error.response.status_code}. "
            "Check sign_in.issuer."
        ) from None
    if missing := [name for name in _REQUIRED_METADATA if not metadata.get(name)]:
        raise ConfigurationError(f"{provider.discovery_url} lacks {missing}. Check sign_in.issuer.")
    return client


def check_auth_time(claims: Claims, elapsed_seconds: float) -> None:
    """Require that the user authenticated during this sign-in, which took `elapsed_seconds`.

    Both timestamps are the provider's, so clock skew does not affect the result.
    """
    if claims.get("auth_time") is None:
        raise ConfigurationError(
            "The ID token has no auth_time claim, so the provider may not have checked the "
            "password. Have it send the claim. If it cannot (Google), and no two users share a "
            "browser profile, set sign_in.reauthenticate = false."
        )
    age_seconds = claims["iat"] - claims["auth_time"]
    if age_seconds > elapsed_seconds + _AUTH_TIME_TOLERANCE_SECONDS:
        raise StaleAuthenticationError(
            f"auth_time is {age_seconds:.0f} seconds old: the provider ignored prompt=login and "
            "max_age=0. See sign_in.reauthenticate."
        )


def is_configuration_error(error: Exception) -> bool:
    return isinstance(error, ConfigurationError) or getattr(error, "error", "") in (
        *_CLIENT_ERRORS,
        "invalid_scope",
        "mismatching_issuer",
    )


def describe_error(error: Exception, provider: ProviderSettings) -> str:
    """Return one log line with the cause and remedy, and without the client secret."""
    if isinstance(error, ConfigurationError | StaleAuthenticationError):
        return str(error)
    if isinstance(error, httpx2.HTTPStatusError):
        return f"{error.request.url} returned status {error.response.status_code}."
    if isinstance(error, httpx2.RequestError):
        return f"Cannot reach {error.request.url}: {error!r}. Check sign_in.issuer and the network."
    if not isinstance(error, AuthlibBaseError):
        return (
            f"The provider's response is not valid ({type(error).__name__}). Check sign_in.issuer."
        )
    # The callback's query can supply both fields, so they are quoted and truncated.
    detail = f"{error.error}: {error.description}".replace(provider.client_secret, "[redacted]")
    return f"{detail[:300]!r}. {_get_advice(error)}".strip()


def _get_advice(error: AuthlibBaseError) -> str:
    if error.error in _CLIENT_ERRORS:
        return _CLIENT_ADVICE
    if error.error == "mismatching_issuer":
        return "Set sign_in.issuer to the issuer named here. For Entra, it holds your tenant ID."
    if error.error == "invalid_scope":
        return "Check sign_in.scopes."
    if not isinstance(error, InvalidIDTokenError):
        return ""
    claim = getattr(error.__cause__, "claim", "")
    if claim in ("exp", "iat", "nbf"):
        return (
            f"This server's clock must be within {MAX_CLOCK_SKEW_SECONDS} seconds of the "
            "provider's."
        )
    return {"iss": "Check sign_in.issuer.", "aud": "Check sign_in.client_id."}.get(claim, "")


async def diagnose_provider(provider: ProviderSettings, callback_url: str) -> list[str]:
    """Return the problems with the issuer, the client credentials and the clock."""
    try:
        metadata = (await create_oauth_client(provider)).server_metadata
        response = await _redeem_dummy_code(provider, metadata, callback_url)
    except PROVIDER_ERRORS as error:
        return [describe_error(error, provider)]
    problems = []
    if response.status_code == 401 or any(code in response.text for code in _CLIENT_ERRORS):
        problems.append(f"The provider rejects the client credentials. {_CLIENT_ADVICE}")
    skew_seconds = _measure_clock_skew(response)
    if abs(skew_seconds) > MAX_CLOCK_SKEW_SECONDS:
        problems.append(
            f"This server's clock differs from the provider's by {skew_seconds:+.0f} seconds, "
            f"and at most {MAX_CLOCK_SKEW_SECONDS} are allowed. Synchronise the clocks."
        )
    return problems


async def _redeem_dummy_code(
    provider: ProviderSettings, metadata: dict[str, Any], callback_url: str
) -> httpx2.Response:
    """A provider answers invalid_grant if the client credentials are valid (RFC 6749, 5.2)."""
    form = {
        "grant_type": "authorization_code",
        "code": secrets.token_hex(),
        "redirect_uri": callback_url,
    }
    credentials = (provider.client_id, provider.client_secret)
    async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS, auth=credentials) as client:
        return await client.post(metadata["token_endpoint"], data=form)


def _measure_clock_skew(response: httpx2.Response) -> float:
    try:
        return time.time() - parsedate_to_datetime(response.headers.get("date", "")).timestamp()
    except ValueError:  # the Date header is optional
        return 0.0
