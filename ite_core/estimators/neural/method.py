"""The base class of the neural estimators: a shared body and one head for each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Interval

from ite_core._util.progress import Progress
from ite_core.estimators.contract import FitResult, Sample, Split
from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.neural.predictor import FORWARD_PASSES
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.neural.trainable import Stage, Trainable
from ite_core.estimators.neural.trainer import train_networks
from ite_core.estimators.settings import UnitCount

SearchSpace = dict[str, list | tuple]


@dataclass(frozen=True)
class Method(Trainable):
    """Base class of a neural estimator. Override `layout`, `outputs` and `loss`, or `stages`.

    In the subclasses' formulas Φ is the representation, h_a the head of arm a, e_a the propensity
    and L the factual loss: the negative log likelihood of Y under h_A(Φ(X)). Every method
    estimates E[Y(a) | X] only under unconfoundedness and positivity.

    Parameters
    ----------
    body_layers, body_units : int
        Depth and width of the body.
    head_layers, head_units : int
        Depth and width of each head, decoder and discriminator.
    shortcuts : bool
        Whether to include the feature gates, the linear units and the heads' skip connections.

    Attributes
    ----------
    SPACE : dict
        The tuning search space: a list of choices, or a (low, high) range, for each setting.
    SCAFFOLD : tuple of str
        Name prefixes of training-only weights, which are not saved.

    See Also
    --------
    Trainable : The optimiser's settings, which are inherited.
    """

    PRESETS: ClassVar[Presets] = make_presets()
    SPACE: ClassVar[SearchSpace] = {
        "body_layers": [1, 2, 3],
        "body_units": [16, 32, 64],
        "head_layers": [1, 2],
        "head_units": [8, 16, 32],
        "batch_size": [32, 64, 128],
        "learning_rate": (0.003, 0.05),
        "sparsity": (0.1, 2.0),
        "decay": (0.03, 1.0),
    }

    body_layers: Annotated[int, Interval(ge=1, le=8)] = 2
    body_units: UnitCount = 32
    head_layers: Annotated[int, Interval(ge=0, le=8)] = 1
    head_units: UnitCount = 16
    shortcuts: bool = True

    def __init_subclass__(cls) -> None:
        """Register the subclass under its module's name, which stored networks refer to."""
        cls.NAME = cls.__module__.rpartition(".")[2].replace("_", "-")
        FORWARD_PASSES[cls.NAME] = cls

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        return train_networks(self, sample, splits, seed, progress)

    def stages(self, shape: DataShape) -> list[Stage]:
        """Return the training stages, in order.

        Parameters
        ----------
        shape : DataShape
            The numbers of features, arms and targets.

        Returns
        -------
        list of Stage
            By default, one stage that trains `layout` by `loss`.
        """
        return [
            Stage(
                "Outcomes",
                self.layout(shape),
                self.loss,
                self.compute_errors,
                self.get_noise_size(shape),
            )
        ]

    def get_noise_size(self, shape: DataShape) -> int:
        return 0

    def layout(self, shape: DataShape) -> Layout:
        """Declare the network's weights.

        Parameters
        ----------
        shape : DataShape
            The numbers of features, arms and targets.

        Returns
        -------
        dict of str to WeightSpec
            Each weight's shape, initialisation and penalties, by name.
        """
        return self.make_body_layout("body", shape.feature_count) | self.make_heads_layout(
            "heads", self.representation_size, shape
        )

    @property
    def representation_size(self) -> int:
        return self.body_units + layers.LINEAR_UNITS * self.shortcuts

    def make_body_layout(self, name: str, input_size: int, copies: tuple[int, ...] = ()) -> Layout:
        sizes = (self.body_layers, self.body_units)
        return self._filter_shortcuts(layers.make_body_layout(name, input_size, *sizes, copies))

    def make_heads_layout(self, name: str, input_size: int, shape: DataShape) -> Layout:
        sizes = (self.head_layers, self.head_units)
        return self._filter_shortcuts(layers.make_heads_layout(name, input_size, *sizes, shape))

    def make_tower_layout(
        self, name: str, input_size: int, output_size: int, copies: tuple[int, ...] = ()
    ) -> Layout:
        sizes = (
            self.body_layers,
            self.body_units,
            self.representation_size,
            self.head_layers,
            self.head_units,
        )
        return self._filter_shortcuts(
            layers.make_tower_layout(name, sizes, input_size, output_size, copies)
        )

    def _filter_shortcuts(self, layout: Layout) -> Layout:
        return layout if self.shortcuts else layers.remove_shortcuts(layout)

    def make_dense_layout(self, name: str, input_size: int, output_size: int) -> Layout:
        """Return the layout of a dense network with a head's depth and width."""
        return layers.make_dense_layout(
            name, [input_size, *[self.head_units] * self.head_layers, output_size]
        )

    @classmethod
    def compute_representation(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return layers.apply_body(ops, weights, "body", features)

    @classmethod
    def outputs(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        """Run the forward pass.

        Parameters
        ----------
        ops : Ops
            NumPy or TensorFlow operations.
        weights : dict of str to tensor
            The weights that `layout` declares.
        features : tensor of shape (..., patients, features)
            The encoded covariates.

        Returns
        -------
        tensor of shape (..., patients, arms, targets)
            The outputs, before binary targets are mapped to probabilities.
        """
        return layers.apply_heads(
            ops, weights, "heads", cls.compute_representation(ops, weights, features)
        )

    @classmethod
    def predict(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return ops.to_means(cls.outputs(ops, weights, features))

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        """Return the training loss, excluding the L1 and L2 penalties.

        Parameters
        ----------
        weights : dict of str to tensor
            The current weights, with a leading axis of ensemble members.
        batch : TrainingBatch
            Each member's training rows.

        Returns
        -------
        tensor of shape (members,)
            By default, the negative log likelihood of the factual outcomes.
        """
        return batch.compute_likelihood_loss(self.compute_errors(weights, batch))

    def compute_errors(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        return batch.compute_errors(self.outputs(batch.ops, weights, batch.features))
