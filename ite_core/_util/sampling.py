"""Seed validation, subsampling and chunking of rows."""

import numpy as np

from ite_core._util.arrays import Integers
from ite_core.errors import check_integer

# LightGBM takes a signed 32-bit seed, and each fold adds its index to it.
_MAX_SEED = 2_000_000_000


def check_seed(seed: object) -> int:
    return check_integer("seed", seed, 0, _MAX_SEED)


def subsample_rows(rows: Integers, max_count: int, seed: int) -> Integers:
    """Return `rows`, or a sorted random subset of `max_count` of them if there are more."""
    if len(rows) <= max_count:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_count, replace=False))


def split_into_chunks(rows: np.ndarray, max_size: int) -> list[np.ndarray]:
    """Split `rows` in order into near-equal chunks of at most `max_size`."""
    return np.array_split(rows, len(rows) // max_size + 1)
