"""The shrinkage layer, which converts an estimator's raw predictions to the default ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Flags, Floats
from ite_core._util.sampling import subsample_rows
from ite_core.inference.scores import Scores
from ite_core.outcomes.target import Target
from ite_core.shrinkage.blend import (
    EffectCalibration,
    StackingWeight,
    build_calibration,
    compute_signal_strength,
    fit_stacking_weight,
)
from ite_core.shrinkage.missing_covariates import MaskedSample, estimate_missing_covariate_variance
from ite_core.shrinkage.regression import RLearnerDesign, linearise_target
from ite_core.shrinkage.simple import (
    ShrinkageConfig,
    SimpleModel,
    chunk_rows,
    fit_simple_model,
)
from ite_core.storage.records import record

# Floor on the CATE's standard error, for error in the baseline prediction:
# min(_MIN_RELATIVE_SE * |CATE|, _ATE_SE_MULTIPLE * SE(ATE)).
_MIN_RELATIVE_SE, _ATE_SE_MULTIPLE = 0.45, 3.0
_DISAGREEMENT_WEIGHT = 0.5  # the weight, as error, of the gap between raw and simple predictions
_MAX_REFIT_ROWS = 50_000


@record("shrunk-target")
class ShrunkTarget:
    """(1 - weight) * the simple model + weight * the raw predictions, by patient and arm."""

    simple_model: SimpleModel
    stacking: StackingWeight

    def predict(self, features: Floats, raw_predictions: Floats) -> Floats:
        return self.combine_predictions(
            self.simple_model.predict(features, raw_predictions), raw_predictions
        )

    def combine_predictions(self, simple_predictions: Floats, raw_predictions: Floats) -> Floats:
        return simple_predictions + self.stacking.weight * (
            self._shift_to_average(raw_predictions) - simple_predictions
        )

    def predict_variance(
        self, features: Floats, raw_predictions: Floats, missing_variance: Floats
    ) -> Floats:
        """Return the effects' variance, excluding the term scaled by `raw_variance_weight`."""
        model, weight = self.simple_model, self.stacking.weight
        basis = model.evaluate_basis(features, raw_predictions)
        simple_predictions = model.predict_from_basis(basis, raw_predictions)
        shrunk_predictions = self.combine_predictions(simple_predictions, raw_predictions)
        secants = model.shared.compute_secants(shrunk_predictions)
        variance = model.predict_variance_from_basis(basis) * secants**2
        slopes = model.shared.family.compute_slope(
            model.shared.clip_predictions(shrunk_predictions)
        )
        ate_se = model.ate_standard_error * (slopes[:, :1] + slopes[:, 1:]) / 2
        min_se = np.minimum(
            _MIN_RELATIVE_SE * np.abs(_compute_target_contrasts(shrunk_predictions)),
            _ATE_SE_MULTIPLE * ate_se,
        )
        gap_weight = self.stacking.weight_variance + _DISAGREEMENT_WEIGHT * weight * (1 - weight)
        gap_variance = (
            gap_weight
            * _compute_target_contrasts(
                self._shift_to_average(raw_predictions) - simple_predictions
            )
            ** 2
        )
        partial_weight_probability = 1 - self.stacking.full_weight_probability
        complete_variance = np.maximum(
            partial_weight_probability * variance + gap_variance,
            partial_weight_probability * min_se**2,
        )
        return complete_variance + partial_weight_probability * missing_variance * secants**2

    def _shift_to_average(self, raw_predictions: Floats) -> Floats:
        """Shift raw predictions to the study's average effect. At a weight of 1 the shift is 0."""
        family, clipped = (
            self.simple_model.shared.family,
            self.simple_model.shared.clip_predictions(raw_predictions),
        )
        shifts = (1 - self.stacking.weight**2) * self.simple_model.average_shifts
        return raw_predictions + family.invert_link(family.apply_link(clipped) + shifts) - clipped


@record("shrinkage")
class Shrinkage:
    """The fitted layer. Raw and shrunk predictions have shape (patients, arms, targets)."""

    config: ShrinkageConfig
    by_target: tuple[ShrunkTarget, ...]
    missing_covariate_variance: (
        Floats  # (covariates, arms − 1, targets): link-scale variance if each is missing
    )

    @property
    def raw_variance_weight(self) -> Floats:
        return np.array(
            [shrunk_target.stacking.raw_variance_weight for shrunk_target in self.by_target]
        )

    def predict(self, features: Floats, raw_predictions: Floats) -> Floats:
        predictions = np.empty(raw_predictions.shape)
        for rows in chunk_rows(np.arange(len(raw_predictions))):
            for target_index, shrunk_target in enumerate(self.by_target):
                predictions[rows, :, target_index] = shrunk_target.predict(
                    features[rows], raw_predictions[rows, :, target_index]
                )
        return predictions

    def predict_variance(
        self, features: Floats, raw_predictions: Floats, is_missing: Flags
    ) -> Floats:
        """Return shape (patients, arms − 1, targets). `is_missing` is (patients, covariates)."""
        variance = np.tensordot(is_missing, self.missing_covariate_variance, axes=1)
        for rows in chunk_rows(np.arange(len(raw_predictions))):
            for target_index, shrunk_target in enumerate(self.by_target):
                index = np.s_[rows, :, target_index]
                variance[index] = shrunk_target.predict_variance(
                    features[rows], raw_predictions[index], variance[index]
                )
        return variance

    def predict_held_out(self, scores: Scores, features: Floats) -> Floats:
        """Return out-of-fold predictions for the study's patients, refitting for each fold."""
        fits = [
            cross_fit_shrinkage(scores, features, target, self.config) for target in scores.targets
        ]
        return np.stack([fit.held_out_predictions for fit in fits], axis=2)


@dataclass(frozen=True)
class ShrinkageCrossFit:
    """One target, with the simple model fitted without each fold."""

    regression: RLearnerDesign
    calibration: EffectCalibration  # of the raw predictions' departure from the simple model
    signal_strength: float
    shrunk_fraction: float
    held_out_predictions: Floats  # (patients, arms)


def cross_fit_shrinkage(
    scores: Scores, features: Floats, target: Target, config: ShrinkageConfig
) -> ShrinkageCrossFit:
    """Cross-fit the layer for `target`. `features` has one row per patient in `scores`."""
    raw_predictions = scores.predictions[..., target.index]
    folds = [scores.fold == fold_index for fold_index in np.unique(scores.fold)]
    models, predictions = [], np.empty_like(raw_predictions)
    for fold in folds:
        rows = subsample_rows(np.flatnonzero(~fold), _MAX_REFIT_ROWS, config.seed)
        training_design = linearise_target(scores.take(rows), target.index, target.family)
        models.append(
            model := fit_simple_model(
                training_design, features[rows], raw_predictions[rows], config
            )
        )
        for held_out_rows in chunk_rows(np.flatnonzero(fold)):
            predictions[held_out_rows] = model.predict(
                features[held_out_rows],
                raw_predictions[held_out_rows],
                scores.propensity[held_out_rows],
            )
    regression = linearise_target(scores, target.index, target.family)
    calibration = build_calibration(regression, raw_predictions, predictions, scores.fold)
    signal_strength = compute_signal_strength(
        regression,
        build_calibration(regression, raw_predictions, regression.predictions, scores.fold),
    )
    shrunk_fraction = config.shrunk_fractions.get(target.name, 0.0)
    for fold, model in zip(folds, models, strict=True):
        fold_layer = ShrunkTarget(
            model,
            fit_stacking_weight(
                *calibration.estimate_slope(~fold), signal_strength, shrunk_fraction
            ),
        )
        predictions[fold] = fold_layer.combine_predictions(predictions[fold], raw_predictions[fold])
    return ShrinkageCrossFit(regression, calibration, signal_strength, shrunk_fraction, predictions)


def fit_shrunk_target(
    fit: ShrinkageCrossFit, features: Floats, raw_predictions: Floats, config: ShrinkageConfig
) -> ShrunkTarget:
    simple = fit_simple_model(fit.regression, features, raw_predictions, config)
    return ShrunkTarget(
        simple,
        fit_stacking_weight(
            *fit.calibration.estimate_slope(), fit.signal_strength, fit.shrunk_fraction
        ),
    )


def build_shrinkage(
    config: ShrinkageConfig, by_target: Sequence[ShrunkTarget], masked: MaskedSample
) -> Shrinkage:
    """Return the layer, with the variance that each missing covariate adds."""
    features, variances = np.concatenate(masked.features), []
    for target_index, shrunk_target in enumerate(by_target):
        raw_predictions = masked.raw_predictions[..., target_index]
        predictions = shrunk_target.predict(features, np.concatenate(raw_predictions)).reshape(
            raw_predictions.shape
        )
        secants = shrunk_target.simple_model.shared.compute_secants(predictions[0])
        variances.append(
            estimate_missing_covariate_variance(predictions[..., None])
            / (secants**2).mean(axis=0)[:, None]
        )
    return Shrinkage(config, tuple(by_target), np.concatenate(variances, axis=2))


def _compute_target_contrasts(predictions: Floats) -> Floats:
    return predictions[:, 1:] - predictions[:, :1]
