"""Compare the change in effects from removing a network's loss term with that from a new seed.

    python benchmarks/ablation.py --data DIRECTORY [--draws 2] [NAME ...]

DIRECTORY is as for `ite benchmark --data`. Results are means over the first draws of IHDP_a, on
the training rows. A "move" is the root mean squared difference between two fits' effects.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from ite_core import fit
from ite_core.benchmark.cases import BenchmarkCase
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.published import REVIEW_RESULTS
from ite_core.estimators.registry import get_estimator_class

COLUMNS = ("Method", "Settings", "Root PEHE", "Without the term", "Term's move", "Seed's move")


def measure_ablation(case: BenchmarkCase, name: str, settings: dict[str, Any]) -> list[float]:
    def predict_effects(seed: int, overrides: dict[str, Any]) -> np.ndarray:
        model = fit(case.study, name, seed, settings | overrides)
        return model.predict(case.patients[~case.is_test], raw=True).outcome_effect.to_numpy()

    true_effects, default_effects = case.effects[~case.is_test, 0], predict_effects(0, {})
    pairs = [(default_effects, true_effects)]
    if ablation_settings := get_estimator_class(name).PRESETS.get("no-term"):
        ablated_effects = predict_effects(0, ablation_settings)
        pairs += [
            (ablated_effects, true_effects),
            (ablated_effects, default_effects),
            (predict_effects(1, {}), default_effects),
        ]
    return [np.sqrt(np.mean((first - second) ** 2)) for first, second in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(REVIEW_RESULTS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=2)
    arguments = parser.parse_args()
    benchmark = BENCHMARKS["ihdp-a"]
    replications = benchmark.find_replications(f"1-{arguments.draws}", arguments.data)
    cases = [benchmark.load_case(number, files) for number, files in replications.items()]
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for name in arguments.names:
        for label, settings in {"Defaults": {}, "Paper": {"preset": "paper"}}.items():
            means = np.mean([measure_ablation(case, name, settings) for case in cases], axis=0)
            cells = [f"`{name}`", label, *(f"{mean:.3f}" for mean in means), "", "", ""]
            print(f"| {' | '.join(cells[: len(COLUMNS)])} |", flush=True)


if __name__ == "__main__":
    main()
