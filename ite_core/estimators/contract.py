"""The estimator interface: its input, output and protocols.

Encoding, scaling, folds, validation, intervals and explanations are the caller's responsibility.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core._util.progress import Progress
from ite_core.errors import InputError
from ite_core.numerics.likelihood import BERNOULLI, Likelihood
from ite_core.outcomes.survival.follow_up import Timeline

_MAX_CHECKED_ROWS = 100


@dataclass(frozen=True)
class Sample:
    """An encoded study. Arms are ordered by size, so an estimator cannot identify the comparator.

    A continuous target is centred within each arm and scaled to unit standard deviation. A binary
    target is 0 or 1. A missing target has value 0 and weight 0.
    """

    features: Floats  # (patients, features), float32, centred
    arm: Integers  # (patients,)
    values: Floats  # (patients, targets), float32
    weights: Floats  # (patients, targets), float32, about 1 where the target is observed
    likelihoods: tuple[Likelihood, ...]  # for each target
    propensity: Floats  # (patients, arms), cross-fitted
    target_names: tuple[str, ...] = ()  # used only in progress reports and `FitResult.details`
    # By index of censored target: the follow-up, and the scaled (arms, steps + 1) payoffs of an
    # event in each time step and of no event. `values` and `weights` already adjust for censoring.
    timelines: Mapping[int, tuple[Timeline, Floats]] = field(default_factory=dict)

    @property
    def arm_count(self) -> int:
        return self.propensity.shape[1]

    @property
    def target_count(self) -> int:
        return len(self.likelihoods)

    @property
    def is_binary(self) -> tuple[bool, ...]:
        """A mask of the Bernoulli targets, for a method that fits all targets at once."""
        return tuple(likelihood == BERNOULLI for likelihood in self.likelihoods)


@dataclass(frozen=True)
class Split:
    """Row indices for one predictor: training rows, and validation rows for stopping or tuning.

    Tuned quantities, such as stacking weights, may be shared between an estimator's splits.
    """

    train_rows: Integers
    validation_rows: Integers


class Predictor(Protocol):
    """One split's fitted model.

    A model file can hold only a `@record`, which must predict without TensorFlow and store no
    patient-level data. Any other predictor works in memory.
    """

    def predict(self, features: Floats) -> Floats:
        """Return conditional means of shape (patients, arms, targets), on the sample's scale.

        The mean of a binary target is a probability.
        """


@dataclass(frozen=True)
class FitResult:
    """The result of `Estimator.fit`.

    Parameters
    ----------
    predictors : sequence of Predictor
        One for each split, in order.
    details : dict, optional
        JSON diagnostics, such as `losses` or `weights`.
    is_heterogeneous : bool, default True
        False guarantees a constant effect: no later step adds heterogeneity.
    shrunk_fractions : dict, optional
        By target name, the fraction that is already a posterior mean and used no validation rows.
    """

    predictors: Sequence[Predictor]
    details: dict[str, Any] = field(default_factory=dict)
    is_heterogeneous: bool = True
    shrunk_fractions: dict[str, float] = field(default_factory=dict)


class TrainingDivergedError(InputError):
    """Training produced a non-finite loss under these settings. Other settings may converge."""


class Estimator(Protocol):
    """The protocol of a method that `fit` can cross-fit. No subclassing is needed.

    A registered estimator is a frozen dataclass whose fields are its settings.
    """

    def fit(
        self, sample: Sample, splits: Sequence[Split], seed: int, progress: Progress
    ) -> FitResult:
        """Fit one predictor for each split. The result must depend only on the arguments.

        Parameters
        ----------
        sample
            The encoded study.
        splits
            The rows for each predictor. It is evaluated on its `validation_rows`, so training on
            them invalidates the shrinkage, the tests and the intervals.
        seed
            The seed for every random draw.
        progress
            A callback for a `ProgressUpdate`. Calling it is optional.

        Returns
        -------
        FitResult
            The predictors, in the order of `splits`.
        """


def check_fit_result(result: object, sample: Sample, splits: Sequence[Split]) -> None:
    """Raise InputError unless `result` satisfies the `Estimator` protocol, on a few rows."""
    if not isinstance(result, FitResult) or len(result.predictors) != len(splits):
        raise InputError(
            f"The estimator's fit must return a FitResult with {len(splits)} predictors, one for "
            "each split."
        )
    for predictor, split in zip(result.predictors, splits, strict=True):
        features = sample.features[split.validation_rows[:_MAX_CHECKED_ROWS]]
        means, name = predictor.predict(features), type(predictor).__name__
        expected_shape = (len(features), sample.arm_count, sample.target_count)
        if np.shape(means) != expected_shape:
            raise InputError(
                f"{name}.predict returned shape {np.shape(means)}. Return (patients, arms, "
                f"targets), which is {expected_shape} here."
            )
        if not np.isfinite(means).all():
            raise InputError(
                f"{name}.predict returned a value that is not finite. Return a mean for every "
                "patient, arm and target."
            )
