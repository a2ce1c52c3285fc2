"""Candidate effect modifiers (markers): linear, step, hinge, quadratic and interaction terms."""

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.storage.records import record

# Features are standardised, so knots are round numbers of standard deviations, not patient values.
FEATURE_CLIP = 2.5
_STEP_HALF_WIDTH, _FLAG_STEP_HALF_WIDTH, _PRODUCT_CLIP = 0.4, 0.02, 1.6
_RAMP_BOUNDS = (
    *((knot - _STEP_HALF_WIDTH, knot + _STEP_HALF_WIDTH) for knot in (-0.8, 0, 0.8)),
    (0, FEATURE_CLIP),
    (-FEATURE_CLIP, 0),
)
# Prior mass: the linear fraction of a numeric feature's, then the totals for two-ramp markers.
_LINEAR_PRIOR, _PRODUCT_PRIOR, _QUADRATIC_PRIOR = 0.35, 0.3, 0.07
_MIN_RELATIVE_SCALE = (
    0.3  # relative to a ramp's range, so that a rare flag cannot get a huge effect
)
# These bound the work, whatever the number of covariates and arms.
_MAX_COEFFICIENTS, _MAX_PAIRED_FEATURES = 192, 24

_CONSTANT_RAMP = np.array([[0.0], [1.0], [1.0], [0.0]])


@record("markers")
class Markers:
    """Each is a standardised product of two ramps, clip(feature, low, high) - anchor."""

    ramps: Floats  # (2, 4, markers): each ramp's feature, low, high and anchor
    centres: Floats
    scales: Floats
    priors: Floats  # each marker's prior probability among all candidates

    def __len__(self) -> int:
        return len(self.priors)

    def transform(self, features: Floats) -> Floats:
        left, right = (_evaluate_ramps(ramps, features) for ramps in self.ramps)
        return (left * right - self.centres) / self.scales


def select_markers(features: Floats, score_terms: Floats) -> Markers:
    """Select the markers with the most evidence. Priors are not renormalised, to avoid bias.

    `score_terms` are each patient's terms of the score statistics, shape (patients, contrasts).
    """
    score_terms = score_terms - score_terms.mean(axis=0)
    score_terms = (score_terms / np.linalg.norm(score_terms, axis=0).clip(1e-300)).astype(
        np.float32
    )
    is_interior = (features > features.min(axis=0)) & (features < features.max(axis=0))
    is_continuous = (is_interior & (features != 0)).mean(axis=0) > 0.1
    singles = _screen_candidates(features, score_terms, *_build_single_candidates(is_continuous))
    best_evidence = np.full(len(is_continuous), -np.inf)
    np.maximum.at(best_evidence, singles[0][0, 0].astype(int), singles[-1])
    paired = np.sort(
        np.argsort(-best_evidence)[: min(_MAX_PAIRED_FEATURES, np.isfinite(best_evidence).sum())]
    )
    products = _screen_candidates(
        features, score_terms, *_build_product_candidates(paired, is_continuous)
    )
    *parts, evidence = (np.concatenate(pair, -1) for pair in zip(singles, products, strict=True))
    selected = np.argsort(-evidence)[: _MAX_COEFFICIENTS // max(score_terms.shape[1], 2)]
    return Markers(*(part[..., selected].astype(np.float32) for part in parts))


def _build_ramps(
    columns: Integers, low: Floats | float, high: Floats | float, anchor: Floats | float = 0
) -> Floats:
    return np.array(np.broadcast_arrays(columns, low, high, anchor), dtype=float)


def _evaluate_ramps(ramps: Floats, features: Floats) -> Floats:
    columns, lows, highs, anchors = ramps.astype(np.float32)
    return features[:, columns.astype(int)].clip(lows, highs) - anchors


def _build_single_candidates(is_continuous: Flags) -> tuple[Floats, Floats, Floats]:
    """Return the left ramps, right ramps and pairwise priors of the single-feature markers."""
    continuous_columns = np.flatnonzero(is_continuous)
    lines = _build_ramps(np.arange(len(is_continuous)), -FEATURE_CLIP, FEATURE_CLIP)
    curves = [
        _build_ramps(continuous_columns, low, high, low if low else 0) for low, high in _RAMP_BOUNDS
    ]
    bent = np.full(len(continuous_columns) * len(curves), (1 - _LINEAR_PRIOR) / len(curves))
    priors = (
        np.r_[np.where(is_continuous, _LINEAR_PRIOR, 1), bent]
        * (1 - _PRODUCT_PRIOR - _QUADRATIC_PRIOR)
        / len(is_continuous)
    )
    return np.hstack([lines, *curves]), _CONSTANT_RAMP, priors[:, None]


def _build_product_candidates(
    columns: Integers, is_continuous: Flags
) -> tuple[Floats, Floats, Floats]:
    """Return the ramps and priors of two-feature products. A line times itself is a quadratic."""
    lines = _build_ramps(columns[is_continuous[columns]], -_PRODUCT_CLIP, _PRODUCT_CLIP)
    step = np.where(is_continuous[columns], _STEP_HALF_WIDTH, _FLAG_STEP_HALF_WIDTH)
    ramps = np.hstack([lines, *(_build_ramps(columns, -step, step, end) for end in (-step, step))])
    is_line = np.arange(ramps.shape[1]) < lines.shape[1]
    pairs = np.triu(ramps[0] != ramps[0, :, None]) * np.outer(1 + is_line, 1 + is_line)
    # Features that were not paired keep their prior mass.
    paired_fraction = len(columns) / len(is_continuous)
    priors = _PRODUCT_PRIOR * paired_fraction**2 * pairs / max(pairs.sum(), 1)
    return ramps, ramps, priors + np.diag(is_line) * _QUADRATIC_PRIOR / max(is_continuous.sum(), 1)


def _screen_candidates(
    features: Floats, score_terms: Floats, left: Floats, right: Floats, priors: Floats
) -> tuple[Floats, ...]:
    """Return the fields of `Markers` for each usable pair, and its approximate log odds."""
    first, second, row_count = (
        _evaluate_ramps(left, features),
        _evaluate_ramps(right, features),
        len(features),
    )
    means = first.T @ second / row_count
    deviations = np.sqrt(((first**2).T @ second**2 / row_count - means**2).clip(0))
    ranges = np.outer(
        *((ramps[2] - ramps[1]).clip(max=1) + (ramps[2] == ramps[1]) for ramps in (left, right))
    )
    is_usable = (
        (priors > 0)
        & (deviations > 1e-2 * ranges)
        & (_count_support(first, second) >= MIN_CELL_SIZE)
    )
    scores = np.max(
        [np.abs(first.T @ (second * terms[:, None]))[is_usable] for terms in score_terms.T], 0
    )
    rows, columns = np.nonzero(is_usable)
    return (
        np.stack([left[:, rows], right[:, columns]]),
        means[is_usable],
        np.maximum(deviations, _MIN_RELATIVE_SCALE * ranges)[is_usable],
        priors[is_usable],
        np.log(priors[is_usable]) + (scores / deviations[is_usable]) ** 2 / 2,
    )


def _count_support(first: Floats, second: Floats) -> Floats:
    """Return, for each pair, the smallest number of patients that it separates from the rest."""
    left_nonzero, right_nonzero = ((values != 0).astype(np.float32) for values in (first, second))
    min_tail_counts = np.minimum(
        (first > first.min(axis=0)).sum(0), (first < first.max(axis=0)).sum(0)
    )
    return np.minimum(left_nonzero.T @ right_nonzero, min_tail_counts[:, None])
