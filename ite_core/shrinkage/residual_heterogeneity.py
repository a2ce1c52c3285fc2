"""Residual heterogeneity: the variance of true effects around a model's held-out predictions.

Residuals are regressed on some directions, as in the R-learner (Nie and Wager 2021). The
fitted effects' variance, less what noise alone would give, is unbiased for the part that those
directions span.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.estimators.classical.trees import WeightedData, fit_trees
from ite_core.inference.scores import Scores
from ite_core.numerics.likelihood import GAUSSIAN

_MAX_LINEAR_DIRECTIONS = 96
_FOURIER_FEATURE_COUNT = 32
_MIN_ROWS_FOR_TREES = 500


@dataclass(frozen=True)
class VarianceEstimate:
    """An unbiased estimate, which noise can make negative, and its standard error."""

    estimate: float
    standard_error: float

    @property
    def thresholded(self) -> float:
        """The estimate after non-negative garrote thresholding at 1.5 standard errors."""
        threshold = 1.5 * self.standard_error
        return self.estimate - threshold**2 / self.estimate if self.estimate > threshold else 0.0


class ResidualHeterogeneity:
    """The residuals around `predictions` for one arm against the comparator, on one target."""

    def __init__(
        self, scores: Scores, predictions: Floats, features: Floats, arm: int, target: int
    ) -> None:
        rows = np.isin(scores.arm, (0, arm)) & (scores.observation_weights[:, target] > 0)
        pair = scores.take(rows)
        propensity = pair.propensity[:, arm] / pair.propensity[:, [0, arm]].sum(axis=1)
        treatment_residual = (pair.arm == arm) - propensity
        residual = pair.values[:, target] - predictions[np.flatnonzero(rows), pair.arm, target]
        self._overlap_weights = pair.compute_fitting_weights(target) * treatment_residual**2
        self._pseudo_outcomes = residual / treatment_residual  # for the residual effect
        self._pseudo_outcomes -= np.average(self._pseudo_outcomes, weights=self._overlap_weights)
        self._features: Floats = features[rows]
        self._sampling_design = pair.sampling_design
        self._fold: Integers = pair.fold

    @property
    def average_variance(self) -> float:
        """The variance of the overlap-weighted average effect, the most precise one to estimate."""
        terms = self._sampling_design.sum_by_cluster(self._overlap_weights * self._pseudo_outcomes)
        return float(terms @ terms / self._overlap_weights.sum() ** 2)

    def estimate_with_fourier_features(self, seed: int) -> VarianceEstimate:
        """Estimate the variance along the features and random Fourier features of them."""
        rng, features = np.random.default_rng(seed), self._features
        feature_count, bandwidth = features.shape[1], np.sqrt(features.var(axis=0).sum()) or 1
        frequencies = rng.normal(size=(feature_count, _FOURIER_FEATURE_COUNT)) / bandwidth
        fourier_features = np.cos(
            features @ frequencies + rng.uniform(0, 2 * np.pi, _FOURIER_FEATURE_COUNT)
        )
        if feature_count > _MAX_LINEAR_DIRECTIONS:
            features = (
                features
                @ rng.normal(size=(feature_count, _MAX_LINEAR_DIRECTIONS))
                / np.sqrt(feature_count)
            )
        return self._estimate_along(
            np.hstack([features, fourier_features]), np.ones(len(fourier_features), dtype=bool)
        )

    def estimate_with_trees(self, seed: int) -> VarianceEstimate:
        """Estimate the variance along boosted trees fitted on three folds, using the other two."""
        is_training, scale = (
            self._fold < 3,
            np.sqrt(np.mean(self._overlap_weights * self._pseudo_outcomes**2)),
        )
        if (
            len(is_training) < _MIN_ROWS_FOR_TREES
            or is_training.all()
            or not is_training.any()
            or not scale
        ):
            return VarianceEstimate(0.0, 0.0)

        def select_rows(mask: Flags) -> WeightedData:
            pseudo_outcomes = (self._pseudo_outcomes[mask] / scale).astype(np.float32)
            return self._features[mask], pseudo_outcomes, self._overlap_weights[mask]

        trees = fit_trees(
            select_rows(is_training),
            select_rows(~is_training),
            GAUSSIAN,
            seed,
            60,
            learning_rate=0.25,
        )
        return self._estimate_along(
            trees.predict_scores(self._features[~is_training])[:, None], ~is_training
        )

    def _estimate_along(self, directions: Floats, rows: Flags) -> VarianceEstimate:
        weights = self._overlap_weights[rows]
        centred = directions - weights @ directions / weights.sum()
        eigenvalues, axes = np.linalg.eigh((centred.T * weights) @ centred)
        is_usable = eigenvalues > 1e-3 * eigenvalues.mean() + 1e-12
        selected = np.flatnonzero(is_usable)[-max(len(weights) // 4, 1) :]
        whitened = centred @ (axes[:, selected] / np.sqrt(eigenvalues[selected] * weights.sum()))
        terms = whitened * (weights * self._pseudo_outcomes[rows])[:, None]
        terms = self._sampling_design.take(rows).sum_by_cluster(terms)
        total, covariance = terms.sum(axis=0), terms.T @ terms
        estimate = total @ total - np.trace(covariance)
        variance = 2 * (covariance**2).sum() + 4 * max(estimate, 0) * np.trace(covariance) / max(
            len(selected), 1
        )
        return VarianceEstimate(float(estimate), float(np.sqrt(variance)))
