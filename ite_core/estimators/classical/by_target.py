"""Apply a single-target, single-split learner to every target and split."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.parallel import map_in_threads
from ite_core._util.sampling import subsample_rows
from ite_core.estimators.contract import Predictor, Sample, Split
from ite_core.privacy.aggregates import can_support_slope
from ite_core.storage.records import record

# Arguments: the training sample, the validation sample and a seed. Both samples have one target.
Learner = Callable[[Sample, Sample, int], Predictor]

_MIN_ROW_LIMIT = 5000


@record("by-target")
class PerTargetPredictor:
    parts: tuple[Predictor, ...]

    def predict(self, features: Floats) -> Floats:
        return np.concatenate([predictor.predict(features) for predictor in self.parts], axis=2)


def compute_row_limit(max_cells: int, sample: Sample) -> int:
    """Return the row limit implied by `max_cells`, a limit on rows × features."""
    return max(max_cells // sample.features.shape[1], _MIN_ROW_LIMIT)


def select_target_rows(
    sample: Sample, rows: Integers, target: int, max_rows: int, seed: int
) -> Sample:
    """Return a single-target sample of at most `max_rows` of the `rows` where it is observed."""
    rows = subsample_rows(rows[sample.weights[rows, target] > 0], max_rows, seed)
    return Sample(
        sample.features[rows],
        sample.arm[rows],
        sample.values[rows, target, None],
        sample.weights[rows, target, None],
        (sample.likelihoods[target],),
        sample.propensity[rows],
    )


def fit_per_target(
    learner: Learner, sample: Sample, splits: Sequence[Split], seed: int, max_rows: int = 200_000
) -> list[Predictor]:
    def fit_one(job: tuple[int, int]) -> Predictor:
        split_index, target = job
        train = select_target_rows(
            sample, splits[split_index].train_rows, target, max_rows, seed + split_index
        )
        # A feature with enough support in the study may still be too rare in these rows.
        train = replace(train, features=train.features * can_support_slope(train.features))
        validation = select_target_rows(
            sample, splits[split_index].validation_rows, target, max_rows // 4, seed + split_index
        )
        return learner(train, validation if len(validation.arm) else train, seed + split_index)

    predictors = iter(
        map_in_threads(fit_one, product(range(len(splits)), range(sample.target_count)))
    )
    return [
        PerTargetPredictor(tuple(next(predictors) for _ in range(sample.target_count)))
        for _ in splits
    ]
