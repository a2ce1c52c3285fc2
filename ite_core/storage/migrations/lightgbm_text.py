"""A parser for LightGBM's text format, in which version-1 model files hold their trees."""

from typing import Any

import numpy as np

_MAX_SPLITS = 7


def read_trees(text: str, min_leaf_rows: int = 0) -> dict[str, Any]:
    """Return the fields of a `trees` record. Leaves with under `min_leaf_rows` rows get value 0.

    The text's other contents, such as each feature's minimum and maximum, are discarded.
    """
    header, *blocks = (
        dict(line.split("=", 1) for line in part.splitlines() if "=" in line)
        for part in str(text).partition("end of trees")[0].split("\nTree=")
    )
    split_count = max(1, *(int(block["num_leaves"]) - 1 for block in blocks))
    if split_count > _MAX_SPLITS or len(blocks) != len(header["tree_sizes"].split()):
        raise ValueError(
            f"LightGBM text is damaged: {len(blocks)} trees of up to {split_count} splits; "
            f"expected one tree for each of tree_sizes, of at most {_MAX_SPLITS} splits."
        )

    def read_field(name: str, width: int, padding: int = 0) -> np.ndarray:
        rows = [block[name].split() for block in blocks]
        return np.array([row + [padding] * (width - len(row)) for row in rows], dtype=float)

    # A negative child is a leaf, counted from −1.
    children = np.stack(
        [read_field(f"{side}_child", split_count, -1) for side in ("left", "right")], 2
    )
    exact_thresholds = read_field("threshold", split_count)
    # Features are float32, so the float32 at or below a threshold divides them in the same way.
    thresholds = exact_thresholds.astype(np.float32)
    return {
        "width": int(header["max_feature_idx"]) + 1,
        "features": read_field("split_feature", split_count).astype(int),
        "thresholds": np.where(
            thresholds > exact_thresholds, np.nextafter(thresholds, -np.inf), thresholds
        ),
        "children": np.where(children < 0, split_count - 1 - children, children).astype(int),
        "leaves": read_field("leaf_value", split_count + 1)
        * (read_field("leaf_count", split_count + 1) >= min_leaf_rows),
    }
