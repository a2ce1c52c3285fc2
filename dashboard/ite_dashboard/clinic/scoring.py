"""Score a request's patients with the parsing and checks of `Model.predict`."""

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.outcomes.utility import Utility
from ite_core.reporting.writers.prediction_table import build_export_context
from ite_core.support.grading import SupportReason
from ite_dashboard.clinic import messages


def score_request(model: Model, request: messages.PredictionRequest) -> list[messages.Prediction]:
    utility = Utility(model.targets, request.weights, request.wtp)
    assessment = model.assess(_build_table(request.patients))
    context = build_export_context(model, request.wtp, request.weights)
    # The table has a row per patient and non-comparator arm, and `patient` may be an identifier.
    row_reasons = [
        [_convert_reason(reason, model) for reason in reasons]
        for reasons in assessment.support.reasons
        for _ in model.arms[1:]
    ]
    rows = assessment.to_frame(utility).to_dict("records")
    return [
        messages.Prediction(**row | context | {"reasons": reasons})
        for row, reasons in zip(rows, row_reasons, strict=True)
    ]


def _convert_reason(reason: SupportReason, model: Model) -> messages.Reason:
    arm = None if reason.arm is None else model.arms[reason.arm]
    return messages.Reason(code=reason.code, input=reason.covariate, arm=arm, text=reason.text)


def _build_table(patients: list[messages.Patient]) -> pd.DataFrame:
    """Require equal keys, so that a misspelt key is not read as a missing value."""
    for index, patient in enumerate(patients):
        if differing := sorted(patient.keys() ^ patients[0].keys()):
            raise InputError(
                f"Patients 0 and {index} differ in the keys {format_values(differing)}. "
                "Give every patient the same keys, with null for an unknown value."
            )
    return pd.DataFrame(patients)
