"""The ensemble of per-fold predictors, and rescaling of predictions to the study's units."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.parallel import map_in_threads
from ite_core._util.sampling import split_into_chunks
from ite_core.estimators.contract import Predictor, Split
from ite_core.inference.folds import concatenate_folds
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort

# Memory and time limits, set by hand. They do not affect results.
_CHUNK_ROWS = 8192
_MIN_ROWS_FOR_THREADS = 2000


@record("scaling")
class Scaling:
    """The arm order (by size) and target standardisation that estimators are given.

    They make results equivariant to a change of unit or comparator, and invariant to a shift.
    """

    order: Integers  # for each of the study's arms, its index for estimators
    centres: Floats  # (arms, targets)
    scales: Floats  # (targets,)

    def predict(self, predictor: Predictor, features: Floats) -> Floats:
        """Return predictions, shape (patients, arms, targets), in the study's order and units."""
        chunks = split_into_chunks(features, _CHUNK_ROWS)
        scaled = np.concatenate([predictor.predict(chunk) for chunk in chunks]).astype(float)
        return scaled[:, self.order] * self.scales + self.centres


def fit_scaling(study: Cohort) -> Scaling:
    _, first_rows, sizes = np.unique(study.arm, return_index=True, return_counts=True)
    order = np.argsort(np.lexsort((first_rows, -sizes)))
    # Centre by arm, or a large average effect would dominate its heterogeneity.
    centres = np.stack([np.nanmean(study.values[study.arm == arm], 0) for arm in range(len(sizes))])
    if study.is_weighted:
        centres = study.crude_means.copy()
    scales = np.nanstd(study.values - centres[study.arm], axis=0)
    # A cost that is just each arm's price has no spread within arms, only rounding error.
    scales = np.maximum(scales, 1e-6 * np.nanstd(study.values, axis=0))
    for target in study.targets:
        index = target.index
        centres[:, index], scales[index] = target.family.select_scaling(
            centres[:, index], scales[index]
        )
    return Scaling(order, centres, scales)


@record("ensemble")
class Ensemble:
    """One predictor per fold. Their mean is the estimate, and their spread measures its error."""

    predictors: tuple[Predictor, ...]
    scaling: Scaling

    def predict_members(self, features: Floats) -> Floats:
        """Return each fold's predictions, shape (folds, patients, arms, targets)."""
        return np.stack(self._predict_by_fold([features] * len(self.predictors)))

    def predict_held_out(self, features: Floats, folds: Sequence[Split]) -> Floats:
        return concatenate_folds(
            self._predict_by_fold([features[fold.validation_rows] for fold in folds]), folds
        )

    def _predict_by_fold(self, features: list[Floats]) -> list[Floats]:
        """Return each fold's predictions for the corresponding element of `features`."""
        map_function = map_in_threads if len(features[0]) > _MIN_ROWS_FOR_THREADS else map
        pairs = zip(self.predictors, features, strict=True)
        return list(map_function(lambda pair: self.scaling.predict(*pair), pairs))
