"""Frozen dataclasses that can be stored as JSON and arrays, with no pickle.

A record's tag and field names are part of the file format: changing one needs a migration.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, dataclass_transform

import numpy as np

from ite_core.errors import InputError

type Fields = dict[str, Any]

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record[T](tag: str) -> Callable[[type[T]], type[T]]:
    """Declare a storable class. Fields hold JSON values, tuples, arrays and other records."""

    def register(cls: type[T]) -> type[T]:
        frozen = dataclass(frozen=True)(cls)
        _CLASSES[tag], _TAGS[frozen] = frozen, tag
        return frozen

    return register


def pack_value(value: Any, arrays: list[np.ndarray]) -> Any:
    """Convert `value` to JSON data, appending its arrays to `arrays`."""
    if type(value) in _TAGS:
        content = {
            record_field.name: pack_value(getattr(value, record_field.name), arrays)
            for record_field in fields(value)
        }
        return {"record": _TAGS[type(value)], "fields": content}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping):
        return {"mapping": {name: pack_value(item, arrays) for name, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [pack_value(item, arrays) for item in value]}
    if isinstance(value, list):
        return [pack_value(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"This model cannot be saved: it holds an object of type {type(value).__name__}, which "
        "would need pickle, and a pickle can run code and hold patients' rows. Use the model in "
        "this session, or fit one of the named estimators to get a model file."
    )


@dataclass(frozen=True)
class StoredRecord:
    """A record's tag and fields, before its class is instantiated. Migrations work on these."""

    tag: str
    fields: dict[str, Any]

    def rewrite_fields(self, rewrites: Mapping[str, Callable[[dict], dict]]) -> StoredRecord:
        """Return a copy with `rewrites[tag]` applied to each record's fields, innermost first."""
        return _map_records(
            self, lambda tag, content: StoredRecord(tag, rewrites.get(tag, dict)(content))
        )

    def build_instance(self) -> Any:
        """Instantiate the record and its nested records, using only registered classes."""
        return _map_records(self, lambda tag, content: _CLASSES[tag](**content))


def _map_records(value: Any, convert: Callable[[str, dict], Any]) -> Any:
    match value:
        case StoredRecord(tag, content):
            return convert(tag, _map_records(content, convert))
        case dict():
            return {name: _map_records(item, convert) for name, item in value.items()}
        case tuple() | list():
            return type(value)(_map_records(item, convert) for item in value)
    return value


def unpack_value(data: Any, arrays: list[np.ndarray]) -> Any:
    """Invert `pack_value`, returning a `StoredRecord` for each record."""
    match data:
        case {"record": tag, "fields": dict(content)}:
            return StoredRecord(
                tag, {name: unpack_value(item, arrays) for name, item in content.items()}
            )
        case {"array": index}:
            return arrays[index]
        case {"mapping": dict(content)}:
            return {name: unpack_value(item, arrays) for name, item in content.items()}
        case {"tuple": items}:
            return tuple(unpack_value(item, arrays) for item in items)
        case list():
            return [unpack_value(item, arrays) for item in data]
    return data


def make_field_renamer(**names: str) -> Callable[[Fields], Fields]:
    """Return a rewrite that renames each field in `names` to its value there."""
    return lambda fields: {names.get(name, name): value for name, value in fields.items()}
