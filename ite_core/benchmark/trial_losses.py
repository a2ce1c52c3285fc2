"""Tuning objectives: each gives one trial's loss by patient, from observed data only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.progress import ignore_progress
from ite_core.estimators.contract import Estimator, Sample, Split


class TrialLoss(Protocol):
    def __call__(self, estimator: Estimator) -> Floats: ...


@dataclass
class HeldOutLoss:
    sample: Sample
    folds: Sequence[Split]
    seed: int

    def predict_out_of_fold(self, estimator: Estimator, splits: Sequence[Split]) -> Floats:
        """Return out-of-fold conditional means, of shape (patients, arms, targets)."""
        sample = self.sample
        means = np.zeros((len(sample.arm), sample.arm_count, sample.target_count))
        predictors = estimator.fit(sample, splits, self.seed, ignore_progress).predictors
        for predictor, fold in zip(predictors, self.folds[: len(splits)], strict=True):
            means[fold.validation_rows] = predictor.predict(sample.features[fold.validation_rows])
        return means

    def compute_squared_errors(self, means: Floats) -> Floats:
        """Return each patient's weighted factual squared error, summed over the targets."""
        sample = self.sample
        factual_means = means[np.arange(len(means)), sample.arm]
        return (sample.weights * (factual_means - sample.values) ** 2).sum(axis=1)


@dataclass
class EffectLoss(HeldOutLoss):
    """The R-loss (Nie and Wager 2021): (Y − m(X) − Σ_a (1{A = a} − e_a(X)) τ_a(X))².

    With two arms its mean is a constant plus the PEHE weighted by e(1 − e), even if the mean
    outcome m is wrong. Unlike the doubly robust loss it has no inverse propensity, so a few
    patients cannot dominate it. m is fixed at the first trial's, so that trials are comparable.
    """

    mean_outcome: Floats | None = None

    def __call__(self, estimator: Estimator) -> Floats:
        sample, means = self.sample, self.predict_out_of_fold(estimator, self.folds)
        marginal_means = np.einsum("ia,iat->it", sample.propensity, means)
        if self.mean_outcome is None:
            self.mean_outcome = marginal_means
        return self.compute_squared_errors(means + (self.mean_outcome - marginal_means)[:, None])


class FactualLoss(HeldOutLoss):
    """The factual squared error, with arms weighted equally since an effect depends on all."""

    def __call__(self, estimator: Estimator) -> Floats:
        # Scoring the early-stopping rows would favour noisy settings, so stop on the next fold.
        splits = [
            Split(
                np.setdiff1d(fold.train_rows, next_fold.validation_rows), next_fold.validation_rows
            )
            for fold, next_fold in zip(self.folds, [*self.folds[1:], self.folds[0]], strict=True)
        ]
        arm = self.sample.arm
        arm_weights = (len(arm) / self.sample.arm_count / np.bincount(arm))[arm]
        return arm_weights * self.compute_squared_errors(
            self.predict_out_of_fold(estimator, splits)
        )


class ValidationLoss(HeldOutLoss):
    """The review's objective: squared error on one fifth, which is also used for early stopping."""

    def __call__(self, estimator: Estimator) -> Floats:
        return self.compute_squared_errors(self.predict_out_of_fold(estimator, self.folds[:1]))[
            self.folds[0].validation_rows
        ]
