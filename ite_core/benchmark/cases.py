"""Loaders of one benchmark replication: a study to fit, and evaluation rows with ground truth."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.benchmark.sources import Files
from ite_core.datasets import acic
from ite_core.datasets.thesis import simulate_thesis
from ite_core.study.setup import Setup
from ite_core.study.study import Study

_MAX_IN_SAMPLE_ROWS = 1000
_ACIC_TRAINING_ROWS = 4000
_IHDP_COVARIATES = [f"x{number}" for number in range(1, 26)]


@dataclass(frozen=True)
class BenchmarkCase:
    """One replication. `study` holds the observed training data, the only input to an estimator.

    The other fields describe the evaluation rows: all test rows, and a sample of training rows.
    """

    study: Study
    patients: pd.DataFrame  # covariates only
    is_test: Flags
    arm: Integers
    values: Floats  # (patients, targets), as observed
    effects: Floats | None  # (patients, targets), without noise
    is_randomised: Flags | None = None  # trial membership, if the true effects are unknown
    unit: float = 1.0  # errors and interval widths are divided by this


def load_ihdp(replication: int, files: Files) -> BenchmarkCase:
    rows, is_test = _read_train_test(files)
    effects = rows.mu1 - rows.mu0
    return make_two_arm_case(
        rows[_IHDP_COVARIATES], rows.treatment, rows.y_factual, effects, is_test
    )


def load_jobs(replication: int, files: Files) -> BenchmarkCase:
    rows, is_test = _read_train_test(files)
    case = make_two_arm_case(rows.drop(columns=["t", "yf", "e"]), rows.t, rows.yf, None, is_test)
    return replace(case, is_randomised=rows.e.to_numpy()[case.patients.index] == 1)


def load_acic_setting(replication: int, files: Files) -> BenchmarkCase:
    covariates, draw = map(pd.read_csv, files)
    return _make_acic_case(covariates, draw, np.arange(len(draw)) >= _ACIC_TRAINING_ROWS)


def load_acic_instance(replication: int, files: Files) -> BenchmarkCase:
    draw = acic.load_instance(replication)
    return _make_acic_case(
        acic.load_covariates(), draw, _draw_test_mask(len(draw), 0.1, replication)
    )


def simulate_thesis_case(replication: int, files: Files) -> BenchmarkCase:
    simulation = simulate_thesis(replication)
    study, truth = simulation.study, simulation.truth
    is_test = _draw_test_mask(len(study), 0.2, replication)
    return split_case(study.table, study.setup, truth[:, 1] - truth[:, 0], is_test)


def simulate_hill_b(replication: int, files: Files) -> BenchmarkCase:
    """Simulate response surface B of Hill (2011) on IHDP's covariates and treatment."""
    rows, _ = _read_train_test(files)
    x, is_treated = rows[_IHDP_COVARIATES].to_numpy(), rows.treatment.to_numpy() == 1
    rng = np.random.default_rng(replication)
    slopes = rng.choice([0, 0.1, 0.2, 0.3, 0.4], x.shape[1], p=[0.6, 0.1, 0.1, 0.1, 0.1])
    control = np.exp((x + 0.5) @ slopes)
    effects = x @ slopes - control
    effects += 4 - effects[is_treated].mean()
    outcome = control + is_treated * effects + rng.normal(size=len(x))
    is_test = _draw_test_mask(len(x), 0.1, replication)
    return make_two_arm_case(rows[_IHDP_COVARIATES], rows.treatment, outcome, effects, is_test)


def _read_train_test(files: Files) -> tuple[pd.DataFrame, Flags]:
    train, is_test = map(pd.read_csv, files)
    rows = pd.concat([train, is_test], ignore_index=True)
    return rows, np.arange(len(rows)) >= len(train)


def _draw_test_mask(row_count: int, fraction: float, replication: int) -> Flags:
    # This stream is independent of the data's stream and of any seed passed to `fit`.
    return np.random.default_rng([replication, 1]).permutation(row_count) < round(
        fraction * row_count
    )


def _make_acic_case(covariates: pd.DataFrame, draw: pd.DataFrame, is_test: Flags) -> BenchmarkCase:
    outcome = draw.y1.where(draw.z == 1, draw.y0)
    return make_two_arm_case(covariates, draw.z, outcome, draw.mu1 - draw.mu0, is_test)


def make_two_arm_case(
    covariates: pd.DataFrame,
    arm: pd.Series,
    outcome: Floats,
    effects: Floats | None,
    is_test: Flags,
) -> BenchmarkCase:
    table = covariates.assign(arm=arm.astype(int), outcome=outcome)
    setup = Setup("arm", 0, "outcome", "higher", tuple(covariates))
    return split_case(
        table, setup, None if effects is None else np.asarray(effects)[:, None], is_test
    )


def split_case(
    table: pd.DataFrame, setup: Setup, effects: Floats | None, is_test: Flags
) -> BenchmarkCase:
    in_sample_rows = np.random.default_rng(0).permutation(np.flatnonzero(~is_test))[
        :_MAX_IN_SAMPLE_ROWS
    ]
    evaluation_rows = np.concatenate([np.flatnonzero(is_test), in_sample_rows])
    rows = table.iloc[evaluation_rows]
    return BenchmarkCase(
        Study.from_setup(table[~is_test], setup),
        rows[list(setup.covariates)],
        is_test[evaluation_rows],
        (rows[setup.treatment] != setup.comparator).to_numpy(dtype=int),
        rows[list(filter(None, (setup.outcome, setup.cost)))].to_numpy(dtype=float),
        None if effects is None else effects[evaluation_rows],
    )
