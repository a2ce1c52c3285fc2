"""Routes for OpenID Connect's authorisation code flow with PKCE. Authlib validates the tokens."""

import logging
import secrets
import time
from typing import Any
from urllib.parse import urlencode

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError
from authlib.integrations.starlette_client import StarletteOAuth2App
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ite_dashboard.clinic import provider, status_pages
from ite_dashboard.clinic.claims import (
    Claims,
    build_user,
    explain_denial,
    merge_userinfo,
    needs_userinfo,
)
from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.sessions import hash_secret
from ite_dashboard.clinic.status_pages import SIGN_IN_PATH

CALLBACK_PATH, SIGN_OUT_PATH, SIGNED_OUT_PATH = "/sign-in/callback", "/sign-out", "/signed-out"
PUBLIC_PATHS = (SIGN_IN_PATH, CALLBACK_PATH, SIGN_OUT_PATH, SIGNED_OUT_PATH)
_FLOW_TIMEOUT_SECONDS = 600
_ASK_ADMINISTRATOR = "Tell this server's administrator, whose log gives the cause."
_logger = logging.getLogger(__name__)


class SignInRoutes:
    """`app` serves PUBLIC_PATHS, which need no session."""

    def __init__(self, clinic: Clinic) -> None:
        self._clinic, self._settings = clinic, clinic.settings
        self._is_https = clinic.settings.address.scheme == "https"
        # The prefix stops the hospital's other hosts from setting this cookie.
        self._cookie_name = "__Host-ite" if self._is_https else "ite"
        # A restart replaces the key of the flow's cookie, so these need not be stored.
        self._used_nonces: set[str] = set()
        flow_cookie = Middleware(
            SessionMiddleware,
            secrets.token_hex(),
            session_cookie=f"{self._cookie_name}-pending",
            max_age=_FLOW_TIMEOUT_SECONDS,
            https_only=self._is_https,
        )
        errors = (*provider.PROVIDER_ERRORS, provider.StaleAuthenticationError, OSError)
        self.app = Starlette(
            routes=[
                Route(SIGN_IN_PATH, self._start_flow),
                Route(CALLBACK_PATH, self._finish_flow),
                Route(SIGN_OUT_PATH, self._sign_out, methods=["POST"]),
                Route(SIGNED_OUT_PATH, lambda request: status_pages.render_signed_out()),
            ],
            middleware=[flow_cookie],
            exception_handlers=dict.fromkeys(errors, self._handle_error),
        )

    def get_session_id(self, request: HTTPConnection) -> str:
        """Return the ID for the request's cookie, whether or not that session exists."""
        return hash_secret(request.cookies.get(self._cookie_name, ""))

    async def _start_flow(self, request: Request) -> Response:
        client = await provider.create_oauth_client(self._settings.sign_in)
        request.session["model"] = request.query_params.get("model", "")[:200]
        request.session["started_at"] = time.time()
        # On a shared computer, the provider's own session may belong to the previous user.
        parameters = {}
        if self._settings.sign_in.reauthenticate:
            parameters = {"prompt": "login", "max_age": "0"}
        elif self._cookie_name in request.cookies:
            parameters = {"prompt": "login"}
        callback_url = self._settings.origin + CALLBACK_PATH
        return await client.authorize_redirect(request, callback_url, **parameters)

    async def _finish_flow(self, request: Request) -> Response:
        client = await provider.create_oauth_client(self._settings.sign_in)
        token = await self._redeem_code(client, request)
        self._end_session(request)  # whoever is now at this browser may be a different user
        claims, is_complete = await self._collect_claims(client, token)
        user = build_user(claims, self._settings)
        if not self._settings.authorise(user):
            _logger.warning("Denied %r. %s", user.name, explain_denial(claims, self._settings))
            if not is_complete:
                return status_pages.render_unavailable(
                    f"The sign-in provider did not supply your details. {_ASK_ADMINISTRATOR}"
                )
            self._clinic.audit.record_access("not_allowed", user.name)
            return self._set_cookie(status_pages.render_denied(user.name), "ended")
        logout_url = await _build_logout_url(client, token["id_token"])
        cookie_value = self._clinic.sessions.create(user, logout_url)
        self._clinic.audit.record_access("signed_in", user.name)
        model_name = request.session.pop("model", "")
        location = f"/?{urlencode({'model': model_name})}" if model_name else "/"
        return self._set_cookie(RedirectResponse(location, 303), cookie_value)

    async def _redeem_code(self, client: StarletteOAuth2App, request: Request) -> dict[str, Any]:
        """Return the token response, with the validated ID token's claims as `userinfo`."""
        token = await client.authorize_access_token(request, leeway=provider.MAX_CLOCK_SKEW_SECONDS)
        if not (claims := token.get("userinfo")):
            raise provider.ConfigurationError("The token response has no id_token.")
        if claims["nonce"] in self._used_nonces:
            raise AuthlibBaseError("replayed_nonce", "The callback was used before")
        self._used_nonces.add(claims["nonce"])
        if self._settings.sign_in.reauthenticate:
            provider.check_auth_time(claims, time.time() - request.session["started_at"])
        return token

    async def _collect_claims(
        self, client: StarletteOAuth2App, token: dict[str, Any]
    ) -> tuple[Claims, bool]:
        """Return the claims, and False if a userinfo request was needed and failed."""
        claims = token["userinfo"]
        if "userinfo_endpoint" in client.server_metadata and needs_userinfo(claims, self._settings):
            try:
                claims = merge_userinfo(claims, await client.userinfo(token=token))
            except provider.PROVIDER_ERRORS as error:
                cause = provider.describe_error(error, self._settings.sign_in)
                _logger.warning("The userinfo request failed, so the ID token is used. %s", cause)
                return claims, False
        return claims, True

    async def _sign_out(self, request: Request) -> Response:
        if logout_url := self._end_session(request):
            return self._set_cookie(status_pages.render_signed_out(logout_url), "ended")
        return self._set_cookie(RedirectResponse(SIGNED_OUT_PATH, 303), "ended")

    def _end_session(self, request: Request) -> str:
        """End the request's session, and return its logout URL or an empty string."""
        session_id = self.get_session_id(request)
        session = self._clinic.sessions.get(session_id)
        self._clinic.sessions.end(session_id)
        if session is None:
            return ""
        try:
            self._clinic.audit.record_access("signed_out", session.user.name)
        except OSError as error:
            _logger.warning("Cannot audit the sign-out of %r: %s", session.user.name, error)
        return session.logout_url

    def _set_cookie(self, response: Response, value: str) -> Response:
        response.set_cookie(self._cookie_name, value, secure=self._is_https, httponly=True)
        return response

    def _handle_error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, OSError):
            _logger.warning("Sign-in failed. Cannot write to %s: %s", self._settings.state, error)
            return status_pages.render_unavailable(
                f"This server cannot record your sign-in. {_ASK_ADMINISTRATOR}"
            )
        _logger.warning(
            "Sign-in failed. %s", provider.describe_error(error, self._settings.sign_in)
        )
        if provider.is_configuration_error(error):
            return status_pages.render_unavailable(
                f"Sign-in is not set up correctly. {_ASK_ADMINISTRATOR}"
            )
        if isinstance(error, provider.StaleAuthenticationError):
            return status_pages.render_rejected(
                "The provider did not check your password. Sign out there, and try again."
            )
        if isinstance(error, InvalidIDTokenError):
            return status_pages.render_rejected(
                f"The provider's answer could not be verified. {_ASK_ADMINISTRATOR}"
            )
        if isinstance(error, AuthlibBaseError):
            return status_pages.render_rejected(
                "That sign-in has expired, was used before, or was refused by the provider."
            )
        return status_pages.render_unavailable(
            "The hospital's sign-in provider cannot be reached, so nobody can sign in. Try later."
        )


async def _build_logout_url(client: StarletteOAuth2App, id_token: str) -> str:
    """Omits post_logout_redirect_uri, which providers reject unless it is registered."""
    if not client.server_metadata.get("end_session_endpoint"):
        return ""
    logout = await client.create_logout_url(id_token_hint=id_token, client_id=client.client_id)
    return logout["url"]
