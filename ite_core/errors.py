"""The user-facing exception, and integer validation."""

from numbers import Integral


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def check_integer(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(
            f"The {name} must be a whole number from {low:,} to {high:,}, not {value!r}."
        )
    return int(value)
