"""Boosted trees, stored as arrays and evaluated with NumPy only."""

from functools import cached_property

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.estimators.classical.boosters import BoostingTask, WeightedData, select_backend
from ite_core.numerics.likelihood import Likelihood
from ite_core.privacy.aggregates import MIN_CELL_SIZE, compute_cut_points
from ite_core.storage.records import record

_MAX_CUT_POINTS = 62  # for each feature; limits run time, set by hand
_MAX_SPLITS = 7  # for each tree, whose lookup table has 2**splits entries
_CHUNK_CELLS = 100_000  # trees × rows in one prediction chunk, sized to fit the CPU cache


@record("trees")
class Trees:
    """A sum of small trees. Each has nodes 0 to splits − 1, and then its leaves.

    A row goes to a node's second child if its feature is above the threshold.
    """

    width: int  # number of input columns
    features: Integers  # (trees, splits)
    thresholds: Floats  # (trees, splits), float32
    children: Integers  # (trees, splits, 2)
    leaves: Floats  # (trees, splits + 1)

    def __post_init__(self) -> None:
        """Validate the arrays, so that a corrupt file fails on loading and never predicts."""
        arrays = self.features, self.thresholds, self.children, self.leaves
        tree_count, split_count = np.shape(self.features)
        expected_shapes = [
            (tree_count, split_count),
            (tree_count, split_count),
            (tree_count, split_count, 2),
            (tree_count, split_count + 1),
        ]
        if not (
            all(isinstance(array, np.ndarray) for array in arrays)
            and [array.dtype.kind for array in arrays] == list("ifif")
            and [array.shape for array in arrays] == expected_shapes
            and tree_count > 0 < split_count <= _MAX_SPLITS
            and 0 <= self.features.min() <= self.features.max() < self.width
            and (self.children > np.arange(split_count)[:, None]).all()
            and self.children.max() <= 2 * split_count
            and np.isfinite(self.thresholds).all()
            and np.isfinite(self.leaves).all()
        ):
            raise ValueError(
                "Trees has corrupt features, thresholds, children or leaves: "
                f"shapes {[np.shape(array) for array in arrays]}, expected {expected_shapes}, "
                "with finite values and indices in range."
            )

    def predict_scores(self, inputs: Floats) -> Floats:
        """Return the sum of leaf values for each row: log-odds for a binary target.

        Trees are not traversed. The outcomes of a tree's split conditions form the bits of an
        index into a lookup table of leaf values.
        """
        features, thresholds, condition_indices = self._conditions
        columns = np.ascontiguousarray(inputs.T, dtype=np.float32)
        tree_count, table_size = self._lookup_table.shape
        offsets = table_size * np.arange(tree_count)[:, None]
        scores, chunk_size = np.empty(len(inputs)), max(_CHUNK_CELLS // tree_count, 64)
        for start in range(0, len(inputs), chunk_size):
            is_above = (columns[features, start : start + chunk_size] > thresholds).view(np.uint8)
            leaf_code = is_above[condition_indices[-1]]
            for condition_index in condition_indices[-2::-1]:
                leaf_code += leaf_code
                leaf_code += is_above[condition_index]
            scores[start : start + chunk_size] = self._lookup_table.take(offsets + leaf_code).sum(
                axis=0
            )
        return scores

    @cached_property
    def _conditions(self) -> tuple[Integers, Floats, Integers]:
        """The unique (feature, threshold) conditions, and each split's index into them."""
        pairs, condition_indices = np.unique(
            self.features + 1j * self.thresholds, return_inverse=True
        )
        return (
            pairs.real.astype(int),
            pairs.imag.astype(np.float32)[:, None],
            condition_indices.T.copy(),
        )

    @cached_property
    def _lookup_table(self) -> Floats:
        tree_count, split_count = self.features.shape
        leaf_code = np.arange(2**split_count)
        node = np.zeros((tree_count, len(leaf_code)), dtype=int)
        for split in range(split_count):  # children come after their parents
            node = np.where(node == split, self.children[:, split, (leaf_code >> split) & 1], node)
        return np.take_along_axis(self.leaves, node - split_count, axis=1)


def fit_trees(
    train: WeightedData,
    validation: WeightedData,
    likelihood: Likelihood,
    seed: int,
    rounds: int,
    learning_rate: float = 0.1,
    min_data_in_leaf: int = MIN_CELL_SIZE,
) -> Trees:
    """Fit gradient boosting (Friedman 2001) of squared error or log loss, with early stopping.

    The backend receives bin indices only, so every threshold is a cut point and discloses no
    patient's value.
    """
    inputs, values, weights = train
    mean = np.average(values, weights=weights).item()
    baseline = likelihood.apply_link(mean)
    cuts = [
        compute_cut_points(column, _MAX_CUT_POINTS)
        for column in inputs.T.astype(np.float32, order="C")
    ]
    cut_table = np.zeros((len(cuts), _MAX_CUT_POINTS), dtype=np.float32)
    for row, points in zip(cut_table, cuts, strict=True):
        row[: len(points)] = points

    def bin_inputs(rows: WeightedData) -> WeightedData:
        columns = rows[0].T.astype(np.float32, order="C")
        for column, points in zip(columns, cuts, strict=True):
            column[:] = points.searchsorted(column)
        return columns.T, *rows[1:]

    if np.ptp(values) == 0 or not any(map(len, cuts)):  # neither backend accepts constant data
        root = np.zeros((1, 1), dtype=int)
        return Trees(
            len(cuts), root, 0.0 * root, np.ones((1, 1, 2), int), np.full((1, 2), baseline)
        )
    task = BoostingTask(
        bin_inputs(train),
        bin_inputs(validation),
        likelihood,
        baseline,
        seed,
        rounds,
        learning_rate,
        min_data_in_leaf,
    )
    arrays_by_field = select_backend()(task)
    arrays_by_field["leaves"][0] += baseline
    thresholds = cut_table[arrays_by_field["features"], arrays_by_field["thresholds"].astype(int)]
    return Trees(
        len(cuts),
        arrays_by_field["features"],
        thresholds,
        arrays_by_field["children"],
        arrays_by_field["leaves"],
    )
