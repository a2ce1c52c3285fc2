"""The set-up file: human-readable JSON from which `ite fit --setup` rebuilds a study."""

import json
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.storage.versioning import Format
from ite_core.study.setup import Setup
from ite_core.tables.preparing.step import Step

FORMAT_NAME = "ite-setup"
# Versions 2 and 3 only add entries that have defaults.
FORMAT: Format[dict[str, Any]] = Format([dict, dict])
_STEP_TYPES = {kind.kind: kind for kind in Step.__subclasses__()}


def dump_setup(setup: Setup) -> str:
    """Serialise a set-up as JSON.

    Parameters
    ----------
    setup : Setup
        The set-up to serialise, such as `study.setup`.

    Returns
    -------
    str
        Indented JSON in the current format version, which `parse_setup` reads.
    """
    steps = [{"step": step.kind, **asdict(step)} for step in setup.steps]
    content = {"format": FORMAT_NAME, "version": FORMAT.version, **asdict(setup), "steps": steps}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def parse_setup(text: str) -> Setup:
    """Parse the JSON of a set-up file.

    Parameters
    ----------
    text : str
        The content of the file, in the current or an earlier format version.

    Returns
    -------
    Setup
        The set-up, for `Study.from_setup`.

    Raises
    ------
    InputError
        If `text` is not a set-up file, its format version is unsupported, or an entry is missing,
        unknown or of the wrong type.
    """
    content = _parse_entries(text)
    steps = _build_steps(content.pop("steps", []))
    return replace(_validate_record(Setup, content, "The set-up"), steps=steps)


def parse_steps(text: str) -> tuple[Step, ...]:
    """Return only the steps of a set-up file, whose column roles may be incomplete."""
    return _build_steps(_parse_entries(text).get("steps", []))


def _parse_entries(text: str) -> dict[str, Any]:
    try:
        content = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The set-up is not valid JSON ({error}). Save it again.") from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT_NAME:
        raise InputError(f'This is not a set-up file: one has "format": "{FORMAT_NAME}".')
    return FORMAT.compose_migrations(content.pop("version", None), "The set-up")(content)


def _build_steps(entries: Any) -> tuple[Step, ...]:
    steps = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        subject = f"The set-up's step {number}"
        if not isinstance(entry, dict) or (kind := str(entry.pop("step", None))) not in _STEP_TYPES:
            raise InputError(
                f'{subject} must say which it is: "step" is one of {format_values(_STEP_TYPES)}.'
            )
        steps.append(_validate_record(_STEP_TYPES[kind], entry, subject))
    return tuple(steps)


def _validate_record[T](record_type: type[T], content: dict[str, Any], subject: str) -> T:
    try:
        # Strict mode rejects "randomised": "no" and misspelt keys instead of coercing them.
        return TypeAdapter(record_type).validate_json(
            json.dumps(content), strict=True, extra="forbid"
        )
    except ValidationError as error:
        raise InputError(_format_validation_error(error.errors()[0], subject)) from None


def _format_validation_error(error: Any, subject: str) -> str:
    # For a union of scalars, pydantic appends the type that it tried to the error's location.
    path = [str(part) for part in error["loc"] if part not in ("str", "int", "float", "bool")]
    entry = format_values([".".join(path)])
    if error["type"] == "missing":
        return f"{subject} lacks {entry}. Add it: there is no default."
    if error["type"] == "unexpected_keyword_argument":
        return f"{subject} has {entry}, which is not one of its entries. Check the spelling."
    return f"{subject}'s {entry} cannot be {format_values([error['input']])}. {error['msg']}."
