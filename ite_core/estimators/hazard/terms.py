"""Basis functions of the features for the hazard model."""

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.numerics.basis import ABOVE, HINGES, LINEAR, evaluate_basis
from ite_core.privacy.aggregates import can_support_slope, compute_cut_points
from ite_core.storage.records import record

NO_PARTNER = -1

_MAX_FEATURES = 60
_MAX_NONLINEAR_FEATURES = 12  # features with candidate steps and hinges
_MAX_PRODUCTS = 8
_CLIP_LIMIT = 5  # standard deviations at which features are clipped
_KNOT_COUNT = 9
# How a feature's prior probability is shared among its line, steps, hinges and products.
_LINEAR_PRIOR, _STEP_PRIOR, _HINGE_PRIOR, _PRODUCT_PRIOR = 0.6, 0.15, 0.25, 0.15


@record("hazard-terms")
class HazardBasis:
    """Each is a line, step or hinge in one feature, perhaps multiplied by a partner feature."""

    feature: Integers
    shape: Integers
    knot: Floats
    partner: Integers

    @property
    def is_linear(self) -> Flags:
        return (self.shape == LINEAR) & (self.partner == NO_PARTNER)

    def take(self, mask: Flags) -> HazardBasis:
        return HazardBasis(**{name: part[mask] for name, part in vars(self).items()})

    def build_design(self, features: Floats) -> Floats:
        """Return the basis evaluated at `features`, shaped (patients, terms)."""
        columns = np.ascontiguousarray(features.T.clip(-_CLIP_LIMIT, _CLIP_LIMIT), dtype=np.float32)
        values = np.empty((len(self.feature), len(features)), dtype=np.float32)
        for row, feature, shape, knot, partner in zip(
            values, self.feature, self.shape, self.knot.tolist(), self.partner, strict=True
        ):
            row[:] = evaluate_basis(columns[feature], shape, knot)
            if partner != NO_PARTNER:
                row *= columns[partner]
        return values.T


def screen_terms(features: Floats, residuals: Floats) -> tuple[HazardBasis, Floats]:
    """Return candidate terms and their prior probabilities.

    Terms are screened by correlation with martingale `residuals`, shaped (patients, arms). The
    prior is not renormalised after screening.
    """
    feature_count = features.shape[1]
    shapes = [
        _list_feature_terms(feature, features[:, feature]) for feature in range(feature_count)
    ]
    screening_scores = [
        _compute_screening_scores(
            _build_basis(feature_rows)[0].build_design(features), residuals
        ).max()
        for feature_rows in shapes
    ]
    ranked = np.argsort(screening_scores)[::-1][:_MAX_FEATURES]
    nonlinear_features = [feature for feature in ranked if len(shapes[feature]) > 1][
        :_MAX_NONLINEAR_FEATURES
    ]
    rows = [
        row
        for index in ranked
        for row in shapes[index][: None if index in nonlinear_features else 1]
    ]
    terms, prior = _build_basis(rows + _list_product_terms(features, residuals, ranked))
    is_estimable = can_support_slope(terms.build_design(features))
    return terms.take(is_estimable), prior[is_estimable] / feature_count


_TermRow = tuple[
    int, int, float, int, float
]  # the fields of `HazardBasis`, and a prior probability


def _build_basis(rows: list[_TermRow]) -> tuple[HazardBasis, Floats]:
    feature, shape, knot, partner, prior = map(np.array, zip(*rows, strict=True))
    return HazardBasis(feature, shape, knot, partner), prior


def _list_feature_terms(feature: int, column: Floats) -> list[_TermRow]:
    if len(np.unique(column)) <= 2:
        return [(feature, LINEAR, 0.0, NO_PARTNER, 1.0)]
    knots = compute_cut_points(column, _KNOT_COUNT)
    hinges = [(shape, knot) for knot in knots[1::2] for shape in HINGES]
    return [
        (feature, LINEAR, 0.0, NO_PARTNER, _LINEAR_PRIOR),
        *((feature, ABOVE, knot, NO_PARTNER, _STEP_PRIOR / len(knots)) for knot in knots),
        *((feature, shape, knot, NO_PARTNER, _HINGE_PRIOR / len(hinges)) for shape, knot in hinges),
    ]


def _compute_screening_scores(values: Floats, residuals: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return ((residuals.T @ centred) ** 2).sum(axis=0) / (centred**2).sum(axis=0).clip(1e-9)


def _list_product_terms(features: Floats, residuals: Floats, ranked: Integers) -> list[_TermRow]:
    columns = features[:, ranked].clip(-_CLIP_LIMIT, _CLIP_LIMIT)
    screening_scores = sum(((columns.T * residual) @ columns) ** 2 for residual in residuals.T)
    screening_scores = screening_scores / ((columns.T**2) @ columns**2).clip(1e-9)
    first, second = np.triu_indices(len(ranked), 1)
    best = np.argsort(-screening_scores[first, second])[:_MAX_PRODUCTS]
    prior = 2 * _PRODUCT_PRIOR / features.shape[1]
    return [(ranked[first[index]], LINEAR, 0.0, ranked[second[index]], prior) for index in best]
