"""Rank a study's patients by the predicted effect of one arm."""

import numpy as np
import pandas as pd

from ite_core.decision.population.economics import Economics, compute_increments
from ite_core.outcomes.utility import Utility
from ite_core.prediction.assessment import Assessment


def build_worklist(
    assessment: Assessment, economics: Economics, arm: int, by: str = "health"
) -> pd.DataFrame:
    """Return patients in descending order of `by`, "health" or "net_benefit", indexed by row.

    The estimates equal those of `predict`. Unsupported patients are omitted.
    """
    utility = Utility(assessment.targets, economics.utility.weights)
    axes = (
        compute_increments(economics.add_prices(assessment.expected))[:, arm]
        @ economics.utility.axes.T
    )
    estimates = dict(zip(economics.measure_names, economics.measure_weights @ axes.T, strict=True))
    table = pd.DataFrame(
        {
            "patient": assessment.ids.astype(str),
            "status": assessment.classify_effects(utility)[:, arm - 1],
            "probability": assessment.probability(utility.health)[:, arm - 1],
            **estimates,
        }
    )
    supported_rows = table.iloc[np.flatnonzero(assessment.supported[:, arm - 1])]
    return supported_rows.sort_values(by, ascending=False, kind="stable")
