"""Sentences and tables on a patient's result, shared by the page, the print-out and the note."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.text import format_count, join_names
from ite_core.decision.patient.result import PatientResult
from ite_core.outcomes.target import Target
from ite_core.prediction.assessment import CANNOT_SAY
from ite_core.privacy.counts import format_suppressed_count
from ite_core.reporting.text.labels import format_covariate_name, format_outcome_name
from ite_core.reporting.text.rounding import format_number
from ite_core.reporting.text.target_display import build_target_display
from ite_core.reporting.text.units import classify_quadrant, format_arm_names
from ite_core.support.grading import NONE, THIN

Row = dict[str, str]

REFUSAL_MESSAGE = "The study does not speak for a patient like this."
_MAX_COVARIATES_NAMED = 3


def list_inputs(result: PatientResult) -> list[tuple[str, str]]:
    covariates = enumerate(result.model.schema.covariates)
    return [(covariate.label, _format_input(result, index)) for index, covariate in covariates]


def _format_input(result: PatientResult, index: int) -> str:
    """Format covariate `index`, keeping the original text of a range or an unparseable cell."""
    value = result.model.schema.covariates[index].format_value(result.codes[index])
    if index in result.ranges:
        return f"{result.ranges[index]} (read as {value})"
    return f"{result.unreadable[index]} (not understood)" if index in result.unreadable else value


def describe_similar_patients(result: PatientResult, arm: int) -> str:
    counts, names = result.assessment.support.similar_counts[0], format_arm_names(result.model)
    counts_text = join_names(
        [
            f"{format_suppressed_count(counts[arm_index])} had {names[arm_index]}"
            for arm_index in (0, arm)
        ]
    )
    return f"Of similar patients in the study, {counts_text}."


def describe_support_warnings(result: PatientResult) -> str:
    """Describe the support warnings. For a refusal, list only the reasons that caused it."""
    reasons, min_grade = (
        result.assessment.support.reasons[0],
        THIN if result.supported_arms else NONE,
    )
    texts = [reason.text for reason in reasons if reason.grade >= min_grade]
    names = format_arm_names(result.model)
    excluded_arms = [
        name for arm, name in enumerate(names) if arm and arm not in result.supported_arms
    ]
    if result.supported_arms and excluded_arms:
        texts.insert(0, f"It cannot say for {join_names(excluded_arms, 'or')}.")
    return " ".join(texts)


def describe_missing_inputs(result: PatientResult, decisive: Sequence[int]) -> str:
    """Describe the missing covariates. `decisive` indexes those that could change the result."""
    if not result.missing_covariates:
        return ""
    indices = decisive or result.missing_covariates
    names = [
        format_covariate_name(result.model, result.model.schema.covariates[index])
        for index in indices
    ]
    if len(names) > _MAX_COVARIATES_NAMED + 1:
        names[_MAX_COVARIATES_NAMED:] = [
            format_count(len(names) - _MAX_COVARIATES_NAMED, "other value")
        ]
    if decisive:
        return f"Not known, and could change the answer: {join_names(names)}."
    verb = "each is" if indices[1:] else "it is"
    return f"Not known, though {verb} unlikely to change the answer: {join_names(names)}."


def describe_quadrant(result: PatientResult, arm: int) -> str:
    """Return the cost-effectiveness quadrant, such as "possibly saves money but harms"."""
    estimates = (
        result.estimate_health_gain(arm),
        result.estimate_combination(result.utility.cost)[arm],
    )
    quadrant_name = classify_quadrant(*(estimate.estimate for estimate in estimates))
    is_uncertain = any(estimate.includes(0) for estimate in estimates)
    return f"possibly {quadrant_name}" if is_uncertain else quadrant_name


def describe_unpersonalised_targets(result: PatientResult) -> str:
    """Describe the targets with no established heterogeneity, or return "" if there are none."""
    model = result.model
    subjects = [
        "cost" if target.is_cost else format_outcome_name(model, target)
        for target in model.targets
        if not model.evidence.personalised[target.index]
    ]
    if not subjects:
        return ""
    return (
        f"Individual differences in the effect on {join_names(subjects)} are not established, so "
        "the figures lean on the study's overall effect, applied to this patient's baseline."
    )


def build_arm_rows(result: PatientResult, target: Target) -> list[Row]:
    """Return a row for each arm, with its expected value of `target` and its effects."""
    names, display = format_arm_names(result.model), build_target_display(result, target)
    rows = []
    for arm, name in enumerate(names):
        cells = (CANNOT_SAY, "", "")
        if arm in result.supported_arms:
            cells = (
                display.format_level(arm),
                display.format_effect(arm),
                display.format_average_effect(arm),
            )
        elif arm == 0 and result.supported_arms:
            cells = (display.format_level(0), "comparator", "")
        headers = ("Expected", "Difference (95% interval)", "For the average patient")
        rows.append({"Option": name, **dict(zip(headers, cells, strict=True))})
    if result.observed:
        rows = [row | {"Observed": ""} for row in rows]
        rows[result.observed.arm]["Option"] += " (received)"
        rows[result.observed.arm]["Observed"] = format_observed_value(result, target)
    return rows


def format_observed_value(result: PatientResult, target: Target) -> str:
    assert result.observed
    value, display = (
        float(result.observed.values[target.index]),
        build_target_display(result, target),
    )
    if np.isnan(value):
        return "follow-up ended early" if target.censored_by else "not recorded"
    if label := display.family_display.get_value_label(value):
        return label
    return display.add_unit(format_number(value, 0 if abs(value) >= 100 else None))
