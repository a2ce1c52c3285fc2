"""Descriptions of a model's external validations and recalibrations."""

from ite_core.model import Model
from ite_core.validation.checks import CohortCheck
from ite_core.validation.verdict import VerdictCode

VERDICT_DESCRIPTIONS: dict[VerdictCode, str] = {
    "holds": "its predictions held",
    "inconclusive": "too few patients to confirm it",
    "miscalibrated": "it was miscalibrated",
    "effect-differs": "its effects did not hold",
    "does-not-apply": "it did not apply",
    "own-study": "these were its own patients",
}


def _format_count(check: CohortCheck) -> str:
    scored_prefix = f"{check.patients - check.refused:,} of " if check.refused else ""
    return f"{scored_prefix}{check.patients:,} patients"


def describe_validation_history(model: Model) -> str:
    lines = [
        f"{'Checked' if check.model == model.identity else 'An earlier version was checked'} on "
        f"{check.cohort} ({_format_count(check)}, {check.day}): "
        f"{VERDICT_DESCRIPTIONS[check.result]}."
        for check in model.checks
    ]
    lines += [
        f"Recalibrated to {recalibration.cohort} "
        f"({recalibration.patients:,} patients, {recalibration.day})."
        for recalibration in model.recalibrations
    ]
    if model.caseload:
        lines.append(f"Its averages are standardised to {model.averages.population}.")
    if not any(check.model == model.identity for check in model.checks):
        lines.append("This version has not been checked on any other cohort.")
    return " ".join(lines)
