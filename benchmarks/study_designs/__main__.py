"""Measure a design's coverage, bias or fitting time on simulated studies."""

import argparse
from importlib import import_module

from benchmarks.study_designs.accuracy import print_accuracy
from benchmarks.study_designs.simulated_study import Simulator
from benchmarks.study_designs.timing import ROW_COUNTS, print_timing

DEFAULT_ROW_COUNT = 2_000


def load_simulator(name: str) -> Simulator:
    module_name, _, function_name = name.partition(":")
    module = import_module(f"benchmarks.study_designs.{module_name}")
    simulator: Simulator = getattr(module, function_name or "simulate_study")
    return simulator


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.study_designs", description=__doc__)
    add = parser.add_argument
    add("name", metavar="NAME[:FUNCTION]", help="a module of this package, and its simulator")
    add("--estimator", default="linear")
    add("--studies", type=int, default=200)
    add("--first-seed", type=int, default=0)
    add("--rows", type=int, help=f"default: {DEFAULT_ROW_COUNT}, or {ROW_COUNTS} with --timing")
    add("--timing", action="store_true", help="print the ratio of the time to a plain fit's")
    options = parser.parse_args()
    simulator = load_simulator(options.name)
    if options.timing:
        row_counts = [options.rows] if options.rows else ROW_COUNTS
        print_timing(simulator, options.estimator, options.first_seed, row_counts)
    else:
        seeds = range(options.first_seed, options.first_seed + options.studies)
        print_accuracy(simulator, options.estimator, seeds, options.rows or DEFAULT_ROW_COUNT)


if __name__ == "__main__":
    main()
