"""The time of a design's fit, relative to that of a plain fit of the same table."""

from collections.abc import Callable, Sequence
from time import process_time

from benchmarks.study_designs.simulated_study import Simulator
from ite_core import Study, fit

ROW_COUNTS = (5_000, 50_000)
REPEAT_COUNT = 2  # the minimum is reported, which excludes imports and compilation


def time_fit(build_study: Callable[[], Study], estimator: str) -> float:
    """Return the CPU seconds taken to build a study and fit it."""
    start = process_time()
    fit(build_study(), estimator)
    return process_time() - start


def print_timing(
    simulator: Simulator, estimator: str, seed: int, row_counts: Sequence[int]
) -> None:
    for row_count in row_counts:
        simulated = simulator(seed, row_count)
        design_seconds, plain_seconds = (
            min(time_fit(build_study, estimator) for _ in range(REPEAT_COUNT))
            for build_study in (simulated.build_study, simulated.build_plain_study)
        )
        print(
            f"{row_count:,} rows: {design_seconds / plain_seconds:.2f} times a plain fit "
            f"({design_seconds:.2f} s against {plain_seconds:.2f} s)"
        )
