"""The summary of a patient's result, with its supporting evidence."""

from collections.abc import Sequence

from markupsafe import Markup

from ite_core._util.text import capitalise_first
from ite_core.decision.patient.result import PatientResult
from ite_core.prediction.assessment import CANNOT_SAY
from ite_core.reporting.aid.rendering import render_component
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text.answer import (
    describe_benefit_probability,
    describe_result,
    format_status,
)
from ite_core.reporting.text.units import format_arm_names
from ite_core.study.landmark_text import describe_landmark_population


def render_summary(result: PatientResult, arm: int, decisive: Sequence[int]) -> Markup:
    """Render the summary. `decisive` indexes missing covariates that could change the result."""
    arm_names, missing_text = (
        format_arm_names(result.model),
        wording.describe_missing_inputs(result, decisive),
    )
    best_arm_suffix = ", the most promising for health" * bool(
        arm_names[2:] and arm == result.best_health_arm
    )
    return render_component(
        "summary",
        status=result.get_status(arm),
        standing=format_status(result, arm),
        about=f"{arm_names[arm]}{best_arm_suffix}, compared with {arm_names[0]}",
        answer=describe_result(result, arm),
        grounds=[
            (describe_landmark_population(result.model.blueprint), True),
            (describe_benefit_probability(result, arm), False),
            (wording.describe_similar_patients(result, arm), False),
            (wording.describe_support_warnings(result), True),
            (missing_text, bool(decisive)),
        ],
    )


def render_refusal(result: PatientResult) -> Markup:
    return render_component(
        "summary",
        status=CANNOT_SAY,
        standing=capitalise_first(CANNOT_SAY),
        about="",
        answer=wording.REFUSAL_MESSAGE,
        grounds=[(wording.describe_support_warnings(result), True)],
    )


def render_prompt(text: str) -> Markup:
    return render_component("summary", status="", about="", answer=text, grounds=[])


def render_definition_list(lines: dict[str, str]) -> Markup:
    return render_component("facts", lines=lines)


def render_table(caption: str, rows: list[wording.Row]) -> Markup:
    return render_component("table", caption=caption, rows=rows)
