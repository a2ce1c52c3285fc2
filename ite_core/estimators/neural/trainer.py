"""Vectorised training: each (penalty strength, split) pair is a member on a leading axis."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil, prod

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.progress import Progress, ProgressUpdate, scale_progress
from ite_core.estimators.contract import FitResult, Sample, Split, TrainingDivergedError
from ite_core.estimators.neural.backend import Tensor, Weights, has_xla, import_tensorflow
from ite_core.estimators.neural.layers import DataShape
from ite_core.estimators.neural.loop import (
    ADAM_BETA_1,
    ADAM_BETA_2,
    compile_round,
    flatten_attribute,
    unflatten_weights,
)
from ite_core.estimators.neural.predictor import Network
from ite_core.estimators.neural.trainable import Trainable

# Limits on run time, set by hand.
_STEPS_PER_ROUND = 50  # steps between evaluations on the validation rows
_MAX_VALIDATION_ROWS = 2048
# Set by hand. Larger studies use a lower learning rate, or gradient noise would mask weak signals.
_LARGE_STUDY_SIZE = 5000
# Chosen by trial on the tuning draws; benchmarks/constants_estimators.py tests nearby values.
_SMALL_STUDY_SIZE = 1000  # patients; larger studies get more steps
_SIZE_EXPONENT = 0.3
_PENALTY_RATIO = 3.0
_INITIAL_VARIANCE = 0.1  # low, so that the penalties zero no gate at the start of training
_MIN_VARIANCE = 0.003  # so that a noiseless target cannot dominate the loss


def train_networks(
    method: Trainable, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
) -> FitResult:
    shape = DataShape(sample.features.shape[1], sample.arm_count, sample.is_binary)
    members = _EnsembleMembers(method, sample, splits, seed)
    stages = method.stages(shape)
    weights: Weights = {}
    loss_curves: dict[str, list[float]] = {}
    for stage_index in range(len(stages)):
        stage_progress = scale_progress(
            progress, stage_index / len(stages), (stage_index + 1) / len(stages)
        )
        with import_tensorflow().device("CPU"):
            stage_weights, scores = _train_stage(
                method, shape, stage_index, members, weights, loss_curves, stage_progress
            )
        weights |= stage_weights
    saved_weights = {
        name: value for name, value in weights.items() if not name.startswith(method.SCAFFOLD)
    }
    networks = [
        Network(
            method.NAME,
            method.activation,
            sample.is_binary,
            members.offset[member],
            {name: value[member].copy() for name, value in saved_weights.items()},
        )
        for member in _select_members(scores, splits)
    ]
    return FitResult(networks, {"losses": loss_curves})


class _EnsembleMembers:
    """Each member's rows and random generator. Members are ordered by penalty, then by split."""

    def __init__(self, method: Trainable, sample: Sample, splits: Sequence[Split], seed: int):
        self.sample = sample
        self.splits = list(splits) * method.penalties
        self.rngs = np.random.default_rng(seed).spawn(len(self.splits))
        exponents = np.arange(method.penalties) - (method.penalties - 1) / 2
        self.penalty_strength = np.repeat(_PENALTY_RATIO**exponents, len(splits))
        self.train_size = np.array([len(split.train_rows) for split in self.splits], np.float32)
        self.arm = np.eye(sample.arm_count, dtype=np.float32)[sample.arm]
        self.propensity = sample.propensity.astype(np.float32)
        self.arm_proportions = np.stack(
            [self.arm[split.train_rows].mean(0)[None] for split in self.splits]
        )
        self.offset = np.stack(
            [self._compute_log_odds(split.train_rows)[None] for split in self.splits]
        )

    def _compute_log_odds(self, rows: Integers) -> Floats:
        arm, weights = self.arm[rows].T, self.sample.weights[rows]
        events = arm @ (weights * self.sample.values[rows] * np.array(self.sample.is_binary))
        return np.log((events + 0.5) / (arm @ weights - events + 0.5)).astype(np.float32)

    def gather_rows(self, rows: Integers) -> dict[str, Floats]:
        columns = {
            "features": self.sample.features,
            "arm": self.arm,
            "values": self.sample.values,
            "weights": self.sample.weights,
            "propensity": self.propensity,
        }
        return {name: column.take(rows, 0) for name, column in columns.items()}

    def draw_normal(self, *shape: int, axis: int = 0) -> Floats:
        draws = [rng.standard_normal(shape, np.float32) for rng in self.rngs]
        return np.stack(draws, axis)

    def gather_validation_rows(self, noise_size: int) -> dict[str, Floats]:
        """Return validation rows, padded so that studies of similar size share a compiled loop."""
        member_rows = [
            rng.permutation(split.validation_rows)[:_MAX_VALIDATION_ROWS]
            for split, rng in zip(self.splits, self.rngs, strict=True)
        ]
        counts = np.array([len(indices) for indices in member_rows])
        padded_length = 160 * ceil(max(counts.max(), 1) / 160)
        is_real = (np.arange(padded_length) < counts[:, None])[..., None]
        rows = self.gather_rows(
            np.stack([np.resize(indices, padded_length) for indices in member_rows])
        )
        rows["arm"] *= is_real
        rows["weights"] *= is_real
        return rows | {"noise": np.zeros((len(member_rows), padded_length, noise_size), np.float32)}

    def generate_batches(self, batch_size: int, noise_size: int) -> Iterator[dict[str, Floats]]:
        """Yield training rows for each round, of shape (steps, members, batch_size, ...)."""
        streams = [
            _generate_shuffled_rows(split.train_rows, (_STEPS_PER_ROUND, batch_size), rng)
            for split, rng in zip(self.splits, self.rngs, strict=True)
        ]
        for rows in zip(*streams, strict=True):
            draws = self.draw_normal(_STEPS_PER_ROUND, batch_size, noise_size, axis=1)
            yield self.gather_rows(np.stack(rows, 1)) | {"noise": draws}


def _generate_shuffled_rows(
    rows: Integers, shape: tuple[int, int], rng: np.random.Generator
) -> Iterator[Integers]:
    """Yield arrays of `shape` from an endless sequence of permutations of `rows`."""
    buffer, element_count = rows[:0], prod(shape)
    while True:
        while len(buffer) < element_count:
            buffer = np.concatenate([buffer, rng.permutation(rows)])
        yield buffer[:element_count].reshape(shape)
        buffer = buffer[element_count:]


def _train_stage(
    method: Trainable,
    shape: DataShape,
    stage_index: int,
    members: _EnsembleMembers,
    frozen_weights: Weights,
    loss_curves: dict[str, list[float]],
    progress: Progress,
) -> tuple[Weights, Floats]:
    """Return each member's weights at its best validation score, and that score."""
    tf, stage = import_tensorflow(), method.stages(shape)[stage_index]
    patient_count = len(members.arm)
    step_multiplier = max(1, patient_count / _SMALL_STUDY_SIZE) ** _SIZE_EXPONENT
    round_count = ceil(method.steps * stage.step_fraction * step_multiplier / _STEPS_PER_ROUND)
    # The lasso rate: an irrelevant feature's spurious correlation decreases as 1 / sqrt(n).
    penalty_scale = (members.penalty_strength / np.sqrt(members.train_size))[:, None].astype(
        np.float32
    )
    fixed: dict[str, Tensor] = {
        "continuous_settings": method.get_continuous_settings(),
        "earlier": frozen_weights,
        "offset": members.offset,
        "shares": members.arm_proportions,
        "size": members.train_size,
        "decay": method.decay * penalty_scale,
        "sparsity": method.sparsity * penalty_scale,
        "stop": members.gather_validation_rows(stage.noise_size),
    }
    fixed = tf.nest.map_structure(tf.constant, fixed)
    sizes = tuple(fixed["stop"]["arm"].shape)
    run_round = compile_round(method.to_structure(), shape, stage_index, sizes, has_xla())

    initial_std = flatten_attribute(stage.layout, "std")
    best_weights = flatten_attribute(stage.layout, "mean") + initial_std * members.draw_normal(
        len(initial_std)
    )
    best_score = np.full(len(best_weights), np.inf)
    state = [tf.constant(best_weights), tf.zeros_like(best_weights), tf.zeros_like(best_weights)]
    variance = np.full((len(best_weights), shape.target_count), _INITIAL_VARIANCE, np.float32)
    peak_rate = method.learning_rate / max(1, patient_count / _LARGE_STUDY_SIZE) ** _SIZE_EXPONENT
    rates = _compute_learning_rates(peak_rate, round_count * _STEPS_PER_ROUND).reshape(
        round_count, _STEPS_PER_ROUND
    )
    seeds = members.rngs[0].integers(2**31, size=rates.shape, dtype=np.int32)
    for round_index, rows in enumerate(
        islice(members.generate_batches(method.batch_size, stage.noise_size), round_count)
    ):
        steps = {"rows": rows, "rate": rates[round_index], "seed": seeds[round_index]}
        noise_variance = (
            variance if method.weigh_by_noise else np.full_like(variance, method.FIXED_VARIANCE)
        )
        state, errors = run_round(state, noise_variance, fixed, steps)
        training, held_out = (error.numpy() for error in errors)
        if not np.isfinite(training + held_out).all():
            raise TrainingDivergedError(
                f"{method.NAME}'s training diverged. Lower its learning_rate, or use its defaults."
            )
        # An error of exactly zero means that the target is missing in every validation row.
        variance = np.where(held_out > 0, held_out + _MIN_VARIANCE, np.ones_like(variance))
        score = np.log(variance).sum(1)
        is_improved = score <= best_score
        best_weights[is_improved], best_score[is_improved] = (
            state[0].numpy()[is_improved],
            score[is_improved],
        )
        for name, values in {"training": training, "held out": held_out}.items():
            loss_curves.setdefault(f"{stage.name}, {name}", []).append(float(values.sum(1).mean()))
        curves_snapshot = {name: list(curve) for name, curve in loss_curves.items()}
        progress(
            ProgressUpdate("Training networks", (round_index + 1) / round_count, curves_snapshot)
        )
    return unflatten_weights(np, stage.layout, best_weights), best_score


def _compute_learning_rates(peak_rate: float, step_count: int) -> Floats:
    """Return cosine-decayed learning rates, multiplied by Adam's bias correction."""
    step = np.arange(1, step_count + 1)
    correction = np.sqrt(1 - ADAM_BETA_2**step) / (1 - ADAM_BETA_1**step)
    return (peak_rate * correction * (1 + np.cos(np.pi * step / step_count)) / 2).astype(np.float32)


def _select_members(scores: Floats, splits: Sequence[Split]) -> list[int]:
    """Return each split's member index at the penalty with the lowest total score."""
    penalty_index = int(scores.reshape(-1, len(splits)).sum(axis=1).argmin())
    return [penalty_index * len(splits) + split_index for split_index in range(len(splits))]
