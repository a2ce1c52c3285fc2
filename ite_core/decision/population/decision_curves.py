"""Decision curves for a treatment (Vickers, Kattan and Sargent 2007).

The threshold T is the minimum health gain that justifies treatment. A strategy's net health is its
health gain minus T for each treated patient.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.decision.population.patients import PolicyData

_THRESHOLD_COUNT = 25


@dataclass(frozen=True)
class DecisionCurves:
    """Treating no one is zero throughout. Each array has a value for each threshold."""

    thresholds: Floats
    treat_all: Floats  # with the arm that is best on average
    by_model: Floats  # treating those whose predicted gain is above the threshold
    by_risk: Floats  # treating as many, highest baseline risk first
    treated_proportions: Floats  # the proportion treated by both strategies


def compute_decision_curves(patients: PolicyData) -> DecisionCurves | None:
    """Return the curves, or None if the 95th percentile of predicted gain is not positive."""
    predicted, scores = patients.predicted[:, 1:, 0], patients.scores[:, 1:, 0]
    gains, best_arm_scores = (
        predicted.max(axis=1),
        scores[np.arange(len(scores)), predicted.argmax(axis=1)],
    )
    if (upper_gain := np.quantile(gains, 0.95)) <= 0:
        return None
    thresholds = np.linspace(0, 1.2 * upper_gain, _THRESHOLD_COUNT)
    is_treated = gains > thresholds[:, None]
    sampling_design = patients.sampling_design
    treated_proportions = sampling_design.compute_mean(is_treated.T)
    sampling_weights = sampling_design.relative_weights
    weighted_scores = sampling_weights * best_arm_scores
    # Interpolation splits ties in baseline risk proportionally.
    rank = np.unique(-patients.baseline, return_inverse=True)[1]
    cumulative_gain = (
        np.r_[0, np.bincount(rank, sampling_weights).cumsum()],
        np.r_[0, np.bincount(rank, weighted_scores).cumsum()],
    )
    return DecisionCurves(
        thresholds,
        sampling_design.compute_mean(scores).max() - thresholds,
        is_treated @ weighted_scores / len(gains) - thresholds * treated_proportions,
        np.interp(treated_proportions * len(gains), *cumulative_gain) / len(gains)
        - thresholds * treated_proportions,
        treated_proportions,
    )
