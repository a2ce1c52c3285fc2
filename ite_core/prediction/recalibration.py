"""Recalibration of a model's baseline predictions to a new cohort, preserving relative effects."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.errors import InputError
from ite_core.inference.regression import fit_glm
from ite_core.outcomes.family import Family
from ite_core.outcomes.target import Targets
from ite_core.prediction.performance import TargetPredictions
from ite_core.storage.records import record

# Judgements, not tuned: with fewer, the new intercept's error would be about the old one's bias.
_MIN_PATIENTS = 50
_MIN_EVENTS = 20


@record("target-recalibration")
class LinkShift:
    """Adds `intercept + slope * (comparator's value - centre)` to every arm, on the link scale."""

    family: Family
    intercept: float = 0.0
    slope: float = 0.0
    centre: float = 0.0

    def apply(self, expected: Floats) -> Floats:
        """Return one target's recalibrated predictions. Both arrays are (patients, arms)."""
        linear = self.family.apply_link(expected)
        shifted = self.family.invert_link(
            linear + self.intercept + self.slope * (linear[:, :1] - self.centre)
        )
        return shifted.clip(self.family.low, self.family.high)


@record("recalibration")
class Recalibration:
    cohort: str  # its name
    day: str  # an ISO date
    patients: int
    digest: str  # of the cohort
    parent: str  # the identity of the model that was recalibrated
    shifts: tuple[LinkShift, ...]  # by target

    def apply(self, expected: Floats) -> Floats:
        shifted = [shift.apply(expected[..., index]) for index, shift in enumerate(self.shifts)]
        return np.stack(shifted, axis=2)

    def propagate_covariance(self, covariance: Floats, before: Floats, after: Floats) -> Floats:
        """Return the effects' `covariance` once `apply` has mapped the means `before` to `after`.

        Errors, like effects, are preserved on each link's scale.
        """
        jacobian = np.stack(
            [
                shift.family.compute_slope(after[:, 1:, target_index])
                / shift.family.compute_slope(before[:, 1:, target_index]).clip(1e-12)
                for target_index, shift in enumerate(self.shifts)
            ],
            axis=2,
        )
        return covariance * jacobian[..., None] * jacobian[..., None, :]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("cohort", "day", "patients", "parent")}


def fit_recalibration(
    targets: Targets,
    target_predictions: Sequence[TargetPredictions],
    name: str,
    digest: str,
    parent: str,
) -> Recalibration:
    """Fit a shift for each target. A target that the cohort lacks gets the identity shift."""
    if not target_predictions:
        raise InputError("The model gives figures for too few of these patients to recalibrate it.")
    fitted = {
        predictions.target.name: _fit_shift(predictions) for predictions in target_predictions
    }
    shifts = tuple(fitted.get(target.name, LinkShift(Family())) for target in targets)
    patient_count = len(target_predictions[0].values)
    return Recalibration(name, date.today().isoformat(), patient_count, digest, parent, shifts)


def _fit_shift(predictions: TargetPredictions) -> LinkShift:
    """Fit logistic recalibration (Steyerberg et al. 2004), on the link scale of any family.

    The slope is shrunk by max(0, 1 - se² / slope²), so that a small cohort changes only the
    intercept. It assumes that the cohort differs in baseline risk, and not in relative effects.
    """
    predictions, target = predictions.complete_cases, predictions.target
    if (
        len(predictions.values) < _MIN_PATIENTS
        or target.family.count_minority_class(predictions.values) < _MIN_EVENTS
    ):
        raise InputError(
            f"To recalibrate “{target.label}”, the model must give figures for {_MIN_PATIENTS} "
            f"patients who have it recorded, and a risk needs {_MIN_EVENTS} with the event and "
            f"{_MIN_EVENTS} without. Add patients."
        )
    family = predictions.family
    offset, baseline = (
        family.apply_link(predictions.predicted),
        family.apply_link(predictions.baseline),
    )
    centred, ones = baseline - baseline.mean(), np.ones((len(baseline), 1))
    data = predictions.values, predictions.observation_weights, predictions.sampling_design, family
    slope = 0.0
    if joint_fit := fit_glm(np.column_stack([ones, centred]), *data, offset):
        # A slope below -1 would reverse the ranking of patients.
        slope = max(joint_fit.coefficients[1], -1.0)
        slope *= max(1 - joint_fit.covariance[1, 1] / max(slope**2, 1e-300), 0)
    if not (intercept_fit := fit_glm(ones, *data, offset + slope * centred)):
        raise InputError(
            f"“{target.label}” hardly varies in this cohort, so it gives no new level."
        )
    return LinkShift(
        family, float(intercept_fit.coefficients[0]), float(slope), float(baseline.mean())
    )
