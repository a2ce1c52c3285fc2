"""Scores for the treated or the overlap population.

Each is the study's population tilted by h(e), a function of the propensity: e_1 for the treated,
and 1 / sum_a (1 / e_a) for overlap (Li and Li 2019). The propensity is estimated, so the efficient
influence function (Hahn 1998) weights the predictions by g = h + sum_a dh/de_a (1{A = a} - e_a),
and only the residuals by h / e_a. `TiltedScores` carries g in its sampling design, so every mean
and covariance over it, for any subgroup or policy, includes the uncertainty of the tilt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.inference.overlap import check_comparable, mark_beyond_cut_offs, trim_scores
from ite_core.inference.scores import Scores
from ite_core.inference.unfollowed import Region, mark_regions
from ite_core.study.blueprint import Cohort

# For the treated, g is 0 on the comparator. A sampling design needs positive weights, so those
# rows get this multiple of h. Their residuals are divided by it, and keep their exact weight.
_COMPARATOR_TILT_FACTOR = 1e-9


@dataclass(frozen=True, kw_only=True)
class TiltedScores(Scores):
    """Scores whose sampling weights have been multiplied by g."""

    tilt: Floats  # (patients,): h
    tilt_ratio: Floats  # (patients,): h / g

    @property
    def arm_weights(self) -> Floats:
        return super().arm_weights * self.tilt_ratio[:, None]

    @property
    def balancing_weights(self) -> Floats:
        return super().arm_weights * self.tilt[:, None]


class TreatedScores(TiltedScores):
    """The comparator's patients only estimate what the treated would have had without treatment."""

    @property
    def is_member(self) -> Flags:
        return self.arm > 0


class OverlapScores(TiltedScores):
    """Here g depends on the arm received, so current practice is described by the propensity."""

    @property
    def received(self) -> Floats:
        return self.propensity

    @property
    def as_treated(self) -> Floats:
        correction = self.tilt_ratio[:, None] * (self.arm_indicators - self.propensity)
        return np.asarray(
            np.einsum("pa,pat->pt", self.propensity, self.aipw)
            + np.einsum("pa,pat->pt", correction, self.predictions)
        )


def select_population_scores(
    scores: Scores,
    cohort: Cohort,
    cut_offs: Floats,
    min_overlap: float,
    unfollowed: Sequence[Region],
) -> Scores:
    """Return the scores of `cohort.setup.population`, from every patient's untrimmed `scores`.

    The other arguments are those of `trim_scores`. The treated need overlap with the comparator
    alone, and overlap weights need no propensity threshold. Beyond a cut-off h is 0.
    """
    if cohort.setup.population == "all":
        return trim_scores(scores, cohort, cut_offs, min_overlap, unfollowed)
    is_excluded = mark_beyond_cut_offs(cut_offs, cohort.codes).any(axis=1)
    is_excluded |= mark_regions(unfollowed, cohort.codes)
    if cohort.setup.population == "treated":
        is_excluded |= scores.propensity[:, 0] / cohort.arm_proportions[0] < min_overlap
    retained = scores.take(~is_excluded)
    check_comparable(retained, cohort)
    return (
        tilt_to_treated(retained)
        if cohort.setup.population == "treated"
        else tilt_to_overlap(retained)
    )


def tilt_to_treated(scores: Scores) -> TiltedScores:
    """Return two-arm `scores` for the patients who did not receive the comparator."""
    tilt = scores.propensity[:, 1]
    weights = np.where(scores.arm > 0, 1, _COMPARATOR_TILT_FACTOR * tilt)
    return _build_tilted_scores(TreatedScores, scores, tilt, weights)


def tilt_to_overlap(scores: Scores) -> TiltedScores:
    """Return `scores` for the overlap population, whose g simplifies to (h / e_A)²."""
    tilt = 1 / (1 / scores.propensity).sum(axis=1)
    weights = (tilt * scores.arm_weights.sum(axis=1)) ** 2
    return _build_tilted_scores(OverlapScores, scores, tilt, weights)


def _build_tilted_scores(
    scores_class: type[TiltedScores], scores: Scores, tilt: Floats, weights: Floats
) -> TiltedScores:
    design = replace(scores.sampling_design, weights=scores.sampling_design.weights * weights)
    fields: dict[str, Any] = vars(scores) | {"sampling_design": design}
    return scores_class(**fields, tilt=tilt, tilt_ratio=tilt / weights)
