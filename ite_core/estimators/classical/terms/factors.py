"""Factors: the univariate basis functions whose products form a term."""

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.numerics.basis import ABOVE, BELOW, HINGES, LINEAR, STEPS, evaluate_basis
from ite_core.privacy.aggregates import MIN_CELL_SIZE, compute_cut_points, mark_off_median

Factor = tuple[int, int, float]  # a feature, a shape and a knot
Term = tuple[int, tuple[Factor, ...]]  # an arm, or EVERY_ARM; and the factors to multiply
EVERY_ARM = -1

# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_COARSE_KNOT_COUNT = 8
_FINE_KNOT_COUNT = 128
_MAX_CACHED_CELLS = 20_000_000  # limits the cache's memory


def make_term(arm: int, *factors: Factor) -> Term:
    return arm, tuple(sorted(factors))


class FactorBasis:
    """The candidate factors of a sample, with their values cached."""

    def __init__(self, features: Floats, arm: Integers, weights: Floats) -> None:
        self._columns = np.ascontiguousarray(features.T)
        self._knots = [compute_cut_points(column, _FINE_KNOT_COUNT) for column in self._columns]
        self._is_atypical = np.ascontiguousarray(mark_off_median(features).T)
        sqrt_weights = np.sqrt(weights)
        # EVERY_ARM indexes the last row.
        self._masks = [
            *(sqrt_weights * (arm == arm_index) for arm_index in range(arm.max() + 1)),
            sqrt_weights,
        ]
        # Not functools.cache: its reference cycle with `self` would retain every fold's arrays.
        self._values: dict[Factor, Floats] = {}
        self.coarse_factors = [
            factor
            for feature in range(features.shape[1])
            for factor in self._list_coarse_factors(feature)
        ]

    def evaluate_factor(self, factor: Factor) -> Floats:
        if factor not in self._values:
            if len(self._values) * self._columns.shape[1] > _MAX_CACHED_CELLS:
                self._values.clear()
            self._values[factor] = evaluate_basis(self._columns[factor[0]], *factor[1:])
        return self._values[factor]

    def build_design(self, terms: list[Term]) -> Floats:
        """Return the design matrix, (terms, patients), scaled by the square root of the weights."""
        rows = np.empty((len(terms), self._columns.shape[1]), dtype=np.float32)
        for row, (arm, factors) in zip(rows, terms, strict=True):
            row[:] = self._masks[arm]
            for factor in factors:
                row *= self.evaluate_factor(factor)
        return rows

    def has_enough_support(self, candidate: Term) -> bool:
        """Return whether ten patients have a non-zero `candidate`, and ten form each contrast.

        A step contrasts them with the rest of their arm. An arm-specific term also contrasts them
        with similar patients in other arms. A slope needs ten of them off the feature's median: if
        all have one small value, it acts as a step, whose coefficient extrapolates without bound.
        """
        (arm, factors), values = candidate, self.build_design([candidate])[0]
        counts = [nonzero_count := np.count_nonzero(values)]
        slope_features = [feature for feature, shape, _ in factors if shape not in STEPS]
        counts += [
            np.count_nonzero(values * self._is_atypical[feature]) for feature in slope_features
        ]
        if not slope_features:
            counts.append(np.count_nonzero(self._masks[arm]) - nonzero_count)
        if arm != EVERY_ARM:
            counts.append(
                np.count_nonzero(self.build_design([(EVERY_ARM, factors)])) - nonzero_count
            )
        return bool(min(counts) >= MIN_CELL_SIZE)

    def _list_coarse_factors(self, feature: int) -> list[Factor]:
        knots, column = self._knots[feature], self._columns[feature]
        if len(knots) <= 1:
            return [(feature, ABOVE, knot) for knot in knots.tolist()]
        quantiles = np.quantile(column, (np.arange(_COARSE_KNOT_COUNT) + 0.5) / _COARSE_KNOT_COUNT)
        coarse_knots = np.unique(knots[np.searchsorted(knots, quantiles).clip(max=len(knots) - 1)])
        steps = [(feature, ABOVE, knot) for knot in coarse_knots.tolist()]
        hinge_knots = coarse_knots[::2].tolist() if len(knots) > 3 else []
        hinges = [(feature, shape, knot) for knot in hinge_knots for shape in HINGES]
        return [(feature, LINEAR, 0.0), *steps, *hinges]

    def list_variants(self, factor: Factor) -> list[Factor]:
        """Return variants of `factor`: the other shapes, and its knot shifted by 1, 3 or 9."""
        feature, shape, knot = factor
        knots = self._knots[feature]
        if len(knots) <= 1:
            return [(feature, ABOVE + BELOW - shape, knot)]
        knot_index = int(np.searchsorted(knots, knot).clip(max=len(knots) - 1))
        if shape == LINEAR:
            knot_indices = {len(knots) // 8, knot_index, 7 * len(knots) // 8}
            return [
                (feature, hinge, float(knots[index])) for index in knot_indices for hinge in HINGES
            ]
        shifted_indices = [
            knot_index + step
            for step in (-9, -3, -1, 1, 3, 9)
            if 0 <= knot_index + step < len(knots)
        ]
        return [
            (feature, LINEAR, 0.0),
            *(
                (feature, other_shape, knot)
                for other_shape in STEPS + HINGES
                if other_shape != shape
            ),
            *((feature, shape, float(knots[index])) for index in shifted_indices),
        ]
