from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from ite_core.estimators import registry
from ite_core.estimators.classical import linear
from ite_core.estimators.contract import FitResult
from ite_core.numerics.likelihood import GAUSSIAN


def _write_ihdp(directory, numbers, seed=0):
    """Write synthetic replications in IHDP's layout, with a true effect of 4 + x1."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        x = pd.DataFrame(rng.normal(size=(300, 25)) / 2, columns=[f"x{n}" for n in range(1, 26)])
        treated, mu0, mu1 = rng.integers(2, size=300), x.x2, x.x2 + 4 + x.x1
        factual = np.where(treated, mu1, mu0) + rng.normal(size=300) / 10
        rows = x.assign(treatment=treated, y_factual=factual, y_cfactual=0.0, mu0=mu0, mu1=mu1)
        rows[:250].to_csv(directory / f"ihdp_npci_train_{number}.csv", index=False)
        rows[250:].to_csv(directory / f"ihdp_npci_test_{number}.csv", index=False)


@pytest.fixture(scope="session")
def write_ihdp():
    return _write_ihdp


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    _write_ihdp(directory / "library" / "IHDP_a", range(1, 13))
    (directory / "library" / "JOBS").mkdir()
    rng = np.random.default_rng(0)
    for subset in ("train", "test"):
        is_randomised = rng.integers(2, size=300)
        treated = is_randomised * rng.integers(2, size=300)
        employed = rng.random(300) < 0.5 + 0.3 * treated
        rows = {"x0": rng.normal(size=300), "t": treated, "yf": employed, "e": is_randomised}
        path = directory / "library" / "JOBS" / f"jobs_{subset}_0.csv"
        pd.DataFrame(rows).astype(float).to_csv(path, index=False)
    return directory


@dataclass(frozen=True)
class Shrinking:
    """Least squares with slopes shrunk by `balance`. `learning_rate` and `units` are unused."""

    SPACE: ClassVar = {"balance": (0.001, 10.0), "learning_rate": (0.01, 0.1), "units": [4, 8, 16]}

    balance: float = 10.0
    learning_rate: float = 0.01
    units: int = 2

    def fit(self, sample, splits, seed, progress):
        return FitResult([self._fit_linear_predictor(sample, split.train_rows) for split in splits])

    def _fit_linear_predictor(self, sample, rows):
        design = np.column_stack([np.ones(len(sample.arm)), sample.features])
        rows_by_arm = [rows[sample.arm[rows] == arm] for arm in range(sample.arm_count)]
        coefficients = np.hstack(
            [np.linalg.lstsq(design[rows], sample.values[rows])[0] for rows in rows_by_arm]
        )
        return linear.LinearPredictor(
            coefficients[0], coefficients[1:] / (1 + self.balance), GAUSSIAN
        )


@pytest.fixture
def tunable_estimator(monkeypatch):
    """The name of an estimator that can be tuned without TensorFlow."""
    monkeypatch.setattr(linear, "Shrinking", Shrinking, raising=False)
    monkeypatch.setitem(registry.ESTIMATORS, "shrinking", "classical.linear:Shrinking")
    return "shrinking"


class InProcessExecutor:
    """An executor that runs tasks in this process, avoiding worker start-up, and records them."""

    def __init__(self):
        self.tasks = []

    def run_tasks(self, queues):
        for task in (task for queue in queues for task in queue):
            self.tasks.append(task)
            try:
                result = task()
            except Exception as error:
                result = error
            yield task, result


@pytest.fixture(scope="session")
def in_process_executor():
    return InProcessExecutor()
