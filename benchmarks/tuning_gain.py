"""Compare tuned with default settings, tuning each draw on its own training rows.

    python benchmarks/tuning_gain.py --data DIRECTORY [--draws 20] [--tune effect] [NAME ...]

DIRECTORY is as for `ite benchmark --data`. None of these draws is among the tuning draws.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from ite_core import fit
from ite_core.benchmark.cases import BenchmarkCase
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.tuning import PROTOCOLS, tune
from ite_core.sampling.design import SamplingDesign

DRAWS = {
    "ihdp-a": range(21, 101),
    "ihdp-b": range(21, 101),
    "acic": [setting for setting in range(2, 78, 3) if setting % 7 != 1],
}


def compute_root_pehe(case: BenchmarkCase, name: str, settings: dict[str, Any]) -> float:
    predicted = fit(case.study, name, 0, settings).predict(case.patients[case.is_test], raw=True)
    return np.sqrt(np.mean((predicted.outcome_effect - case.effects[case.is_test, 0]) ** 2))


def compute_log_ratio(case: BenchmarkCase, name: str, protocol: str) -> float:
    settings = tune(case.study, name, protocol).settings
    return (
        np.log(compute_root_pehe(case, name, settings) / compute_root_pehe(case, name, {}))
        if settings
        else 0.0
    )


def print_ratio_row(label: str, log_ratios: np.ndarray) -> None:
    """Print the mean of `log_ratios`, shaped (draws, methods), with draws as independent units."""
    mean = SamplingDesign.from_row_count(len(log_ratios)).estimate_mean(log_ratios.mean(axis=1))
    ratio, low, high = np.exp([mean.estimate, mean.low, mean.high])
    changed_text = f"{np.count_nonzero(log_ratios)} of {log_ratios.size}"
    print(f"| {label} | {ratio:.3f} ({low:.3f} to {high:.3f}) | {changed_text} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["tarnet", "cfr-wass"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--tune", choices=PROTOCOLS, default=PROTOCOLS[0])
    arguments = parser.parse_args()
    print("| Benchmark | Tuned over untuned root PEHE | Searches that changed a setting |")
    print("|---|---|---|")
    all_log_ratios = []
    for key, numbers in DRAWS.items():
        benchmark, selection = BENCHMARKS[key], ",".join(map(str, numbers[: arguments.draws]))
        draws = benchmark.find_replications(selection, arguments.data).items()
        cases = [benchmark.load_case(number, files) for number, files in draws]
        log_ratios = [
            [compute_log_ratio(case, name, arguments.tune) for case in cases]
            for name in arguments.names
        ]
        all_log_ratios.append(np.transpose(log_ratios))
        print_ratio_row(benchmark.title, all_log_ratios[-1])
    print_ratio_row("All", np.vstack(all_log_ratios))


if __name__ == "__main__":
    main()
