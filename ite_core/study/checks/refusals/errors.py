"""The errors for a table that contradicts its declared design."""

from collections.abc import Mapping
from typing import Any

from ite_core.errors import InputError

type Remedy = Mapping[str, Any]


class RefusalError(InputError):
    """A refusal that further arguments of `Study` resolve. Its message ends by naming them.

    Parameters
    ----------
    cause : str
        The contradiction, with no Python syntax, so that a page can show it.
    remedy : mapping of str to object, optional
        The arguments of `Study` that resolve it, such as ``{"entry": "joined"}``. A value of None
        is one that the analyst must choose. The value of "steps" holds steps to append.
    """

    def __init__(self, cause: str, remedy: Remedy | None = None) -> None:
        self.cause, self.remedy = cause, dict(remedy or {})
        super().__init__(self._format_message())

    def _format_message(self) -> str:
        return " ".join(filter(None, [self.cause, _format_remedy(self.remedy)]))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return RefusalError, (self.cause, self.remedy)


class DesignError(RefusalError):
    """A refusal that the analyst can also lift by vouching for `column`.

    Parameters
    ----------
    column : str
        The column to vouch for.
    cause : str
        The contradiction and its other remedies, with no Python syntax, so that a page can show it.
    assertion : str
        What vouching asserts, as a clause such as "it was recorded before treatment".
    remedy : mapping of str to object, optional
        The arguments of `Study` that resolve it, as for `RefusalError`.
    """

    def __init__(
        self, column: str, cause: str, assertion: str, remedy: Remedy | None = None
    ) -> None:
        self.column, self.assertion = column, assertion
        super().__init__(cause, remedy)

    def _format_message(self) -> str:
        return (
            f"{super()._format_message()} If {self.assertion}, give vouched=[{self.column!r}] "
            f"(--vouched {self.column!r})."
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return DesignError, (self.column, self.cause, self.assertion, self.remedy)


def _format_remedy(remedy: Remedy) -> str:
    """Return a sentence that gives `remedy` as keyword arguments and as flags of `ite fit`."""
    keywords, flags = [], []
    for name, value in remedy.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "steps":
            keywords.append(f"steps={list(value)!r}")
        elif value is None:
            keywords.append(f"{name}=...")
            flags.append(f"{flag} ...")
        elif isinstance(value, list | tuple):
            keywords.append(f"{name}={list(value)!r}")
            flags.append(f"{flag} {','.join(value)!r}")
        else:
            keywords.append(f"{name}={value!r}")
            flags.append(f"{flag} {value!r}")
    command_parts = [" ".join(flags), "the step goes in the --setup file" * ("steps" in remedy)]
    command_text = "; ".join(filter(None, command_parts))
    return f"Give {', '.join(keywords)} ({command_text})." if remedy else ""
