"""The `boosting` baseline: the DR-learner of Kennedy (2023) on boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.progress import Progress
from ite_core.aipw import compute_aipw, compute_training_weights
from ite_core.estimators.classical.by_target import fit_per_target
from ite_core.estimators.classical.trees import Trees, WeightedData, fit_trees
from ite_core.estimators.contract import FitResult, Sample, Split
from ite_core.estimators.settings import StepCount
from ite_core.numerics.likelihood import GAUSSIAN, Likelihood
from ite_core.storage.records import record

_MAX_ROUNDS = 600  # limits run time, set by hand; early stopping usually ends training first


@record("arm-trees")
class ArmTrees:
    """A single tree ensemble whose inputs are the features and the one-hot arm."""

    trees: Trees
    arm_count: int
    likelihood: Likelihood

    def predict(self, features: Floats) -> Floats:
        scores = [
            self.trees.predict_scores(
                _append_arm(features, np.full(len(features), arm), self.arm_count)
            )
            for arm in range(self.arm_count)
        ]
        stacked = np.column_stack(scores)[..., None]
        return self.likelihood.invert_link(stacked)


@record("effect-trees")
class EffectTrees:
    """Trees for the first arm's conditional mean, and for each other arm's effect against it."""

    outcome_model: ArmTrees
    effects: tuple[Trees, ...]

    def predict(self, features: Floats) -> Floats:
        effects = [
            np.zeros(len(features)),
            *(trees.predict_scores(features) for trees in self.effects),
        ]
        means = self.outcome_model.predict(features)[:, :1] + np.column_stack(effects)[..., None]
        return self.outcome_model.likelihood.clip_means(means)


def _append_arm(features: Floats, arm: np.ndarray, arm_count: int) -> Floats:
    return np.hstack([features, np.eye(arm_count, dtype=np.float32)[arm]])


def fit_arm_trees(
    train: Sample, validation: Sample, seed: int, rounds: int = _MAX_ROUNDS
) -> ArmTrees:
    """Fit an S-learner (Künzel et al. 2019): gradient boosting of Y on features and arm."""

    def to_weighted_data(sample: Sample) -> WeightedData:
        inputs = _append_arm(sample.features, sample.arm, sample.arm_count)
        return inputs, sample.values[:, 0], sample.weights[:, 0]

    likelihood = train.likelihoods[0]
    return ArmTrees(
        fit_trees(to_weighted_data(train), to_weighted_data(validation), likelihood, seed, rounds),
        train.arm_count,
        likelihood,
    )


@dataclass(frozen=True)
class Boosting:
    """The DR-learner: regress each arm's AIPW score, minus the first arm's, on the covariates.

        τ_a(x) = E[Γ_a − Γ_0 | X = x],   Γ_a = μ_a(X) + 1{A = a} (Y − μ_a(X)) / e_a(X)

    That holds without unmeasured confounding if either μ or the propensity e is correct. Here e is
    cross-fitted, but μ is fitted on the same rows as τ, whereas the paper splits the sample.
    """

    rounds: StepCount = _MAX_ROUNDS

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        return FitResult(fit_per_target(self._fit_target, sample, splits, seed))

    def _fit_target(self, train: Sample, validation: Sample, seed: int) -> EffectTrees:
        outcome_model = fit_arm_trees(train, validation, seed, self.rounds)

        def compute_aipw_scores(sample: Sample) -> Floats:
            means = outcome_model.predict(sample.features)[..., 0]
            inverse_propensity = compute_training_weights(sample.arm, sample.propensity)
            return compute_aipw(means, sample.values, inverse_propensity)

        scored_samples = [(sample, compute_aipw_scores(sample)) for sample in (train, validation)]

        def fit_effect(arm: int) -> Trees:
            train_data, validation_data = (
                (sample.features, arm_scores[:, arm] - arm_scores[:, 0], sample.weights[:, 0])
                for sample, arm_scores in scored_samples
            )
            return fit_trees(train_data, validation_data, GAUSSIAN, seed, self.rounds)

        return EffectTrees(
            outcome_model, tuple(fit_effect(arm) for arm in range(1, train.arm_count))
        )
