"""Network layers. Each has a layout, which declares its weights, and a forward pass.

Every weight and input has a leading axis of ensemble members in training, but not in prediction.
"""

from dataclasses import dataclass
from itertools import pairwise

from ite_core.estimators.neural.backend import Ops, Tensor, Weights

LINEAR_UNITS = 4  # chosen by trial on the tuning draws; see benchmarks/constants_estimators.py


@dataclass(frozen=True)
class DataShape:
    feature_count: int
    arm_count: int
    is_binary: tuple[bool, ...]

    @property
    def target_count(self) -> int:
        return len(self.is_binary)


@dataclass(frozen=True)
class WeightSpec:
    """A weight initialised as N(`mean`, `std`²). `decay` and `sparsity` scale its L2 and L1."""

    shape: tuple[int, ...]
    std: float = 0.0
    mean: float = 0.0
    decay: float = 0.0
    sparsity: float = 0.0


Layout = dict[str, WeightSpec]


def make_matrix_spec(*shape: int, gain: float = 1.0) -> WeightSpec:
    return WeightSpec(shape, gain / shape[-2] ** 0.5, decay=1.0)


def make_dense_layout(
    name: str, sizes: list[int], copies: tuple[int, ...] = (), last_gain: float = 0.1
) -> Layout:
    """Return the layout of dense layers of `sizes`. `copies` stacks independent networks."""
    layout = {}
    for depth, (input_size, output_size) in enumerate(pairwise(sizes)):
        gain = last_gain if depth == len(sizes) - 2 else 1.0
        layout[f"{name}.{depth}"] = make_matrix_spec(*copies, input_size, output_size, gain=gain)
        layout[f"{name}.{depth}.bias"] = WeightSpec((*copies, 1, output_size))
    return layout


def apply_dense(ops: Ops, weights: Weights, name: str, units: Tensor) -> Tensor:
    """Apply the dense layers called `name`. The last layer has no activation."""
    depth = 0
    while (layer := f"{name}.{depth}") in weights:
        units = (ops.activate(units) if depth else units) @ weights[layer]
        units += weights[f"{layer}.bias"]
        depth += 1
    return units


def remove_shortcuts(layout: Layout) -> Layout:
    """Remove gates and skip connections from `layout`. Forward passes omit the absent weights."""
    shortcuts = (".gate", ".skip", ".shared")
    return {name: weight for name, weight in layout.items() if not name.endswith(shortcuts)}


def make_body_layout(
    name: str, input_size: int, layer_count: int, unit_count: int, copies: tuple[int, ...] = ()
) -> Layout:
    return make_dense_layout(
        name, [input_size, *[unit_count] * layer_count], copies, last_gain=1.0
    ) | {
        f"{name}.gate": WeightSpec((*copies, input_size, 1), mean=1.0, sparsity=1.0),
        f"{name}.skip": make_matrix_spec(*copies, input_size, LINEAR_UNITS),
    }


def apply_body(ops: Ops, weights: Weights, name: str, features: Tensor) -> Tensor:
    """Return the representation: dense and linear units of the gated features, concatenated."""
    if f"{name}.gate" not in weights:
        return ops.activate(apply_dense(ops, weights, name, features))
    # Gating the first weights equals gating the features, and saves the gradient of one product.
    gate = weights[f"{name}.gate"]
    gated = weights | {f"{name}.0": gate * weights[f"{name}.0"]}
    nonlinear = ops.activate(apply_dense(ops, gated, name, features))
    return ops.concatenate(nonlinear, features @ (gate * weights[f"{name}.skip"]))


def make_heads_layout(
    name: str, input_size: int, layer_count: int, unit_count: int, shape: DataShape
) -> Layout:
    head_count = shape.arm_count * shape.target_count
    return make_dense_layout(name, [input_size, *[unit_count] * layer_count, 1], (head_count,)) | {
        f"{name}.shared": make_matrix_spec(input_size, shape.target_count, gain=0.1),
        f"{name}.skip": make_matrix_spec(input_size, head_count, gain=0.1),
    }


def apply_heads(ops: Ops, weights: Weights, name: str, representation: Tensor) -> Tensor:
    """Return a linear baseline shared by the arms, plus one head for each arm and target."""
    head_outputs = ops.swap_axes(
        apply_dense(ops, weights, name, representation[..., None, :, :])[..., 0], -1, -2
    )
    if f"{name}.skip" not in weights:
        return ops.split_arm_axis(head_outputs)
    head_outputs = head_outputs + representation @ weights[f"{name}.skip"]
    return (
        ops.split_arm_axis(head_outputs)
        + (representation @ weights[f"{name}.shared"])[..., None, :]
    )


def make_tower_layout(
    name: str,
    sizes: tuple[int, ...],
    input_size: int,
    output_size: int,
    copies: tuple[int, ...] = (),
) -> Layout:
    """Return a tower's layout. `sizes` is body layers, units and width, head layers and units."""
    body_layers, body_units, width, head_layers, head_units = sizes
    return (
        make_body_layout(f"{name}.body", input_size, body_layers, body_units, copies)
        | make_dense_layout(
            f"{name}.head", [width, *[head_units] * head_layers, output_size], copies
        )
        | {f"{name}.skip": make_matrix_spec(*copies, width, output_size, gain=0.1)}
    )


def apply_tower(ops: Ops, weights: Weights, name: str, features: Tensor) -> Tensor:
    """Apply a tower: an independent network of one body and one head."""
    representation = apply_body(ops, weights, f"{name}.body", features)
    nonlinear = apply_dense(ops, weights, f"{name}.head", representation)
    if f"{name}.skip" not in weights:
        return nonlinear
    return nonlinear + representation @ weights[f"{name}.skip"]


def apply_towers(ops: Ops, weights: Weights, name: str, features: Tensor) -> Tensor:
    """Apply stacked towers to the same features, giving (..., patients, copies, outputs)."""
    return ops.swap_axes(apply_tower(ops, weights, name, features[..., None, :, :]), -2, -3)
