"""The study report, which contains no patient-level rows or identifiers."""

from collections.abc import Sequence
from datetime import date

import pandas as pd

from ite_core.decision.population.economics import Economics
from ite_core.decision.population.options import Options
from ite_core.decision.reliability import assess_reliability
from ite_core.decision.study_results import StudyResults
from ite_core.model import Model
from ite_core.reporting.sections import cost_effectiveness, description, sensitivity, targeting
from ite_core.reporting.sections.evidence import build_evidence_sections
from ite_core.reporting.sections.funding import build_funding_section
from ite_core.reporting.sections.prediction import (
    HELD_OUT_LABEL,
    build_prediction_section,
    build_sites_section,
)
from ite_core.reporting.sections.ratios import build_subgroup_sections
from ite_core.reporting.sections.reliability import build_reliability_section
from ite_core.reporting.sections.section import Report, Section, build_placeholder_section
from ite_core.reporting.text.population import describe_population_shift
from ite_core.study.overview import format_design

_MAX_SUBGROUPINGS = 12
_CHECKLIST_TOPICS = {
    "CHEERS 7": "Comparators",
    "CHEERS 8": "Perspective",
    "CHEERS 9": "Time horizon",
    "CHEERS 10": "Discount rate",
    "CHEERS 15": "Currency and price year",
    "CHEERS 17": "Missing data and assumptions",
    "CHEERS 18": "Subgroups",
    "CHEERS 19": "Who gains or loses",
    "CHEERS 20": "Methods for uncertainty",
    "CHEERS 23": "Mean cost and outcome by arm",
    "CHEERS 24": "Effect of uncertainty",
    "TRIPOD+AI 3b": "Intended use",
    "TRIPOD+AI 9b": "When each predictor is measured",
    "TRIPOD+AI 20a": "Participant flow",
    "TRIPOD+AI 20b": "Baseline table with missingness",
    "TRIPOD+AI 21": "Patients and events in each split",
    "TRIPOD+AI 23a": "Performance, with intervals",
    "TRIPOD+AI 27a": "Missing inputs at the point of use",
}


def build_study_report(
    model: Model, economics: Economics, results: StudyResults | None = None
) -> Report:
    """Build the report. Without `results`, sections that need patient data are placeholders."""
    study, options = (results.study, results.options) if results else (None, None)
    sensitivity_section = (
        sensitivity.build_sensitivity_section(model, economics, results.sensitivity)
        if results
        else build_placeholder_section(sensitivity.TITLE, sensitivity.ITEMS)
    )
    chapters = {
        "Model card": description.build_card_sections(model),
        "Participants": [
            description.build_flow_section(model, study),
            description.build_baseline_section(study),
        ],
        "Validation": [
            build_reliability_section(model, assess_reliability(model)),
            *build_evidence_sections(model),
            *_build_held_out_sections(model, results),
            description.build_folds_section(results.fold_counts if results else None),
        ],
        "Economics" if economics.has_cost else "Effects and policies": [
            build_funding_section(model, economics, options),
            cost_effectiveness.build_increments_section(model, economics),
            cost_effectiveness.build_means_section(model, economics),
            *(
                [cost_effectiveness.build_uncertainty_section(model, economics)]
                if economics.has_cost
                else []
            ),
            sensitivity_section,
            *_build_policy_chapter(options, economics.has_cost),
        ],
    }
    sections = [section for chapter in chapters.values() for section in chapter]
    chapters["Checklist items"] = [_build_checklist_section(sections)]
    about = model.setup.about
    preface = [
        f"Study report. {format_design(model.setup).capitalize()} study. For research use only.",
        *["Simulated data. These figures describe no real treatment."] * about.simulated,
        *describe_population_shift(model),
        about.description,
        f"Model {model.identity}. Written {date.today()}.",
    ]
    return Report(about.title, [line for line in preface if line], chapters)


def _build_held_out_sections(model: Model, results: StudyResults | None) -> list[Section]:
    if results is None:
        return [build_prediction_section(model, model.evidence.performances, HELD_OUT_LABEL)]
    return [
        build_prediction_section(model, results.performances, HELD_OUT_LABEL),
        *([build_sites_section(model, *results.sites)] if results.sites else []),
        *build_subgroup_sections(model, results.subgroups),
    ]


def _build_checklist_section(sections: Sequence[Section]) -> Section:
    rows = [
        (
            item,
            topic,
            "; ".join(section.title for section in sections if item in section.items)
            or "Not in this report",
        )
        for item, topic in _CHECKLIST_TOPICS.items()
    ]
    finding = (
        "This is an index to some items of CHEERS 2022 and TRIPOD+AI, and no assessment: the "
        "checklists have further items that only the study's authors can answer. Check the numbers "
        "against the published lists."
    )
    return Section(
        "Where to look", [finding], pd.DataFrame(rows, columns=["Item", "Topic", "Section"])
    )


def _build_policy_chapter(options: Options | None, has_cost: bool) -> list[Section]:
    if options is None:
        budget = [targeting.BUDGET_HEADING] if has_cost else []
        headings = [
            targeting.VARIATION_HEADING,
            targeting.POLICIES_HEADING,
            *budget,
            targeting.ACCESS_HEADING,
        ]
        return [build_placeholder_section(*heading) for heading in headings]
    rule_columns = options.targeting.rule.columns if options.targeting else set()
    columns = sorted(
        range(len(options.model.schema.covariates)), key=lambda index: index not in rule_columns
    )
    policy, choice = next(iter(options.rank_allocations().items()))
    return [
        targeting.build_variation_section(options),
        *targeting.build_policy_sections(options),
        *([targeting.build_budget_section(options)] if has_cost else []),
        targeting.build_access_section(options, policy, choice, columns[:_MAX_SUBGROUPINGS]),
    ]
