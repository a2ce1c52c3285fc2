"""Combine one method's attributions into an explanation of any quantity."""

from functools import cache

import numpy as np
import pandas as pd

from ite_core.explain.case import Attribution, AttributionMethod, CodesFunction, PatientCase
from ite_core.explain.explanation import Explanation
from ite_core.explain.gmm_lime import run_gmm_lime, run_thesis_gmm_lime
from ite_core.explain.kernel_shap import run_kernel_shap
from ite_core.explain.lime_surrogate import run_lime
from ite_core.explain.quantities import EFFECT, Quantity

METHODS: dict[str, AttributionMethod] = {
    "gmm-lime": run_gmm_lime,
    "lime": run_lime,
    "shap": run_kernel_shap,
    "gmm-lime-thesis": run_thesis_gmm_lime,
}
COMPARED_METHODS = ("gmm-lime", "lime", "shap")
DEFAULT_SAMPLE_COUNT = 1500


class AttributionBatch:
    """One method's model evaluations around one patient, reused for every target, arm and price."""

    def __init__(
        self,
        case: PatientCase,
        method: str,
        seed: int = 0,
        sample_count: int = DEFAULT_SAMPLE_COUNT,
    ) -> None:
        self.case, self.method = case, method
        self._attribute = cache(METHODS[method](case, sample_count, np.random.default_rng(seed)))

    def explain(self, quantity: Quantity) -> Explanation:
        case, covariates = self.case, self.case.model.schema.covariates
        weights = quantity.get_output_weights(case.model).ravel()
        differences = (case.outputs - case.reference.baseline) * self.case.is_varying
        contributions, gap = np.zeros(len(covariates)), 0.0
        for output, weight, attribution in self._get_weighted_attributions(quantity):
            # Distribute the residual for each output, so contributions stay linear in the weights.
            residual = differences[output] - attribution.contributions.sum()
            magnitudes = np.abs(attribution.contributions) + (not attribution.contributions.any())
            contributions += weight * (
                attribution.contributions + residual * magnitudes / magnitudes.sum()
            )
            gap += weight * residual
        fidelity, neighbour_std = self._compute_fidelity(quantity)
        names = pd.Index(case.model.schema.names)
        values = zip(covariates, case.patient, strict=True)
        return Explanation(
            pd.Series(contributions, names),
            float(weights @ (case.outputs - differences)),
            float(weights @ case.outputs),
            fidelity,
            case.statuses[quantity.arm - 1],
            float(gap),
            neighbour_std,
            pd.Series(
                [
                    f"{covariate.label}: {covariate.format_value(code)}"
                    for covariate, code in values
                ],
                names,
            ),
            pd.Series(case.patient, names),
            self._build_notes(quantity),
            quantity,
            str(case.model.arms[quantity.arm]),
            self.method,
        )

    def build_surrogate(self, quantity: Quantity) -> CodesFunction:
        """Return the surrogate of `quantity` as a function of codes, without gap correction."""
        constant_term = quantity.get_output_weights(self.case.model).ravel() @ (
            self.case.outputs * ~self.case.is_varying
        )
        components = [
            (weight, attribution.surrogate)
            for _, weight, attribution in self._get_weighted_attributions(quantity)
        ]
        return lambda codes: sum(
            (
                weight * output_surrogate(codes)
                for weight, output_surrogate in components
                if output_surrogate
            ),
            np.full(len(codes), constant_term),
        )

    def _get_weighted_attributions(
        self, quantity: Quantity
    ) -> list[tuple[int, float, Attribution]]:
        weights = quantity.get_output_weights(self.case.model).ravel() * self.case.is_varying
        return [
            (output_index, weight, self._attribute(output_index))
            for output_index, weight in enumerate(weights)
            if weight
        ]

    def _compute_fidelity(self, quantity: Quantity) -> tuple[float, float]:
        """Return the weighted R² on the held-out neighbours, and their standard deviation."""
        if not (components := self._get_weighted_attributions(quantity)):
            return 1.0, 0.0
        pairs = [
            weight * np.array([attribution.actual, attribution.fitted])
            for _, weight, attribution in components
        ]
        actual, fitted = np.sum(pairs, axis=0)
        weights = components[0][2].weights / components[0][2].weights.sum()
        variance = weights @ (actual - weights @ actual) ** 2
        mean_squared_error = weights @ (actual - fitted) ** 2
        return (
            float(1 - mean_squared_error / variance) if mean_squared_error < variance else 0.0
        ), float(np.sqrt(variance))

    def _build_notes(self, quantity: Quantity) -> tuple[str, ...]:
        model = self.case.model
        if not self._get_weighted_attributions(quantity):
            return ("Everyone is given this figure: nothing personal was found to drive it.",)
        if quantity.side != EFFECT:
            return ()
        is_varying = self.case.is_varying.reshape(len(model.arms), -1)[quantity.arm]
        notes = []
        for target_index in np.flatnonzero(quantity.get_output_weights(model)[quantity.arm]):
            subject = (
                f"the effect on {model.targets.format_subject(model.targets.members[target_index])}"
            )
            if not is_varying[target_index]:
                notes.append(f"Nothing personal was found to drive {subject}.")
            elif model.evidence.personalised[target_index]:
                continue
            elif self.case.reference.raw:
                notes.append(f"Individual differences in {subject} are not established.")
            else:
                is_curved = model.targets.members[target_index].family.has_nonlinear_link
                notes.append(
                    f"The study established nothing personal about {subject}"
                    f"{', beyond baseline risk' if is_curved else ''}, so a driver may be chance."
                )
        return tuple(notes)
