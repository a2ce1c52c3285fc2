"""The `constant` and `linear` baselines: ridge regression without and with effect modifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.progress import Progress
from ite_core.estimators.classical.by_target import fit_per_target
from ite_core.estimators.contract import FitResult, Sample, Split
from ite_core.numerics.likelihood import Likelihood
from ite_core.numerics.ridge import (
    INTERCEPT_PENALTY,
    make_arm_contrasts,
    solve_ridge_path,
)
from ite_core.storage.records import record

# Grids, set by hand. Each fold selects from them on its validation rows.
_SHARED_PENALTIES = (300.0, 30.0, 3.0)
_MODIFIER_PENALTIES = (3000.0, 300.0, 30.0, 3.0)


@record("planes")
class LinearPredictor:
    intercepts: Floats  # (arms,)
    slopes: Floats  # (features, arms)
    likelihood: Likelihood

    def predict_scores(self, features: Floats) -> Floats:
        return features @ self.slopes + self.intercepts

    def predict(self, features: Floats) -> Floats:
        scores = self.predict_scores(features)[..., None]
        return self.likelihood.invert_link(scores)


def fit_linear(
    train: Sample, validation: Sample, seed: int, has_modifiers: bool = True
) -> LinearPredictor:
    """Fit ridge regression with slopes shared by the arms, and arm-specific deviations.

        g(E[Y(a) | x]) = c_a + x·β + x·δ_a,   penalised by λ1 |β|² + λ2 Σ |δ_a|²

    g is the identity, or the logit for a binary target, and the δ_a sum to zero. Validation loss
    selects both penalties. It assumes linearity on that scale. Without `has_modifiers`, δ is zero.
    """
    arm_count, feature_count, likelihood = (
        train.arm_count,
        train.features.shape[1],
        train.likelihoods[0],
    )
    contrasts = make_arm_contrasts(arm_count)[:, : None if has_modifiers else 0]
    loadings = np.column_stack([np.ones(arm_count), contrasts])
    blocks = [train.features * loading[train.arm, None] for loading in loadings.T]
    design = np.hstack([np.eye(arm_count)[train.arm], *blocks])
    penalties = (
        np.repeat(
            [INTERCEPT_PENALTY, shared_penalty, modifier_penalty],
            [arm_count, feature_count, feature_count * contrasts.shape[1]],
        )
        for shared_penalty, modifier_penalty in product(
            _SHARED_PENALTIES, _MODIFIER_PENALTIES[: 4 if has_modifiers else 1]
        )
    )
    candidates = (
        LinearPredictor(
            coefficients[:arm_count],
            coefficients[arm_count:].reshape(-1, feature_count).T @ loadings.T,
            likelihood,
        )
        for coefficients in solve_ridge_path(
            design, train.values[:, 0], train.weights[:, 0], likelihood, penalties
        )
    )

    def compute_validation_loss(candidate: LinearPredictor) -> float:
        scores = candidate.predict_scores(validation.features)[
            np.arange(len(validation.arm)), validation.arm
        ]
        return likelihood.compute_loss(scores, validation.values[:, 0], validation.weights[:, 0])

    return min(candidates, key=compute_validation_loss)


@dataclass(frozen=True)
class Linear:
    """Effects that are linear in the covariates."""

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        return FitResult(fit_per_target(fit_linear, sample, splits, seed))


@dataclass(frozen=True)
class Constant:
    """A constant effect, on the log-odds scale for a binary outcome."""

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        learner = partial(fit_linear, has_modifiers=False)
        return FitResult(fit_per_target(learner, sample, splits, seed), is_heterogeneous=False)
