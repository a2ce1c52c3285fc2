"""Rerun the tuning draws with each of the estimators' tuned constants at its neighbouring values.

    python benchmarks/constants_estimators.py --data DIRECTORY [--draws 3] [NAME ...]

DIRECTORY is as for `ite benchmark --data`. NAME selects the constants whose names contain it. A
ratio below 1 means that the neighbouring value has the lower root PEHE on the training rows.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from ite_core import fit
from ite_core.benchmark.cases import BenchmarkCase
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.estimators.neural.loop import compile_round
from ite_core.estimators.registry import ESTIMATORS
from ite_core.sampling.design import SamplingDesign

TUNING_DRAWS = {"ihdp-a": range(1, 21), "ihdp-b": range(1, 21), "acic": range(1, 78, 7)}
NEIGHBOURING_VALUES = {
    "classical.single_index:_ITERATION_COUNT": (15, 60),
    "classical.single_index:_INITIAL_PENALTY": (10.0, 100.0),
    "classical.single_index:_EXTRAPOLATION_MARGIN": (0.1, 0.5),
    "classical.quadratic:_MAX_PAIRED_FEATURES": (20, 36),
    "classical.quadratic:_ITERATION_COUNT": (7, 28),
    "classical.quadratic:_NOISE_PRIOR_SAMPLE_SIZE": (10, 100),
    "classical.quadratic:_EXTRAPOLATION_MARGIN": (0.0, 2.0),
    "classical.terms.learner:_EXTRAPOLATION_MARGIN": (1.0, 4.0),
    "classical.sparse:_DAMPING": (0.4, 0.8),
    "classical.terms.factors:_COARSE_KNOT_COUNT": (4, 16),
    "classical.terms.factors:_FINE_KNOT_COUNT": (64, 256),
    "classical.terms.search:_MAX_FACTORS": (2, 4),
    "classical.terms.search:_TERM_PENALTY": (1.0, 6.0),
    "classical.terms.search:_FACTOR_PENALTY": (2.0, 8.0),
    "classical.terms.search:_KNOT_PENALTY": (1.0, 4.0),
    "classical.terms.search:_ARM_PENALTY": (0.0, 6.0),
    "classical.terms.learner:_MAX_LEVERAGE": (0.5, 1.1),
    "classical.boosters:_L2_PENALTY": (0.1, 10.0),
    "classical.boosters:_LEAF_COUNT": (4, 8),
    "classical.boosters:_FEATURE_FRACTION": (0.3, 1.0),
    "neural.layers:LINEAR_UNITS": (2, 8),
    "neural.trainer:_SMALL_STUDY_SIZE": (500, 2000),
    "neural.trainer:_SIZE_EXPONENT": (0.15, 0.5),
    "neural.trainer:_PENALTY_RATIO": (2.0, 5.0),
    "neural.trainer:_INITIAL_VARIANCE": (0.03, 0.3),
    "neural.trainer:_MIN_VARIANCE": (0.001, 0.01),
    "neural.ganite:_NOISE_STEP_SCALE": (0.05, 0.5),
    "neural.ganite:_INITIAL_NOISE_STD": (0.1, 1.0),
    "neural.ganite:_DISCRIMINATOR_DECAY": (0.03, 0.3),
}
# Weights of each network's specific loss term, above their defaults.
LOSS_WEIGHTS = {
    "cfr-mmd:balance": (0.3, 3.0),
    "cfr-wass:balance": (0.3, 3.0),
    "dragonnet:propensity_weight": (3.0,),
    "dklite:variance_weight": (10.0,),
    "ganite:adversary": (1.0,),
}


def iterate_tuning_cases(data_directory: Path, draw_count: int) -> Iterator[BenchmarkCase]:
    """Yield the first `draw_count` tuning draws of each benchmark."""
    for name, numbers in TUNING_DRAWS.items():
        replications = BENCHMARKS[name].find_replications(
            ",".join(map(str, numbers[:draw_count])), data_directory
        )
        yield from (
            BENCHMARKS[name].load_case(number, files) for number, files in replications.items()
        )


def compute_log_errors(cases: list[BenchmarkCase], estimator: str, **settings: Any) -> np.ndarray:
    errors = []
    for case in cases:
        model = fit(case.study, estimator, 0, settings)
        predicted = model.predict(case.patients[~case.is_test], raw=True)
        errors.append(np.mean((predicted.outcome_effect - case.effects[~case.is_test, 0]) ** 2))
    return np.log(errors) / 2


def compute_patched_log_errors(
    cases: list[BenchmarkCase], estimator: str, constant: str, value: Any
) -> np.ndarray:
    module_name, name = constant.split(":")
    if constant in LOSS_WEIGHTS:
        return compute_log_errors(cases, estimator, **{name: value})
    compile_round.cache_clear()  # a compiled loop keeps the constants that it was traced with
    with patch.object(import_module(f"ite_core.estimators.{module_name}"), name, value):
        errors = compute_log_errors(cases, estimator)
    compile_round.cache_clear()
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    cases = list(iterate_tuning_cases(arguments.data, arguments.draws))
    get_default_errors = cache(lambda estimator: compute_log_errors(cases, estimator))
    print("| Constant | Value | Root PEHE over today's (95% interval) |\n|---|---|---|")
    for constant, values in (NEIGHBOURING_VALUES | LOSS_WEIGHTS).items():
        if not any(name in constant for name in arguments.names):
            continue
        module_name = constant.partition(":")[0].removeprefix("neural.")
        estimator = module_name if module_name in ESTIMATORS else "auto"
        for value in values:
            log_ratios = compute_patched_log_errors(
                cases, estimator, constant, value
            ) - get_default_errors(estimator)
            mean = SamplingDesign.from_row_count(len(log_ratios)).estimate_mean(log_ratios)
            ratio, low, high = np.exp([mean.estimate, mean.low, mean.high])
            print(f"| {constant} | {value} | {ratio:.3f} ({low:.3f} to {high:.3f}) |", flush=True)


if __name__ == "__main__":
    main()
