"""A study whose true effects are known."""

from dataclasses import dataclass

from ite_core._util.arrays import Floats
from ite_core.study.study import Study


@dataclass(frozen=True)
class Simulation:
    """A simulated study and its true means.

    `truth` holds noiseless expected values, shaped (patients, arms, targets) in the study's order.
    It is stored outside `study`, so that no estimator can access it.
    """

    study: Study
    truth: Floats
