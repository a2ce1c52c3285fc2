"""The result of an explanation, and the criteria for displaying it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ite_core.explain.quantities import Quantity
from ite_core.prediction.assessment import CANNOT_SAY

MIN_FIDELITY = 0.7
MAX_RELATIVE_GAP = 0.35
TOP_COUNT = 5
CAUTION = "This describes the model. It does not show causes, and names nothing to treat."

_LEADING_COUNT = 3
_MIN_RELATIVE_CONTRIBUTION = 0.25  # fraction of the largest absolute contribution


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `Model.explain`: `baseline` + sum of `contributions` = `prediction`.

    Attributes
    ----------
    contributions : pandas.Series of shape (covariates,)
        Each covariate's contribution in the target's unit, in the study's order.
    baseline : float
        The model's mean over the reference sample.
    prediction : float
        The model's prediction for the patient.
    fidelity : float
        R² on held-out neighbours, from 0 to 1.
    status : str
        The patient's status, as in `Model.predict`.
    gap : float
        The method's residual at the patient, which is already distributed over `contributions`.
    neighbour_std : float
        The standard deviation of the explained quantity over the held-out neighbours.
    labels : pandas.Series of shape (covariates,)
        Each covariate's label with the patient's value, such as "Age: 71 years".
    codes : pandas.Series of shape (covariates,)
        The patient's encoded covariates.
    notes : tuple of str
        Caveats for a quantity that is constant, or whose heterogeneity is not established.
    target : Quantity
        The explained quantity.
    arm, method : str
        The arm's label and the method's name.
    """

    contributions: pd.Series
    baseline: float
    prediction: float
    fidelity: float
    status: str
    gap: float
    neighbour_std: float
    labels: pd.Series
    codes: pd.Series
    notes: tuple[str, ...]
    target: Quantity
    arm: str
    method: str

    @property
    def faithful(self) -> bool:
        """Whether `fidelity` is high enough and `gap` small enough to display the result."""
        scale = max(float(self.contributions.abs().sum()), self.neighbour_std)
        return self.fidelity >= MIN_FIDELITY and abs(self.gap) <= MAX_RELATIVE_GAP * scale

    @property
    def is_answerable(self) -> bool:
        """Whether the study supports the patient, and the quantity varies between patients."""
        return self.status != CANNOT_SAY and bool(self.contributions.any())

    @property
    def is_drawable(self) -> bool:
        return self.is_answerable and self.faithful

    def add_offset(self, offset: float) -> Explanation:
        """Return a copy with `offset` added to `baseline` and `prediction`."""
        return replace(self, baseline=self.baseline + offset, prediction=self.prediction + offset)

    def top(self, count: int = TOP_COUNT) -> pd.Series:
        """Return the largest non-zero contributions.

        Parameters
        ----------
        count : int, default 5
            The maximum number of contributions.

        Returns
        -------
        pandas.Series of shape (at most count,)
            Contributions by covariate, in descending order of absolute value.
        """
        nonzero = self.contributions[self.contributions != 0]
        return nonzero.sort_values(key=abs, ascending=False, kind="stable").iloc[:count]

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as JSON-serialisable data."""
        scalar_fields = (
            "arm",
            "method",
            "status",
            "baseline",
            "prediction",
            "fidelity",
            "gap",
            "faithful",
        )
        return {
            "target": self.target.name,
            **{name: getattr(self, name) for name in scalar_fields},
            "contributions": self.contributions.to_dict(),
            "labels": self.labels.to_dict(),
            "notes": [*self.notes, CAUTION],
        }


def find_disputed_covariates(explanations: Sequence[Explanation]) -> list[str]:
    """Return leading covariates of one explanation that another reverses or more than halves."""
    top_contributions = [explanation.top(_LEADING_COUNT) for explanation in explanations]
    leading_contributions = [
        pair
        for top in top_contributions
        for pair in top[abs(top) >= _MIN_RELATIVE_CONTRIBUTION * abs(top).max()].items()
    ]
    names = (
        str(name)
        for name, contribution in leading_contributions
        if any(explanation.contributions[name] / contribution < 0.5 for explanation in explanations)
    )
    return list(dict.fromkeys(names))
