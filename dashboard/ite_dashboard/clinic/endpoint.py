"""The JSON API for record systems: list the models, and score patients."""

import json
import logging

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ite_core.errors import InputError
from ite_dashboard.clinic import messages, openapi
from ite_dashboard.clinic.clinic import Clinic
from ite_dashboard.clinic.scoring import score_request
from ite_dashboard.clinic.settings import Principal, format_validation_error

API_PREFIX = "/api/v1"
_logger = logging.getLogger(__name__)


class PredictionApi:
    def __init__(self, clinic: Clinic) -> None:
        self._clinic, self._limits = clinic, clinic.settings.limits
        self._limiter = MovingWindowRateLimiter(MemoryStorage())
        self.app = Starlette(
            routes=[
                Route(f"{API_PREFIX}/openapi.json", self._get_openapi),
                Route(API_PREFIX + openapi.MODELS_PATH, self._list_models),
                Route(API_PREFIX + openapi.PREDICTIONS_PATH, self._predict, methods=["POST"]),
            ],
            exception_handlers={HTTPException: _handle_error, InputError: _handle_error},
        )
        self.app.router.redirect_slashes = False

    def _authenticate(self, request: Request) -> Principal:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        principal = self._clinic.tokens.get_principal(token) if scheme.lower() == "bearer" else None
        if principal is None:
            reason = "Send a current token, as “Authorization: Bearer TOKEN”."
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        max_requests = self._limits.requests_per_minute
        if not self._limiter.hit(RateLimitItemPerMinute(max_requests), principal.name):
            reason = f"A token may make {max_requests:,} requests a minute."
            raise HTTPException(429, reason, {"Retry-After": "60"})
        return principal

    def _get_openapi(self, request: Request) -> Response:
        models = self._clinic.catalogue.get_models(self._authenticate(request)).values()
        outcomes = {
            target.name for served in models for target in served.model.targets.secondary_outcomes
        }
        server_url = self._clinic.settings.origin + API_PREFIX
        return JSONResponse(openapi.build_document(server_url, self._limits, outcomes))

    def _list_models(self, request: Request) -> Response:
        models = self._clinic.catalogue.get_models(self._authenticate(request)).values()
        return _build_response(
            messages.ModelListResponse(models=[messages.build_details(served) for served in models])
        )

    async def _predict(self, request: Request) -> Response:
        principal, body = self._authenticate(request), await self._read_body(request)
        return await run_in_threadpool(self._score, principal, request.path_params["name"], body)

    async def _read_body(self, request: Request) -> bytearray:
        """Read the body up to `limits.bytes`. Starlette's limit would not respond with JSON."""
        max_bytes, body = self._limits.bytes, bytearray()
        too_large = HTTPException(413, f"A request may hold {max_bytes:,} bytes.")
        if int(request.headers.get("content-length", 0)) > max_bytes:
            raise too_large
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
        return body

    def _score(self, principal: Principal, name: str, body: bytearray) -> Response:
        if not (served := self._clinic.catalogue.get_models(principal).get(name)):
            raise HTTPException(404, "No model of that name is open to this token.")
        if served.overdue_message:
            raise HTTPException(409, served.overdue_message)
        request = self._parse_body(body)
        rows = score_request(served.model, request)
        try:
            patient_count = len(request.patients)
            self._clinic.audit.record_use(
                "endpoint", principal.name, served, patients=patient_count
            )
        except OSError as error:
            _logger.warning("Cannot write the audit log: %s", error)
            raise HTTPException(503, "The server cannot write its audit log.") from None
        metadata = messages.build_metadata(served)
        return _build_response(messages.PredictionResponse(model=metadata, predictions=rows))

    def _parse_body(self, body: bytearray) -> messages.PredictionRequest:
        """Count the patients before validating any of them."""
        try:
            payload = json.loads(body)
        except ValueError, RecursionError:
            raise InputError("The body is not valid JSON.") from None
        match payload:
            case {"patients": list(patients)} if len(patients) > self._limits.patients:
                raise HTTPException(413, f"A request may hold {self._limits.patients:,} patients.")
        try:
            return messages.PredictionRequest.model_validate(payload)
        except ValidationError as error:
            raise InputError(f"{format_validation_error(error)}.") from None


def _handle_error(request: Request, error: Exception) -> Response:
    http_error = error if isinstance(error, HTTPException) else HTTPException(422, str(error))
    code = openapi.ERROR_CODES[http_error.status_code]
    response = _build_response(
        messages.ErrorResponse(error=code, message=http_error.detail), http_error.status_code
    )
    response.headers.update(http_error.headers or {})
    return response


def _build_response(message: messages.BaseResponse, status: int = 200) -> Response:
    return Response(message.model_dump_json(), status, media_type="application/json")
