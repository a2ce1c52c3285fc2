"""The model card: the metadata that an analyst supplies when locking a model for clinicians."""

import hashlib
import json
from dataclasses import asdict, field
from datetime import date

from ite_core.errors import InputError
from ite_core.outcomes.utility import check_amount
from ite_core.storage.records import record


@record("card")
class Card:
    """The documentation of a locked model.

    Parameters
    ----------
    question : str
        The clinical question that the model answers.
    eligibility : str
        The patients to whom the model applies.
    harms : str
        The harms that the model does not cover.
    definitions : dict of str to str, optional
        The definition of each covariate, by name.
    wtp : float, optional
        The willingness to pay for one unit of health.
    version : str, default "1"
        The version label that clinicians see.
    review_date : str, optional
        The ISO date after which the model is overdue for review.
    """

    question: str
    eligibility: str
    harms: str
    definitions: dict[str, str] = field(default_factory=dict)  # by covariate
    wtp: float | None = None
    version: str = "1"
    review_date: str = ""

    @property
    def identity(self) -> str:
        """A digest of every field. The model's own identity does not cover the card."""
        content = json.dumps(asdict(self), sort_keys=True, default=float)
        return hashlib.sha256(content.encode()).hexdigest()[:6]

    def check(self) -> None:
        """Raise InputError if a required text is blank, or `wtp` or `review_date` is invalid."""
        if not all(text.strip() for text in (self.question, self.eligibility, self.harms)):
            raise InputError("To lock a model, give its question, eligibility and harms left out.")
        if self.wtp is not None:
            check_amount("threshold", self.wtp)
        try:
            if self.review_date:
                date.fromisoformat(self.review_date)
        except ValueError:
            raise InputError("Write the review date as year, month and day: 2030-01-31.") from None

    def overdue(self, today: date) -> bool:
        """Return whether `today` is after `review_date`. An unparsable date counts as passed."""
        try:
            return bool(self.review_date) and date.fromisoformat(self.review_date) < today
        except ValueError:  # format version 1 stored any text
            return True
