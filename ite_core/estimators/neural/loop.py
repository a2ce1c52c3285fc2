"""The compiled training loop: one round of Adam steps for all members, then their errors."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import count
from math import prod
from typing import Any

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.estimators.neural.backend import Ops, Tensor, Weights, import_tensorflow
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.neural.trainable import Trainable

ADAM_BETA_1, ADAM_BETA_2 = 0.9, 0.99  # set by hand, for short runs


def flatten_attribute(layout: Layout, attribute: str) -> Floats:
    """Return `attribute` of each WeightSpec, repeated for every element of the flat vector."""
    values = [getattr(weight, attribute) for weight in layout.values()]
    sizes = [prod(weight.shape) for weight in layout.values()]
    return np.repeat(np.array(values, np.float32), sizes)


def unflatten_weights(library: Any, layout: Layout, flat_weights: Tensor) -> Weights:
    weights, start = {}, 0
    for name, weight in layout.items():
        end = start + prod(weight.shape)
        weights[name] = library.reshape(
            flat_weights[:, start:end], (flat_weights.shape[0], *weight.shape)
        )
        start = end
    return weights


@lru_cache(maxsize=24)
def compile_round(
    structure: Trainable, shape: DataShape, stage_index: int, sizes: tuple[int, ...], use_xla: bool
) -> Callable[..., Tensor]:
    """Return the compiled round. Continuous settings are tensors, so new values do not retrace.

    `sizes` is only a cache key: each entry then holds one trace, so `maxsize` bounds the traces.
    """
    tf = import_tensorflow()

    def run_round(
        state: Tensor, variance: Tensor, fixed: dict[str, Tensor], steps: dict[str, Tensor]
    ) -> Tensor:
        method = replace(structure, **fixed["continuous_settings"])
        stage = method.stages(shape)[stage_index]
        ops = Ops(tf, shape.is_binary, fixed["offset"], method.activation)
        decay, sparsity = (flatten_attribute(stage.layout, name) for name in ("decay", "sparsity"))

        def make_batch(ops: Ops, rows: dict[str, Tensor]) -> TrainingBatch:
            return TrainingBatch(
                ops,
                **rows,
                arm_proportions=fixed["shares"],
                train_size=fixed["size"],
                variance=variance,
            )

        def run_step(
            step_index: Tensor, flat_weights: Tensor, first_moment: Tensor, second_moment: Tensor
        ) -> Tensor:
            step_inputs = tf.nest.map_structure(lambda series: tf.gather(series, step_index), steps)
            training_ops = (
                replace(ops, apply_dropout=_make_dropout(method.dropout, step_inputs["seed"]))
                if structure.dropout
                else ops
            )
            weights = unflatten_weights(tf, stage.layout, flat_weights)
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss = stage.loss(
                    fixed["earlier"] | weights, make_batch(training_ops, step_inputs["rows"])
                )
            gradients = tape.gradient(loss, list(weights.values()), unconnected_gradients="zero")
            gradient = tf.concat(
                [tf.reshape(part, (flat_weights.shape[0], -1)) for part in gradients], 1
            )
            gradient += fixed["decay"] * decay * flat_weights + fixed[
                "sparsity"
            ] * sparsity * tf.sign(flat_weights)
            first_moment += (1 - ADAM_BETA_1) * (gradient - first_moment)
            second_moment += (1 - ADAM_BETA_2) * (tf.square(gradient) - second_moment)
            flat_weights -= (
                step_inputs["rate"] * first_moment * tf.math.rsqrt(second_moment + 1e-12)
            )
            return step_index + 1, flat_weights, first_moment, second_moment

        step_count = steps["rate"].shape[0]
        _, *state = tf.while_loop(
            lambda step_index, *_: step_index < step_count, run_step, (0, *state)
        )
        weights = fixed["earlier"] | unflatten_weights(tf, stage.layout, state[0])
        last_rows = {name: column[-1] for name, column in steps["rows"].items()}
        return state, [
            stage.compute_errors(weights, make_batch(ops, rows))
            for rows in (last_rows, fixed["stop"])
        ]

    return tf.function(run_round, jit_compile=use_xla, autograph=False)


def _make_dropout(rate: Tensor, seed: Tensor) -> Callable[[Tensor], Tensor]:
    tf, layer_counter = import_tensorflow(), count()

    def apply_dropout(units: Tensor) -> Tensor:
        draws = tf.random.stateless_uniform(units.shape, tf.stack([seed, next(layer_counter)]))
        return tf.where(draws < rate, 0.0, units / (1 - rate))

    return apply_dropout
