"""The variance that a missing covariate adds to a patient's effect."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.sampling import subsample_rows
from ite_core.inference.ensemble import Ensemble
from ite_core.inference.scores import compute_contrasts
from ite_core.study.schema import Schema

_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class MaskedSample:
    """A sample of patients, first unchanged and then with each covariate masked in turn."""

    features: Floats  # (1 + covariates, patients, features)
    raw_predictions: (
        Floats  # (1 + covariates, patients, arms, targets): the estimator's raw predictions
    )


def mask_covariates(
    ensemble: Ensemble, schema: Schema, features: Floats, seed: int
) -> MaskedSample:
    is_unmasked = schema.feature_to_covariate != np.arange(-1, len(schema.covariates))[:, None]
    sample = features[subsample_rows(np.arange(len(features)), _SAMPLE_SIZE, seed)]
    missing_features = schema.build_features(np.full((1, len(schema.covariates)), np.nan))
    masked = np.where(is_unmasked[:, None], sample, missing_features)
    raw_predictions = ensemble.scaling.predict(ensemble.predictors[0], np.concatenate(masked))
    return MaskedSample(
        masked, raw_predictions.reshape(*masked.shape[:2], *raw_predictions.shape[1:])
    )


def estimate_missing_covariate_variance(predictions: Floats) -> Floats:
    """Return the mean squared change in effects; `predictions` is shaped as in `MaskedSample`."""
    return (compute_contrasts(predictions[1:] - predictions[0]) ** 2).mean(axis=1)
