"""Explanations as sentences in the study's units. The caller escapes the text."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ite_core._util.text import count_decimal_places, join_names
from ite_core.decision.patient.result import PatientResult
from ite_core.explain.explanation import TOP_COUNT, Explanation, find_disputed_covariates
from ite_core.explain.quantities import ARM, EFFECT, NET_BENEFIT, NET_HEALTH, Quantity
from ite_core.model import Model
from ite_core.outcomes.target import COST, OUTCOME
from ite_core.prediction.assessment import CANNOT_SAY
from ite_core.reporting.text.labels import format_covariate_name, format_outcome_phrase
from ite_core.reporting.text.rounding import compute_supported_decimals, format_number
from ite_core.reporting.text.target_display import (
    build_net_health_display,
    build_target_display,
    get_display_scale,
)
from ite_core.reporting.text.units import UnitFormatter, format_arm_names

METHOD_NAMES = {
    "gmm-lime": "GMM-LIME",
    "lime": "LIME",
    "shap": "SHAP",
    "gmm-lime-thesis": "GMM-LIME (thesis)",
    "stock-lime": "Stock LIME",
}


@dataclass(frozen=True)
class ExplanationFormatter:
    """Formats the explanations of one quantity."""

    model: Model
    quantity: Quantity

    @property
    def units(self) -> UnitFormatter:
        measure = self.quantity.measure
        return UnitFormatter(
            self.model, OUTCOME if self._is_monetary or measure == NET_HEALTH else measure
        )

    @property
    def _is_monetary(self) -> bool:
        return self.quantity.measure in (COST, NET_BENEFIT)

    @property
    def measure(self) -> str:
        measure_labels = {COST: "cost", NET_HEALTH: "net health", NET_BENEFIT: "the net benefit"}
        return measure_labels.get(self.quantity.measure) or format_outcome_phrase(
            self.model, self.units.target
        )

    @property
    def subject(self) -> str:
        """A noun phrase, such as "the effect of Drug on Survival against Usual care"."""
        arm_names, target = self._arm_names, self.quantity
        arm = arm_names[target.arm]
        price = (
            f" at {self.units.format_wtp(target.wtp or 0)}" if target.measure == NET_BENEFIT else ""
        )
        measure = self.measure
        if target.side != EFFECT:
            return f"{measure} with {arm if target.side == ARM else arm_names[0]}{price}"
        phrase = f"{measure} of {arm}" if price else f"the effect of {arm} on {measure}"
        return f"{phrase} against {arm_names[0]}{price}"

    @property
    def scale(self) -> int:
        """The factor that converts a value to `unit`."""
        return 1 if self._is_monetary else get_display_scale(self.model, self.units.target)

    @property
    def unit(self) -> str:
        if self._is_monetary:
            return self.units.currency
        return self.units.family_display.format_unit(self.scale)

    @property
    def direction(self) -> int:
        """The sign of a change that is favourable to the patient or the payer."""
        measure = self.quantity.measure
        return 1 if measure in (NET_HEALTH, NET_BENEFIT) else self.model.targets[measure].sign

    def compute_decimals(self, explanation: Explanation) -> int:
        """Return common decimals that give the largest contribution two significant digits."""
        largest = explanation.contributions.abs().max() or explanation.prediction
        return count_decimal_places(largest * self.scale, 2)

    def compute_patient_page_decimals(self, result: PatientResult) -> int | None:
        """Return the decimals that the Patient page uses for this quantity, or None."""
        quantity, targets = self.quantity, self.model.targets
        if quantity.arm not in result.supported_arms:
            return None
        if quantity.measure == NET_BENEFIT:
            return compute_supported_decimals(
                result.estimate_combination(quantity.get_target_weights(targets))[quantity.arm]
            )
        if quantity.measure == NET_HEALTH:
            return build_net_health_display(result).decimals
        return build_target_display(result, targets[quantity.measure]).decimals

    def select_contributions(self, explanation: Explanation, max_count: int) -> pd.Series:
        """Return the top `max_count` contributions of observed values that do not round to 0."""
        ranked = explanation.top(len(explanation.codes))
        top = ranked[explanation.codes[ranked.index].notna()].iloc[:max_count]
        return top[(top * self.scale).round(self.compute_decimals(explanation)) != 0]

    def format_scaled(self, value: float, decimals: int, signed: bool = False) -> str:
        text = format_number(value * self.scale, decimals)
        formatted = self.units.add_currency(text) if self._is_monetary else text
        return f"+{formatted}" if signed and round(value * self.scale, decimals) > 0 else formatted

    def format_contribution(self, value: float, decimals: int) -> str:
        """Format a contribution, with "more" or "less" in place of a sign if lower is better."""
        sign = self.direction
        if self.quantity.measure == NET_HEALTH:  # expressed in units of the main outcome
            sign = self.model.targets.main.sign
            value *= sign
        if sign > 0:
            return self.format_scaled(value, decimals, signed=True)
        decrease_word = "fewer" if self.scale > 1 else "less"
        return (
            f"{self.format_scaled(abs(value), decimals)} {'more' if value > 0 else decrease_word}"
        )

    def format_with_unit(self, value: float, decimals: int, signed: bool = False) -> str:
        unit = "" if self._is_monetary else self.unit
        return f"{self.format_scaled(value, decimals, signed)} {unit}".strip()

    def describe_prediction(self, explanation: Explanation, decimals: int | None = None) -> str:
        """Describe the prediction and its top factors, or the reason for omitting them."""
        if explanation.status == CANNOT_SAY:
            return "Cannot say: the study does not speak for a patient like this."
        values = explanation.prediction, explanation.baseline
        if decimals is None:
            decimals = count_decimal_places(max(map(abs, values)) * self.scale, 2)
            decimals = max(decimals, self.compute_decimals(explanation) - 1)
        signed = self.quantity.side == EFFECT
        prediction_text, baseline_text = (
            self.format_with_unit(value, decimals, signed) for value in values
        )
        opening = f"For people like this, {self.subject} is {prediction_text}"
        if not explanation.is_answerable:
            return f"{opening}."
        top_factors = self.describe_top_factors(explanation)
        return f"{opening}; the model's average is {baseline_text}. {top_factors}".strip()

    def describe_top_factors(self, explanation: Explanation) -> str:
        """Describe the largest positive and the largest negative contribution.

        "Lowering" a negative effect increases its magnitude, so contributions to an effect are
        described as for or against the arm.
        """
        if not explanation.faithful:
            return "No factors are given: a simple account does not fit the model here."
        top = self.select_contributions(explanation, TOP_COUNT)
        top_by_sign = top[~(top > 0).duplicated()]
        prefixes = {True: "What raises it most", False: "What lowers it most"}
        if self.quantity.side == EFFECT:
            arm, is_higher_better = self._arm_names[self.quantity.arm], self.direction > 0
            prefixes = {
                is_higher_better: f"Most in favour of {arm}",
                not is_higher_better: f"Most against {arm}",
            }
        return " ".join(
            f"{prefixes[contribution > 0]}: {self._format_covariate_value(explanation, str(name))}."
            for name, contribution in top_by_sign.items()
        )

    def _format_covariate_value(self, explanation: Explanation, name: str) -> str:
        covariate = self.model.schema.covariates[self.model.schema.names.index(name)]
        value = covariate.format_value(explanation.codes[name])
        return f"{format_covariate_name(self.model, covariate)} ({value})"

    @property
    def _arm_names(self) -> list[str]:
        return format_arm_names(self.model)

    def describe_fidelity(self, explanation: Explanation) -> str:
        """Describe the surrogate's fidelity in technical terms, for an analyst."""
        gap = self.format_with_unit(abs(explanation.gap), self.compute_decimals(explanation) + 1)
        return f"Fidelity {explanation.fidelity:.2f} (R² on fresh neighbours); gap {gap}."


def describe_fidelity_plainly(explanation: Explanation) -> str:
    """Describe the surrogate's fidelity in plain language, for a clinician."""
    percentage = f"{int(explanation.fidelity * 100)}%"
    return (
        f"This account captures {percentage} of how the model's answer varies around this patient."
    )


def describe_agreement(
    model: Model, explanations: Sequence[Explanation], with_names: bool = True
) -> str:
    """Describe whether the faithful explanations agree. `with_names` lists their methods."""
    faithful = [explanation for explanation in explanations if explanation.faithful]
    unfaithful_names = [
        METHOD_NAMES[explanation.method] for explanation in explanations if not explanation.faithful
    ]
    if len(faithful) < 2:
        return "No second method fits here, so the factors could not be cross-checked."
    subject = f"{len(faithful)} of {len(explanations)} methods fit here, and they"
    subject = subject if unfaithful_names else f"{len(faithful)} methods"
    if with_names:
        subject = join_names([METHOD_NAMES[explanation.method] for explanation in faithful])
    exclusion_note = (
        f" {join_names(unfaithful_names)} fits too poorly to count."
        if with_names and unfaithful_names
        else ""
    )
    if labels := [
        f"“{model.setup.get_label(name)}”" for name in find_disputed_covariates(faithful)
    ]:
        return f"{subject} disagree about {join_names(labels)}.{exclusion_note}"
    quantifier = "" if with_names or unfaithful_names else "All "
    return f"{quantifier}{subject} agree on the leading factors.{exclusion_note}"
