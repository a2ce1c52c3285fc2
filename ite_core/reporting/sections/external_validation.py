"""Sections on a model's external validation in a new cohort."""

import pandas as pd

from ite_core.model import Model
from ite_core.reporting.sections.prediction import build_prediction_section, build_sites_section
from ite_core.reporting.sections.section import Section, format_percent
from ite_core.reporting.text.rounding import compute_supported_decimals, format_number
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.validation.differences import CovariateDifference
from ite_core.validation.external_validation import PolicyEvaluation, Validation
from ite_core.validation.verdict import Verdict

_MAX_DIFFERENCES_SHOWN = 8
_MIN_NOTABLE_SMD = 0.2  # the customary small standardised difference


def build_cohort_sections(model: Model, validation: Validation) -> list[Section]:
    sections = [_build_case_mix_section(model, validation)]
    if validation.performances:
        sections.append(
            build_prediction_section(model, validation.performances, "patients of this cohort")
        )
    if validation.by and validation.sites:
        sections.append(build_sites_section(model, validation.by, validation.sites))
    if validation.effects:
        sections.append(_build_effects_section(model, validation))
    if validation.policy:
        sections.append(_build_policy_section(model, validation.policy))
    return sections


def build_verdict_section(verdict: Verdict) -> Section:
    return Section("Verdict", verdict.sentences)


def _build_case_mix_section(model: Model, validation: Validation) -> Section:
    notable_count = sum(
        abs(difference.standardised) > _MIN_NOTABLE_SMD for difference in validation.differences
    )
    findings = [
        (
            f"{notable_count} of {len(model.schema.covariates)} inputs differ from the study's "
            f"by over {_MIN_NOTABLE_SMD} standard deviations."
        ),
        (
            f"The model gives figures for {validation.patient_count - validation.refused_count:,} "
            f"of {validation.patient_count:,} patients."
        ),
        *(f"It refuses {count:,}: {text}" for text, count in validation.refusal_reasons),
    ]
    rows = [
        _format_difference_row(model, difference)
        for difference in validation.differences[:_MAX_DIFFERENCES_SHOWN]
    ]
    note = "These inputs differ most. Different patients alone do not make a model wrong."
    return Section("How do these patients differ?", findings, pd.DataFrame(rows), notes=[note])


def _format_difference_row(model: Model, difference: CovariateDifference) -> dict[str, str]:
    covariate = model.schema.covariates[model.schema.names.index(difference.covariate)]
    format_value = covariate.format_value if difference.level is None else format_percent
    suffix = ", mean" if difference.level is None else f": {difference.level}"
    return {
        "Input": f"{covariate.label}{suffix}",
        "Study": format_value(difference.study),
        "This cohort": format_value(difference.cohort),
        "Standardised difference": format_number(difference.standardised, 2),
        "Unknown here": format_percent(difference.unknown),
    }


def _build_effects_section(model: Model, validation: Validation) -> Section:
    arm_names, rows = format_arm_names(model), []
    for check in validation.effects:
        units = UnitFormatter(model, check.target)
        decimals = compute_supported_decimals(check.observed.rescale(units.outcome_scale))
        rows.append(
            {
                "Measure": units.outcome_label,
                "Arm": arm_names[check.arm],
                "Predicted": units.format_value(check.predicted, decimals),
                "Observed (95% interval)": units.format_interval(check.observed),
                "Agree?": "Yes" if check.agrees else "No",
            }
        )
    note = (
        "Observed effects are doubly robust. Unless this cohort was randomised, they allow only "
        "for the model's inputs. Agreement allows for the error of both studies, so a small "
        "cohort seldom disagrees."
    )
    return Section(
        "Did the effects come true?",
        [f"Each arm minus {arm_names[0]}, on average."],
        pd.DataFrame(rows),
        notes=[note],
    )


def _build_policy_section(model: Model, policy_value: PolicyEvaluation) -> Section:
    arm_names, units = format_arm_names(model), UnitFormatter(model)
    allocations = ", ".join(
        f"{arm_names[arm]} for {format_percent(proportion)}"
        for arm, proportion in policy_value.arm_proportions.items()
        if proportion
    )
    findings = [f"On health alone, the model picks {allocations} of these patients."]
    findings += [
        f"Health gained over giving everyone {arm_names[arm]}: {units.format_interval(gain)}."
        for arm, gain in policy_value.gains.items()
        if policy_value.arm_proportions[arm] < 1
    ]
    return Section("What would following the model gain?", findings)
