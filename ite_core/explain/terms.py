"""The surrogate's design matrix, and the attribution of its terms to covariates."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.explain.case import PatientCase
from ite_core.explain.selection import LinearFit
from ite_core.numerics.basis import RIGHT_HINGE, evaluate_basis

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def _make_empty_indices() -> Integers:
    return np.zeros(0, dtype=int)


@dataclass(frozen=True)
class SurrogateBasis:
    """The surrogate's columns: the schema's features, then matches, hinges and products."""

    case: PatientCase
    matched_covariates: Integers = field(
        default_factory=_make_empty_indices
    )  # covariates tested for the patient's value
    hinge_features: Integers = field(
        default_factory=_make_empty_indices
    )  # features with a hinge at the matching knot
    knots: Floats = field(default_factory=lambda: np.zeros(0))
    # Products of two earlier columns, as two rows of column indices.
    pairs: Integers = field(default_factory=lambda: _make_empty_indices().reshape(2, 0))

    @classmethod
    def with_matches(cls, case: PatientCase) -> SurrogateBasis:
        """Add equality indicators, which capture any response shape, even a sharp threshold."""
        is_numeric = np.array([not covariate.levels for covariate in case.model.schema.covariates])
        return cls(case, np.flatnonzero(is_numeric & ~np.isnan(case.patient)))

    @property
    def column_to_covariate(self) -> Integers:
        """The covariate index of each column, excluding products."""
        covariate_indices = self.case.reference.feature_to_covariate
        return np.concatenate(
            [covariate_indices, self.matched_covariates, covariate_indices[self.hinge_features]]
        )

    def add_nonlinear_terms(self, leading_columns: Integers) -> SurrogateBasis:
        """Add hinges of the numeric covariates of `leading_columns`, and the columns' products."""
        reference, covariate_indices = (
            self.case.reference,
            self.column_to_covariate[leading_columns],
        )
        covariates = self.case.model.schema.covariates
        numeric_covariates = [
            index for index in np.unique(covariate_indices) if not covariates[index].levels
        ]
        features = reference.feature_to_covariate.searchsorted(numeric_covariates)
        knots = np.quantile(
            reference.features[:, features], _KNOT_QUANTILES, axis=0, method="nearest"
        )
        knots = np.vstack([knots, self.case.features[features]])
        pairs = leading_columns[np.argwhere(covariate_indices[:, None] < covariate_indices).T]
        return replace(
            self, hinge_features=np.tile(features, len(knots)), knots=knots.ravel(), pairs=pairs
        )

    def build_design(self, codes: Floats, features: Floats) -> Floats:
        main_effects = self._build_main_effects(codes, features) - self._column_means
        return np.hstack(
            [main_effects, main_effects[:, self.pairs[0]] * main_effects[:, self.pairs[1]]]
        )

    @cached_property
    def _column_means(self) -> Floats:
        reference = self.case.reference
        return self._build_main_effects(reference.codes, reference.features).mean(
            axis=0, dtype=float
        )

    def _build_main_effects(self, codes: Floats, features: Floats) -> Floats:
        matches = codes[:, self.matched_covariates] == self.case.patient[self.matched_covariates]
        hinges = evaluate_basis(features[:, self.hinge_features], RIGHT_HINGE, self.knots)
        return np.hstack([features, matches, hinges])


@dataclass(frozen=True)
class Surrogate:
    basis: SurrogateBasis
    linear_fit: LinearFit

    def __call__(self, codes: Floats) -> Floats:
        columns = self.basis.build_design(codes, self.basis.case.model.schema.build_features(codes))
        return (
            self.linear_fit.intercept
            + columns[:, self.linear_fit.selected] @ self.linear_fit.slopes
        )

    def compute_contributions(self) -> Floats:
        """Return exact Shapley values: each term at the patient, minus its reference mean."""
        terms, case = self.basis, self.basis.case
        patient_row = terms.build_design(case.patient[None], case.features[None])[0]
        reference_mean = terms.build_design(case.reference.codes, case.reference.features).mean(
            axis=0
        )
        term_contributions = (
            self.linear_fit.slopes * (patient_row - reference_mean)[self.linear_fit.selected]
        )
        # The factors of a product are centred, so each receives half of its contribution.
        term_covariates = np.hstack(
            [[terms.column_to_covariate] * 2, terms.column_to_covariate[terms.pairs]]
        )[:, self.linear_fit.selected]
        return np.bincount(
            term_covariates.ravel(), np.tile(term_contributions / 2, 2), len(case.patient)
        ).astype(float)
