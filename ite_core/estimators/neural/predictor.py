"""A trained network, evaluated with NumPy only. Its method class supplies the forward pass."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.estimators.neural.backend import Ops, Weights
from ite_core.storage.records import record

_CHUNK_ROWS = 512  # sized so that a chunk's hidden units fit the CPU cache


class ForwardPass(Protocol):
    def predict(self, ops: Ops, weights: Weights, features: Floats) -> Floats: ...

    def compute_representation(self, ops: Ops, weights: Weights, features: Floats) -> Floats: ...


# Each Method subclass registers itself here on import.
FORWARD_PASSES: dict[str, ForwardPass] = {}


@record("network")
class Network:
    method: str
    activation: str
    is_binary: tuple[bool, ...]
    offset: Floats
    weights: dict[str, Floats]

    def predict(self, features: Floats) -> Floats:
        return self._run_forward_pass(FORWARD_PASSES[self.method].predict, features)

    def compute_representation(self, features: Floats) -> Floats:
        """Return the learnt representation of `features`, of shape (patients, units)."""
        return self._run_forward_pass(FORWARD_PASSES[self.method].compute_representation, features)

    def _run_forward_pass(
        self, forward: Callable[[Ops, Weights, Floats], Floats], features: Floats
    ) -> Floats:
        ops = Ops(np, self.is_binary, self.offset, self.activation)
        chunks = np.split(
            np.asarray(features, np.float32), range(_CHUNK_ROWS, len(features), _CHUNK_ROWS)
        )
        return np.concatenate([forward(ops, self.weights, chunk) for chunk in chunks])
