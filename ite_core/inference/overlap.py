"""Overlap, or positivity: which patients could have received every arm."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core.aipw import NO_OVERLAP_THRESHOLD
from ite_core.errors import InputError
from ite_core.inference.scores import Scores
from ite_core.inference.unfollowed import Region, mark_regions
from ite_core.study.blueprint import Cohort
from ite_core.study.design.separation import Assignment

# Set by hand: with fewer in an arm, not even the variance of its scores can be estimated.
_MIN_COMPARABLE_COUNT = 5


def find_cut_offs(study: Cohort) -> Floats:
    """Return the covariate values beyond which an arm was never given, such as an age limit.

    A propensity model smooths such an edge, so it is searched for directly. The shape is (2, arms,
    covariates): the lower and upper edges, infinite where there is none, as in any trial.
    """
    assignment, covariates = Assignment(study.arm, study.assignment_units), study.schema.covariates
    edges = np.full((2, len(study.arms), len(covariates)), np.inf)
    edges[0] = -np.inf
    for arm, covariate_index in np.ndindex(edges.shape[1:]):
        if not (covariates[covariate_index].levels or study.setup.randomised):
            edges[:, arm, covariate_index] = assignment.find_arm_bounds(
                arm, study.codes[:, covariate_index]
            )
    return edges


def mark_beyond_cut_offs(cut_offs: Floats, codes: Floats) -> Flags:
    """Return whether each patient is beyond any of each arm's cut-offs, shape (patients, arms)."""
    is_outside = (codes[:, None] < cut_offs[0]) | (codes[:, None] > cut_offs[1])
    return np.asarray(is_outside.any(axis=2))


def trim_scores(
    scores: Scores,
    cohort: Cohort,
    cut_offs: Floats,
    min_overlap: float = NO_OVERLAP_THRESHOLD,
    unfollowed: Sequence[Region] = (),
) -> Scores:
    """Return the scores of patients with overlap who are outside the `unfollowed` regions.

    Every arm's propensity must be at least `min_overlap` times that arm's proportion of the study.
    Trimming (Crump et al. 2009) changes the estimand to the average effect among those retained.
    """
    lacks_overlap = (
        scores.propensity / cohort.arm_proportions < min_overlap
    ) | mark_beyond_cut_offs(cut_offs, cohort.codes)
    trimmed_scores = scores.take(
        ~lacks_overlap.any(axis=1) & ~mark_regions(unfollowed, cohort.codes)
    )
    check_comparable(trimmed_scores, cohort)
    return trimmed_scores


def check_comparable(scores: Scores, cohort: Cohort) -> None:
    """Raise InputError if trimming has left `scores` with too few patients in an arm."""
    counts = scores.observed_counts
    if counts.min() < _MIN_COMPARABLE_COUNT:
        raise InputError(
            f"The covariates all but give away the arm: only {counts.min():.0f} patients on "
            f"{cohort.arm_names[counts.argmin()]!r} resemble those on another. Remove any "
            "covariate recorded after treatment began; if there is none, these arms cannot be "
            "compared."
        )
