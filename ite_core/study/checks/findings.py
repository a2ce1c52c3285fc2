"""The result type of the data check."""

from dataclasses import replace
from typing import Literal

from ite_core.storage.records import record


@record("finding")
class Finding:
    """One result of the data check.

    Attributes
    ----------
    level : {"warning", "notice"}
        A warning needs a decision before the results are trusted. A notice reports what was done.
    topic : str
        The kind of finding, such as "leakage" or "missing".
    text : str
        Plain text that quotes the user's names and values. Escape it before rendering it.
    column : str or None
        The column concerned, if there is one.
    public : str
        A version of `text` with no patient's value, rare label or count under ten.
    stops : bool
        Whether the dashboard and `ite fit` refuse to fit until `column` is in `vouched`.
    """

    level: Literal["warning", "notice"]
    topic: str
    text: str
    column: str | None = None
    public: str = ""
    stops: bool = False

    def redact(self) -> Finding:
        """Return the finding as a model stores it, with `public` or a generic text as `text`."""
        subject = "the study" if self.column is None else repr(self.column)
        generic_text = (
            f"There is a {self.level} about {subject} ({self.topic}): the Data page has it in full."
        )
        return replace(self, text=self.public or generic_text, public="")

    def to_dict(self) -> dict[str, str | None]:
        return {"level": self.level, "topic": self.topic, "column": self.column, "text": self.text}
