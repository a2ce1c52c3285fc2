"""Gradient-boosting backends. Each returns the array fields of a `Trees` record.

LightGBM is over twice as fast, but on macOS it loads only if Homebrew's OpenMP is installed.
scikit-learn's wheels bundle OpenMP.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ite_core._util.arrays import Floats
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN, Likelihood
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.storage.migrations.lightgbm_text import read_trees

WeightedData = tuple[Floats, Floats, Floats]  # inputs, values and weights

# Shallow, subsampled trees, set by hand; benchmarks/constants_estimators.py tests nearby values.
_LEAF_COUNT = 6
_FEATURE_FRACTION = 0.5
_L2_PENALTY = 1.0
_LIGHTGBM_OBJECTIVES = {GAUSSIAN: "l2", BERNOULLI: "binary"}


@dataclass(frozen=True)
class BoostingTask:
    train: WeightedData
    validation: WeightedData
    likelihood: Likelihood
    baseline: float  # the optimal constant score, which leaf values exclude
    seed: int
    max_rounds: int
    learning_rate: float
    min_leaf_size: int

    @property
    def early_stopping_rounds(self) -> int:
        return max(8, self.max_rounds // 20)


@cache
def select_backend() -> Callable[[BoostingTask], dict[str, Any]]:
    try:
        import_module("lightgbm")
    except OSError, ImportError:
        return fit_with_scikit_learn
    return fit_with_lightgbm


def fit_with_lightgbm(task: BoostingTask) -> dict[str, Any]:
    import lightgbm

    parameters = {
        "objective": _LIGHTGBM_OBJECTIVES[task.likelihood],
        "learning_rate": task.learning_rate,
        "num_leaves": _LEAF_COUNT,
        "min_data_in_leaf": task.min_leaf_size,
        "lambda_l2": _L2_PENALTY,
        "feature_fraction": _FEATURE_FRACTION,
        "seed": task.seed,
        "num_threads": 1,
        "force_col_wise": True,
        "deterministic": True,
        "verbose": -1,
    }
    train, validation = (
        lightgbm.Dataset(
            inputs, values, weight=weights, init_score=np.full(len(values), task.baseline)
        )
        for inputs, values, weights in (task.train, task.validation)
    )
    early_stopping = lightgbm.early_stopping(task.early_stopping_rounds, verbose=False)
    model = lightgbm.train(
        parameters, train, task.max_rounds, [validation], callbacks=[early_stopping]
    )
    # LightGBM estimates a leaf's size from its Hessian, so some have under `min_data_in_leaf` rows.
    return read_trees(model.model_to_string(), MIN_CELL_SIZE)


def fit_with_scikit_learn(task: BoostingTask) -> dict[str, Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    classes = {GAUSSIAN: HistGradientBoostingRegressor, BERNOULLI: HistGradientBoostingClassifier}
    model = classes[task.likelihood](
        learning_rate=task.learning_rate,
        max_iter=task.max_rounds,
        max_leaf_nodes=_LEAF_COUNT,
        min_samples_leaf=task.min_leaf_size,
        l2_regularization=_L2_PENALTY,
        max_features=_FEATURE_FRACTION,
        early_stopping=True,
        n_iter_no_change=task.early_stopping_rounds,
        random_state=task.seed,
    )
    with threadpool_limits(1, user_api="openmp"):  # each fold already runs in its own thread
        model.fit(
            *task.train,
            X_val=task.validation[0],
            y_val=task.validation[1],
            sample_weight_val=task.validation[2],
        )
    tree_count, split_count = model.validation_score_[1:].argmax() + 1, _LEAF_COUNT - 1
    features, thresholds = (
        np.zeros((tree_count, split_count), int),
        np.zeros((tree_count, split_count)),
    )
    children, leaves = (
        np.full((tree_count, split_count, 2), split_count),
        np.zeros((tree_count, _LEAF_COUNT)),
    )
    for tree_index, (predictor,) in enumerate(
        model._predictors[:tree_count]
    ):  # no public API exposes trees
        is_leaf = predictor.nodes["is_leaf"] > 0
        node_indices = np.where(is_leaf, split_count + is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
        leaves[tree_index, : is_leaf.sum()] = predictor.nodes["value"][is_leaf]
        for split_index, node in enumerate(predictor.nodes[~is_leaf]):
            features[tree_index, split_index] = node["feature_idx"]
            thresholds[tree_index, split_index] = node["num_threshold"]
            children[tree_index, split_index] = (
                node_indices[node["left"]],
                node_indices[node["right"]],
            )
    return {"features": features, "thresholds": thresholds, "children": children, "leaves": leaves}
