"""Tensor operations for forward passes that run on both NumPy and TensorFlow."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ite_core._util.startup import block_import, defer_garbage_collection

Tensor = Any  # a NumPy array or a TensorFlow tensor
Weights = dict[str, Tensor]

# A 0/1 target has a standard deviation of about 0.5. Doubling outputs into logits puts it on the
# scale of a standardised target, so that one set of penalties suits both.
LOGITS_PER_UNIT = 2.0


@cache
def import_tensorflow() -> Any:
    """Import TensorFlow without logging, and single-threaded for a deterministic sum order."""
    for name, value in {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_NUM_INTRAOP_THREADS": "1",
        "TF_NUM_INTEROP_THREADS": "1",
    }.items():
        os.environ.setdefault(name, value)
    # TensorFlow would import Keras and Matplotlib, which take a second and are not used here.
    with defer_garbage_collection(), block_import("keras.src.optimizers"):
        import tensorflow as tf

    # Each architecture is traced once, on purpose, and TensorFlow would warn of retracing.
    tf.get_logger().setLevel("ERROR")
    return tf


@cache
def has_xla() -> bool:
    tf = import_tensorflow()
    try:
        with tf.device("CPU"):
            tf.function(lambda value: value + 1, jit_compile=True, autograph=False)(tf.ones(1))
    except tf.errors.OpError:
        return False
    return True


@dataclass(frozen=True)
class Ops:
    """Operations on `library`, NumPy or TensorFlow. Call it directly where their APIs agree.

    `offset`, of shape (..., 1, arms, targets), is each arm's log-odds of a binary target.
    """

    library: Any
    is_binary: tuple[bool, ...]
    offset: Tensor
    activation: str = "silu"
    apply_dropout: Callable[[Tensor], Tensor] = lambda units: units

    def activate(self, units: Tensor) -> Tensor:
        if self.activation == "relu":
            return self.apply_dropout(self.library.maximum(units, 0.0))
        if self.activation == "elu":
            negative_branch = self.library.exp(self.library.minimum(units, 0.0)) - 1
            return self.apply_dropout(self.library.where(units > 0, units, negative_branch))
        half = 0.5 * units
        return self.apply_dropout(half + half * self.library.tanh(half))

    def sigmoid(self, logits: Tensor) -> Tensor:
        return 0.5 + 0.5 * self.library.tanh(0.5 * logits)

    def softmax(self, logits: Tensor) -> Tensor:
        exponentials = self.library.exp(self.clip(logits, -30.0, 30.0))
        return exponentials / self.sum(exponentials, -1)[..., None]

    def clip(self, values: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self.library.minimum(self.library.maximum(values, low), high)

    def concatenate(self, *tensors: Tensor, axis: int = -1) -> Tensor:
        return self.library.concat(tensors, axis=axis)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        return (np.sum if self.library is np else self.library.reduce_sum)(values, axis)

    def swap_axes(self, values: Tensor, first: int, second: int) -> Tensor:
        order = list(range(len(values.shape)))
        order[first], order[second] = order[second], order[first]
        return self.library.transpose(values, order)

    def split_arm_axis(self, values: Tensor) -> Tensor:
        """Split the last axis into (arms, targets)."""
        *leading_shape, size = values.shape
        target_count = len(self.is_binary)
        return self.library.reshape(values, (*leading_shape, size // target_count, target_count))

    def to_logits(self, outputs: Tensor) -> Tensor:
        return LOGITS_PER_UNIT * outputs + self.offset

    def to_means(self, outputs: Tensor) -> Tensor:
        """Map `outputs`, (..., patients, arms, targets), to means: probabilities if binary."""
        return self.select_by_target_type(lambda: self.sigmoid(self.to_logits(outputs)), outputs)

    def clip_probabilities(self, means: Tensor) -> Tensor:
        """Clip binary targets' means to [0, 1], which sums of effects can exceed."""
        return self.select_by_target_type(lambda: self.clip(means, 0.0, 1.0), means)

    def select_by_target_type(self, binary: Callable[[], Tensor], continuous: Tensor) -> Tensor:
        """Select `binary()` or `continuous` for each target on the last axis, by its type."""
        if not any(self.is_binary):
            return continuous
        return self.library.where(np.array(self.is_binary), binary(), continuous)
