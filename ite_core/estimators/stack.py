"""Stacking of predictors by their held-out error."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.sampling import subsample_rows
from ite_core.estimators.contract import Predictor, Sample, Split
from ite_core.storage.records import record

# Limits on run time, set by hand. A smaller weight slows every prediction and changes it little.
_MIN_WEIGHT = 0.04
_MAX_VALIDATION_ROWS = 20_000
# The weight moved to the preferred learner, and the range of z-scores of the stack's gain over
# which it decays to zero. Set by hand: 0.5 to 0.9 performed about equally on ten simulated designs
# with censored times.
_MAX_SHRINKAGE, _SHRINKAGE_Z_RANGE = 0.75, (3.0, 7.0)


@record("stack")
class Stack:
    """A weighted sum of predictors. Each predicts all targets, or only the one it has weight on."""

    parts: tuple[Predictor, ...]
    weights: Floats  # (parts, targets); each column sums to one

    def predict(self, features: Floats) -> Floats:
        pairs = zip(self.parts, self.weights, strict=True)
        return np.sum(
            [predictor.predict(features) * weights for predictor, weights in pairs], axis=0
        )


def compute_held_out_errors(
    predictors: Sequence[Predictor], sample: Sample, splits: Sequence[Split], seed: int
) -> Floats:
    """Return weighted residuals on each split's validation rows, of shape (rows, targets)."""
    errors = []
    for predictor, split in zip(predictors, splits, strict=True):
        rows = subsample_rows(split.validation_rows, _MAX_VALIDATION_ROWS, seed)
        predictions = predictor.predict(sample.features[rows])[
            np.arange(len(rows)), sample.arm[rows]
        ]
        errors.append((predictions - sample.values[rows]) * np.sqrt(sample.weights[rows]))
    return np.concatenate(errors)


def fit_stacking_weights(errors: Floats) -> Floats:
    """Return stacking weights (Breiman 1996): argmin |Ew|² over w ≥ 0 with Σw = 1.

    E is `errors`, the held-out residuals of shape (rows, learners). The weights are optimal for
    factual outcomes, and so for effects only to the extent that the arms overlap.
    """
    from scipy.optimize import nnls  # slow to import, and predicting does not need it

    norms = np.linalg.norm(errors, axis=0)
    is_finite = np.isfinite(norms)
    weights = np.zeros(len(norms))
    # The solution is proportional to the constrained optimum, so normalising it is exact.
    system = np.vstack(
        [errors[:, is_finite] / norms[is_finite].min().clip(1e-9), np.ones(is_finite.sum())]
    )
    weights[is_finite] = nnls(system, np.r_[np.zeros(len(errors)), 1])[0]
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def shrink_weights_towards(weights: Floats, errors: Floats, preferred_index: int) -> Floats:
    """Shrink `weights` towards `preferred_index`, unless they significantly outperform it.

    A learner that stops early or tunes on the validation rows has an optimistic error there, by
    more than a weak signal can outweigh. This compensates a learner that did not use those rows.
    """
    is_active = weights > 0
    gains = errors[:, preferred_index] ** 2 - (errors[:, is_active] @ weights[is_active]) ** 2
    z_score = gains.mean() * np.sqrt(len(gains)) / max(gains.std(), 1e-12)
    shrinkage = np.interp(z_score, _SHRINKAGE_Z_RANGE, (_MAX_SHRINKAGE, 0))
    shrunk_weights = (1 - shrinkage) * weights + shrinkage * np.eye(len(weights))[preferred_index]
    shrunk_weights[shrunk_weights < _MIN_WEIGHT] = 0
    return shrunk_weights / shrunk_weights.sum()
