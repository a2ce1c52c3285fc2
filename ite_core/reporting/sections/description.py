"""Sections that describe the model and its study."""

from collections.abc import Mapping

import pandas as pd

from ite_core.decision.population.horizon import get_horizon_label
from ite_core.model import Model
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.privacy.counts import SUPPRESSED_COUNT, format_suppressed_count
from ite_core.reporting.sections.section import Section, build_placeholder_section
from ite_core.reporting.text.family_display import get_family_display
from ite_core.reporting.text.validation_history import describe_validation_history
from ite_core.study.baseline import baseline_table, participant_flow
from ite_core.study.card import Card
from ite_core.study.overview import format_design
from ite_core.study.study import Study

NOT_PROVIDED = "not provided"


def build_card_sections(model: Model) -> list[Section]:
    setup, about = model.setup, model.setup.about
    card = model.card or Card("", "", "", version="")
    outcomes = (
        f"{get_family_display(target).mean_prefix.capitalize()}{target.label}; "
        f"{target.better} is better"
        for target in model.targets.health
    )
    purpose = {
        "Question": card.question,
        "For whom": card.eligibility,
        "Harms not modelled": card.harms,
        "Design": format_design(setup).capitalize(),
        "Comparator": model.arm_names[0],
        "Other arms": ", ".join(model.arm_names[1:]),
        "Outcome": ". ".join(outcomes),
        "Time horizon": get_horizon_label(model),
        "Model": f"{model.identity}: {model.estimator}, seed {model.seed}, fitted {model.created}",
        "Version": card.version,
        "Review date": card.review_date,
        "Validation": describe_validation_history(model),
        "Source of the data": f"{about.credit} {about.terms}".strip(),
    }
    costs = {
        "Cost": setup.get_label(setup.cost or ""),
        "Perspective": about.perspective,
        "Discounting": about.discounting,
        "Currency": about.currency,
        "Price year": about.price_year,
    }
    inputs = pd.DataFrame(
        {
            "Input": covariate.label,
            "Unit or kind": covariate.unit or ("category" if covariate.levels else "number"),
            "Missing": f"{covariate.missing_count:,}"
            if covariate.missing_count >= MIN_CELL_SIZE
            else SUPPRESSED_COUNT,
            "Definition and timing": card.definitions.get(covariate.name) or NOT_PROVIDED,
        }
        for covariate in model.schema.covariates
    )
    missing_note = (
        "A missing input is replaced by the study's mean, in fitting and in use, and each "
        "prediction says so. With too many unknown, or a value far from the study's, the model "
        "gives no figure. Patients with no outcome or cost are made up for by weighting those "
        "like them, which assumes that values are missing at random."
    )
    cost_section = Section(
        "Basis of costs",
        table=_build_item_table(costs),
        items=["CHEERS 8", "CHEERS 10", "CHEERS 15"],
    )
    return [
        Section(
            "Purpose",
            table=_build_item_table(purpose),
            items=["TRIPOD+AI 3b", "CHEERS 7", "CHEERS 9"],
        ),
        *([cost_section] if setup.cost else []),
        Section(
            "Inputs",
            table=inputs,
            notes=[missing_note],
            items=["TRIPOD+AI 9b", "TRIPOD+AI 27a", "CHEERS 17"],
        ),
    ]


def _build_item_table(facts: Mapping[str, str]) -> pd.DataFrame:
    rows = [(name, fact or NOT_PROVIDED) for name, fact in facts.items()]
    return pd.DataFrame(rows, columns=["Item", "Entry"])


def build_flow_section(model: Model, study: Study | None) -> Section:
    flow = model.evidence.flow
    arms = zip(flow.patient_counts, model.arm_names, strict=True)
    missing_labels = (
        f"{'censored for' if target.censored_by else 'with no'} {target.name}"
        for target in model.targets
    )
    missing = zip(flow.missing_counts.sum(axis=0), missing_labels, strict=True)
    finding = (
        f"Patients: {', '.join(f'{count:,} on {name}' for count, name in arms)}; "
        f"{', '.join(f'{format_suppressed_count(count)} {label}' for count, label in missing)}. "
        f"Rows left out for having no arm: {format_suppressed_count(flow.missing_arm_count)}. "
        f"Results are for {model.averages.population}."
    )
    table = None if study is None else _build_flow_table(study)
    steps = [f"{step.describe()}." for step in model.setup.steps]
    preparation_notes = [f"The table was prepared by these steps. {' '.join(steps)}"] * bool(steps)
    return Section(
        "Participant flow", [finding, *preparation_notes], table, items=["TRIPOD+AI 20a"]
    )


def _build_flow_table(study: Study) -> pd.DataFrame:
    flow = participant_flow(study).set_index("Arm")
    # Drop the analysed counts, from which a suppressed count could be derived by subtraction.
    flow = flow.drop(columns=[f"Analysed for {name}" for name in study.targets.names])
    return flow.map(format_suppressed_count).reset_index()


def build_data_check_section(model: Model) -> Section:
    title = "Data check"
    if model.findings is None:
        return Section(title, ["This model was fitted before models kept their data check."])
    warnings, notices = (
        [finding.text for finding in model.findings if finding.level == level]
        for level in ("warning", "notice")
    )
    return Section(title, warnings or ["It found nothing that needs a decision."], notes=notices)


def build_baseline_section(study: Study | None) -> Section:
    title, items = "Baseline characteristics", ["TRIPOD+AI 20b"]
    if study is None:
        return build_placeholder_section(title, items)
    note = "Mean (SD), or count (percent of those known), before any weighting."
    suppression_note = "Counts of one to nine are hidden, with any that would give them away."
    return Section(title, table=baseline_table(study), notes=[note, suppression_note], items=items)


def build_folds_section(counts: pd.DataFrame | None) -> Section:
    title, items = "Patients in each fold", ["TRIPOD+AI 21"]
    if counts is None:
        return build_placeholder_section(title, items)
    table = counts.rename(columns={"patients": "Patients held out", "events": "Events"})
    table = table.map(format_suppressed_count)
    table.insert(0, "Fold", table.index + 1)
    note = "Each fold's patients are predicted by a model that was trained on the other folds."
    return Section(title, table=table, notes=[note], items=items)
