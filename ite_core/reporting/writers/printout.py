"""Exports of a consultation: a printable page, and a plain-text note for the patient's record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from ite_core.decision.patient.result import PatientResult
from ite_core.decision.prices import get_reference_price
from ite_core.outcomes.target import Target
from ite_core.reporting.aid.curves import render_curves
from ite_core.reporting.aid.outcomes import render_outcomes
from ite_core.reporting.aid.rendering import STYLE_SHEET
from ite_core.reporting.aid.summary import render_refusal, render_summary
from ite_core.reporting.rendering import render_template
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text import scope, trade_off
from ite_core.reporting.text.answer import (
    describe_benefit_probability,
    describe_min_benefit_probability,
    describe_result,
    format_status,
)
from ite_core.reporting.text.target_display import build_target_display
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.study.overview import format_design


@dataclass(frozen=True)
class Consultation:
    """A patient's result, with the display settings of the page."""

    result: PatientResult
    day: date
    arm: int = 0  # the selected arm, or the comparator if no other can be compared
    min_benefit: float = 0.0
    decisive: Sequence[int] = ()  # indices of missing covariates that could change the result
    times: Mapping[str, float] = field(default_factory=dict)  # by outcome; default: the horizon

    @property
    def findings(self) -> dict[str, list[str]]:
        """The note's sentences, keyed by heading."""
        result, arm, arm_names = self.result, self.arm, format_arm_names(self.result.model)
        if not arm:
            return {
                "Cannot say": [wording.REFUSAL_MESSAGE, wording.describe_support_warnings(result)]
            }
        other_arms = [other for other in result.supported_arms if other != arm]
        return {
            "Answer": [
                f"{format_status(result, arm)}. {describe_result(result, arm)}",
                describe_benefit_probability(result, arm),
                *(f"{arm_names[other]}: {result.get_status(other)}." for other in other_arms),
                wording.describe_similar_patients(result, arm),
                wording.describe_support_warnings(result),
                wording.describe_missing_inputs(result, self.decisive),
            ],
            "Figures, with 95% intervals": [
                _describe_target(result, target) for target in result.model.targets
            ],
            "What matters": self.preference_sentences,
        }

    @property
    def template_context(self) -> dict[str, Any]:
        """The findings as context for the print-out's template."""
        result, arm = self.result, self.arm
        if not arm:
            return {"summary": render_refusal(result), "figures": [], "weighing": []}
        curve_charts = [
            render_curves(
                result,
                study_curves,
                arm,
                self.times.get(study_curves.name, study_curves.measure.horizon),
            )
            for study_curves in result.model.evidence.curves
        ]
        return {
            "summary": render_summary(result, arm, self.decisive),
            "figures": [render_outcomes(result, arm), *curve_charts],
            "weighing": self.preference_sentences,
        }

    @property
    def preference_sentences(self) -> list[str]:
        """Sentences on the stated weights and prices, and on the resulting preference."""
        result, model, lines = self.result, self.result.model, []
        for outcome in model.targets.secondary_outcomes:
            weight = result.utility.weights.get(outcome.name, outcome.weight)
            lines.append(trade_off.describe_weight(model, outcome, weight))
        if len(model.targets) > 1:
            lines += [
                trade_off.describe_preference(result),
                *map(str, trade_off.build_net_summaries(result, self.arm)),
            ]
            lines.append(trade_off.describe_cost_caveat(result))
        if model.targets.cost:
            lines += [
                trade_off.describe_price_thresholds(result, get_reference_price(model)),
                scope.describe_cost_basis(model),
            ]
            lines += [
                f"{UnitFormatter(model).format_money(price, 0)} is added to the cost of {name}."
                for name, price in result.prices.items()
                if price
            ]
        if self.min_benefit:
            lines.append(describe_min_benefit_probability(result, self.arm, self.min_benefit))
        return list(filter(None, lines))

    @property
    def limitations(self) -> list[str]:
        card = self.result.model.card
        overdue_notes = (
            ["The model is past its review date."] if card and card.overdue(self.day) else []
        )
        heterogeneity_notes = filter(None, [wording.describe_unpersonalised_targets(self.result)])
        return [*overdue_notes, *heterogeneity_notes, *scope.list_limitations(self.result.model)]


def render_note(consultation: Consultation) -> str:
    """Return plain text to paste into a patient's record."""
    result, model = consultation.result, consultation.result.model
    record = f"Record {result.observed.identifier}." if result.observed else ""
    values = "; ".join(f"{label}: {value}" for label, value in wording.list_inputs(result))
    sections = {
        **consultation.findings,
        "Inputs": [record, f"{values}."],
        "Limits": consultation.limitations,
    }
    return "\n".join(
        [
            f"Treatment estimate, {consultation.day}: {scope.get_question(model)}",
            *(f"{name}: {text}" for name, text in scope.describe_purpose(model).items()),
            *(
                "\n".join(["", heading.upper(), *filter(None, lines)])
                for heading, lines in sections.items()
                if lines
            ),
            f"\n{scope.describe_version(model)}",
        ]
    )


def _describe_target(result: PatientResult, target: Target) -> str:
    arm_names, display = format_arm_names(result.model), build_target_display(result, target)
    arm_texts = [f"{display.format_level(0)} with {arm_names[0]}"] + [
        f"{display.format_level(arm)} with {arm_names[arm]}, which is {display.format_effect(arm)}"
        for arm in result.supported_arms
    ]
    return f"{target.label}: {'; '.join(arm_texts)}."


def render_printout(consultation: Consultation) -> str:
    """Return self-contained HTML with no script, legible in black and white."""
    result, model = consultation.result, consultation.result.model
    inputs = wording.list_inputs(result)
    return render_template(
        "printout.html",
        style=STYLE_SHEET,
        question=scope.get_question(model),
        design=format_design(model.setup),
        purpose=scope.describe_purpose(model),
        day=consultation.day,
        record=result.observed,
        inputs=inputs,
        **consultation.template_context,
        limits=consultation.limitations,
        version=scope.describe_version(model),
        size=_compute_font_size(
            len(render_note(consultation)), len(inputs), len(model.arms) * len(model.targets)
        ),
    )


def _compute_font_size(character_count: int, input_count: int, estimate_count: int) -> float:
    """Return the largest font size, from 7 to 10.5 points, that is estimated to fit one page."""
    content_size = character_count + 30 * input_count + 300 * estimate_count
    return round(min(max(10.5 * (3000 / content_size) ** 0.45, 7), 10.5), 1)
