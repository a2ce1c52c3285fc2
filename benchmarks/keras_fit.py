"""Measure the speed-up of `ite_core.fit` over Keras's `fit` of one TARNet, on IHDP and one core.

python benchmarks/keras_fit.py [--data DIRECTORY] [ESTIMATOR ...]
"""

import os
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from ite_core.benchmark.cases import BenchmarkCase
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.entries import GROUPS, expand_groups
from ite_core.benchmark.workers import SINGLE_THREAD_ENVIRONMENT
from ite_core.estimators.neural.backend import import_tensorflow
from ite_core.fitting import fit


def time_keras_fit(case: BenchmarkCase) -> float:
    """Time 300 epochs (batch size 64) of a compiled TARNet: a 3 × 64 body and 2 × 64 heads."""
    import_tensorflow()
    import keras

    def stack_layers(tensor: object, layer_count: int) -> object:
        for _ in range(layer_count):
            tensor = keras.layers.Dense(64, activation="elu")(tensor)
        return tensor

    study = case.study
    inputs = [study.schema.build_features(study.codes), np.eye(2, dtype="float32")[study.arm]]
    features, arm = (keras.Input(array.shape[1:]) for array in inputs)
    body = stack_layers(features, 3)
    heads = keras.layers.Concatenate()(
        [keras.layers.Dense(1)(stack_layers(body, 2)) for _ in range(2)]
    )
    model = keras.Model([features, arm], keras.layers.Dot(1)([heads, arm]))
    model.compile("adam", "mse")
    model.fit(inputs, study.values, batch_size=64, epochs=1, verbose=0)
    start = perf_counter()
    model.fit(inputs, study.values, batch_size=64, epochs=300, verbose=0)
    return perf_counter() - start


def time_ite_fit(case: BenchmarkCase, estimator: str) -> float:
    """Time a full fit (five folds, validation and intervals) and a prediction."""
    start = perf_counter()
    fit(case.study, estimator).predict(case.patients[case.is_test], raw=True)
    return perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="*", default=["tarnet"], help="names, or review")
    parser.add_argument("--data", type=Path, help="holds IHDP_a; default: an earlier download")
    arguments = parser.parse_args()
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    benchmark = BENCHMARKS["ihdp-a"]
    cases = [
        benchmark.load_case(*replication)
        for replication in benchmark.find_replications("1-4", arguments.data).items()
    ]
    keras_time = time_keras_fit(cases[0])
    print(f"Keras's fit: {keras_time:.1f} s\n")
    print("| Estimator | First fit, s | Once compiled, s | Times as fast | Goal |")
    print("| --- | --- | --- | --- | --- |")
    for name in expand_groups(arguments.estimators, GROUPS):
        first_time, *compiled_times = (time_ite_fit(case, name) for case in cases)
        ratio, target_ratio = keras_time / median(compiled_times), 10 if name == "tarnet" else 3
        verdict = f"{target_ratio}: met" if ratio >= target_ratio else f"**{target_ratio}: missed**"
        print(
            f"| {name} | {first_time:.1f} | {median(compiled_times):.2f} | "
            f"{ratio:.1f} | {verdict} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
