"""Fit a model's recalibration to a cohort that it was not fitted to."""

from collections.abc import Callable

import pandas as pd

from ite_core.errors import InputError
from ite_core.prediction.assessment import Assessment
from ite_core.prediction.recalibration import Recalibration, fit_recalibration
from ite_core.study.blueprint import Cohort
from ite_core.validation.checks import normalise_cohort_name
from ite_core.validation.external_validation import CohortValidator


def fit_cohort_recalibration(
    cohort: Cohort, assess: Callable[[pd.DataFrame], Assessment], name: str, parent: str
) -> Recalibration:
    """Fit the recalibration of the model with method `assess` and identity `parent`."""
    if rules := cohort.source.attrs["unchecked_rules"]:
        raise InputError(
            f"The table lacks the column of an eligibility rule: {rules[0]}. Add the column, "
            "since patients whom the study excluded would move the new baseline."
        )
    assessment = assess(cohort.table)
    predictions = CohortValidator(cohort, assessment).collect_predictions()
    return fit_recalibration(
        assessment.targets, predictions, normalise_cohort_name(name), cohort.digest, parent
    )
