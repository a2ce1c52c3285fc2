"""The adapter that makes a scikit-learn regressor an `Estimator`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ite_core._util.arrays import Floats, Integers
from ite_core._util.progress import Progress
from ite_core.errors import InputError
from ite_core.estimators.classical.by_target import fit_per_target
from ite_core.estimators.contract import FitResult, Sample, Split
from ite_core.numerics.likelihood import Likelihood


@dataclass(frozen=True)
class RegressorPredictor:
    """A fitted regressor for each arm, for one target. It is not a record, so cannot be saved."""

    regressors: tuple[Any, ...]
    likelihood: Likelihood

    def predict(self, features: Floats) -> Floats:
        # Each regressor gets a copy, since one with copy=False would modify its input.
        means = np.column_stack(
            [regressor.predict(features.astype(float)) for regressor in self.regressors]
        )
        if not np.isfinite(means).all():
            raise InputError(
                f"{type(self.regressors[0]).__name__} predicted a value that is not finite. "
                "Change its parameters, or choose another estimator."
            )
        return self.likelihood.clip_means(means)[..., None]


@dataclass(frozen=True)
class RegressorAdapter:
    """The T-learner (Künzel et al. 2019): a clone of `regressor` for each split, target and arm.

    One regressor with the arm as a feature would force a constant effect on an additive model.
    """

    regressor: Any

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        return FitResult(fit_per_target(self._fit_target, sample, splits, seed))

    def _fit_target(self, train: Sample, validation: Sample, seed: int) -> RegressorPredictor:
        features, values, weights = (
            array.astype(float)
            for array in (train.features, train.values[:, 0], train.weights[:, 0])
        )
        arm_masks = [train.arm == arm for arm in range(train.arm_count)]
        regressors = tuple(
            self._fit_clone(features[mask], values[mask], weights[mask], seed) for mask in arm_masks
        )
        return RegressorPredictor(regressors, train.likelihoods[0])

    def _fit_clone(self, features: Floats, values: Floats, weights: Floats, seed: int) -> Any:
        regressor = clone(self.regressor)
        seed_names = [name for name in regressor.get_params() if name.endswith("random_state")]
        regressor.set_params(**dict.fromkeys(seed_names, seed))
        if np.ptp(weights) == 0:
            regressor.fit(features, values)
        elif weight_parameter := _find_weight_parameter(regressor):
            regressor.fit(features, values, **{weight_parameter: weights / weights.mean()})
        else:
            # The weights correct for censoring, missing values and sites, so must not be ignored.
            rows = _resample_by_weight(weights, seed)
            regressor.fit(features[rows], values[rows])
        return regressor


def _find_weight_parameter(regressor: Any) -> str | None:
    """Return the keyword by which `regressor.fit` takes sample weights, or None if it has none."""
    if isinstance(regressor, Pipeline):
        step_name, final_step = regressor.steps[-1]
        parameter = _find_weight_parameter(final_step)
        return parameter and f"{step_name}__{parameter}"
    if isinstance(regressor, GridSearchCV | RandomizedSearchCV):
        return _find_weight_parameter(regressor.estimator)
    return "sample_weight" if has_fit_parameter(regressor, "sample_weight") else None


def _resample_by_weight(weights: Floats, seed: int) -> Integers:
    """Return len(`weights`) row indices by systematic resampling (Kitagawa 1996).

    Each row's count is within one of its relative weight, so this adds less noise than a bootstrap.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weights))  # evenly spaced positions would alias periodic weights
    positions = (np.arange(len(weights)) + rng.random()) / len(weights)
    boundaries = weights[order].cumsum()[:-1] / weights.sum()
    return order[boundaries.searchsorted(positions, side="right")]
