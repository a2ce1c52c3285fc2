"""CFMedNet: a shared representation, with an outcome head and a cost head for each arm."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural.cfr_mmd import CFRMMD
from ite_core.estimators.neural.presets import Presets
from ite_core.estimators.neural.trainable import PenaltyCount
from ite_core.estimators.settings import LearningRate, StepCount, Strength


@dataclass(frozen=True)
class CFMedNet(CFRMMD):
    """The thesis's equation 3.45: Σ over outcome and cost of L, plus balance × MMD².

    Rows are weighted by 1 / (arm count × their arm's proportion). Joint training helps if the
    targets depend on the same covariates.
    """

    PRESETS: ClassVar[Presets] = {
        "no-term": {"balance": 0.0},
        "thesis": {
            "body_layers": 4,
            "body_units": 48,
            "head_layers": 3,
            "head_units": 32,
            "activation": "relu",
            "dropout": 0.145,
            "learning_rate": 0.01,
            "steps": 8000,
            "balance": 100.0,
            "decay": 0.5,
            "sparsity": 0.0,
            "penalties": 1,
            "weigh_by_noise": False,
        },
    }

    learning_rate: LearningRate = 0.025
    steps: StepCount = 1200
    penalties: PenaltyCount = 3
    balance: Strength = 0.01
    equal_arms: bool = True  # the thesis's s
