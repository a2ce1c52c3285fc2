"""Validation of an estimator's settings against the annotations of its dataclass fields."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

import numpy as np
from annotated_types import Interval

from ite_core.errors import InputError

UnitCount = Annotated[int, Interval(ge=1, le=512)]
StepCount = Annotated[int, Interval(ge=1, le=100_000)]
Strength = Annotated[float, Interval(ge=0, le=1e9)]  # coefficient of a penalty or a loss term
LearningRate = Annotated[float, Interval(ge=1e-6, le=1)]


def validate_settings(name: str, cls: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` as built-in Python values; raise InputError for the first invalid one."""
    field_names = [field.name for field in fields(cls)]
    if unknown := sorted(set(settings) - set(field_names)):
        raise InputError(
            f"{name} has no setting {unknown[0]!r}. It has: {', '.join(field_names) or 'none'}."
        )
    annotations = get_type_hints(cls, include_extras=True)
    return {
        setting: _validate_value(f"{name}'s {setting}", annotations[setting], value)
        for setting, value in settings.items()
    }


def _validate_value(setting_label: str, annotation: Any, value: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError  # slow to import, and defaults need no check

    adapter = TypeAdapter(annotation)
    python_value = value.item() if isinstance(value, np.generic) else value
    try:
        return adapter.validate_python(python_value, strict=True)
    except ValidationError:
        expected = _describe_schema(adapter.json_schema())
        raise InputError(f"{setting_label} cannot be {python_value!r}. Use {expected}.") from None


def _describe_schema(schema: dict[str, Any]) -> str:
    match schema:
        case {"enum": choices}:
            return " or ".join(map(repr, choices))
        case {"type": "boolean"}:
            return "True or False"
        case {"type": json_type, "minimum": low, "maximum": high}:
            return f"a {'whole ' if json_type == 'integer' else ''}number from {low:g} to {high:g}"
    return f"a value of type {schema.get('type')}"
