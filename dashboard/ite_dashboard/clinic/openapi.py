"""The endpoint's description in OpenAPI 3.1."""

from collections.abc import Set
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ite_core.outcomes.target import OUTCOME
from ite_dashboard.clinic.clinic import RESEARCH_USE_NOTICE
from ite_dashboard.clinic.messages import (
    ErrorResponse,
    ModelListResponse,
    PredictionRequest,
    PredictionResponse,
)
from ite_dashboard.clinic.settings import RequestLimits

MODELS_PATH, PREDICTIONS_PATH = "/models", "/models/{name}/predictions"
ERROR_CODES = {
    401: "not_authorised",
    404: "not_found",
    405: "wrong_method",
    409: "review_overdue",
    413: "too_large",
    422: "bad_input",
    429: "too_many_requests",
    503: "audit_failed",
}
_REF_TEMPLATE = "#/components/schemas/{model}"


def build_document(
    server_url: str, limits: RequestLimits, other_outcomes: Set[str]
) -> dict[str, Any]:
    """`other_outcomes` names the secondary outcomes of the models that the token may use."""
    messages = (PredictionRequest, ModelListResponse, PredictionResponse, ErrorResponse)
    _, schemas = models_json_schema(
        [(message, "validation") for message in messages], ref_template=_REF_TEMPLATE
    )
    _declare_other_outcomes(schemas["$defs"]["Prediction"]["properties"], other_outcomes)
    list_operation = {
        "operationId": "listModels",
        "summary": "The models that this token may use, with their inputs",
        "responses": _describe_responses(ModelListResponse),
    }
    name_parameter = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    predict_operation = {
        "operationId": "predict",
        "summary": "Score patients",
        "parameters": [name_parameter],
        "requestBody": {"required": True, **_describe_content(PredictionRequest)},
        "responses": _describe_responses(PredictionResponse),
    }
    summary = (
        f"{RESEARCH_USE_NOTICE} A request holds at most {limits.patients:,} patients and "
        f"{limits.bytes:,} bytes, and a token makes {limits.requests_per_minute:,} a minute."
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Treatment estimates", "version": "1", "description": summary},
        "servers": [{"url": server_url}],
        "security": [{"token": []}],
        "paths": {
            MODELS_PATH: {"get": list_operation},
            PREDICTIONS_PATH: {"post": predict_operation},
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _declare_other_outcomes(properties: dict[str, Any], names: Set[str]) -> None:
    """Add to `properties` a weight and the main outcome's fields for each outcome in `names`."""
    templates = {
        key.removeprefix(OUTCOME): {
            keyword: schema[keyword] for keyword in schema.keys() - {"title"}
        }
        for key, schema in properties.items()
        if key.startswith(OUTCOME)
    } | {"_weight": {"type": "number"}}
    for name in sorted(names):
        properties |= {name + suffix: schema for suffix, schema in templates.items()}


def _describe_responses(success: type[BaseModel]) -> dict[str, Any]:
    return {"200": {"description": "ok", **_describe_content(success)}} | {
        str(status): {"description": code, **_describe_content(ErrorResponse)}
        for status, code in ERROR_CODES.items()
    }


def _describe_content(message: type[BaseModel]) -> dict[str, Any]:
    schema = {"$ref": _REF_TEMPLATE.format(model=message.__name__)}
    return {"content": {"application/json": {"schema": schema}}}
