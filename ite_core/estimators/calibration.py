"""Calibration of a caller's estimator, which, unlike a registered one, may overfit without limit.

The shrinkage layer uses raw predictions as an offset on the link's scale. Overdispersed ones, such
as a nearest neighbour's risks of 0 and 1, can then reverse the sign of every patient's effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.progress import Progress
from ite_core.estimators.classical.by_target import fit_per_target
from ite_core.estimators.classical.linear import LinearPredictor
from ite_core.estimators.contract import Estimator, FitResult, Sample, Split, check_fit_result
from ite_core.estimators.stack import Stack, compute_held_out_errors
from ite_core.numerics.likelihood import GAUSSIAN

# A slope is replaced by its upper confidence limit, so a calibrated estimator is left unchanged.
_SLOPE_Z = 2.0


@dataclass(frozen=True)
class CalibratedEstimator:
    """m_a + b (μ_a(x) − m_a): `estimator`'s predictions μ, shrunk towards the arms' means m.

    For each target, b is the held-out calibration slope (Copas 1983), and is at most 1.
    """

    estimator: Estimator

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        result = self.estimator.fit(sample, splits, seed, progress)
        check_fit_result(result, sample, splits)
        baselines = fit_per_target(_fit_arm_means, sample, splits, seed)
        errors, baseline_errors = (
            compute_held_out_errors(predictors, sample, splits, seed)
            for predictors in (result.predictors, baselines)
        )
        slopes = _estimate_slope_limits(errors - baseline_errors, -baseline_errors)
        if (slopes == 1).all():
            return result
        weights = np.stack([slopes, 1 - slopes])
        slopes_by_target = dict(zip(sample.target_names, slopes.round(3).tolist(), strict=True))
        return replace(
            result,
            predictors=[
                Stack(parts, weights) for parts in zip(result.predictors, baselines, strict=True)
            ],
            details=result.details | {"calibration_factors": slopes_by_target},
        )


def _fit_arm_means(train: Sample, validation: Sample, seed: int) -> LinearPredictor:
    weights = np.eye(train.arm_count)[train.arm] * train.weights
    means = train.values[:, 0] @ weights / weights.sum(axis=0).clip(1e-12)
    return LinearPredictor(means, np.zeros((train.features.shape[1], train.arm_count)), GAUSSIAN)


def _estimate_slope_limits(predicted: Floats, observed: Floats) -> Floats:
    """Return by target the upper limit, within [0, 1], of the slope of `observed` on `predicted`.

    Both are weighted deviations from the arms' means, of shape (rows, targets).
    """
    information = (predicted**2).sum(axis=0)
    is_constant = information <= 1e-10 * len(predicted)
    information[is_constant] = 1
    slopes = (predicted * observed).sum(axis=0) / information
    errors = np.linalg.norm(predicted * (observed - slopes * predicted), axis=0) / information
    return np.where(is_constant, 1, (slopes + _SLOPE_Z * errors).clip(0, 1))
