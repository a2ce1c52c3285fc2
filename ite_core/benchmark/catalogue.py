"""Registry of benchmarks by name, and selection of their replications."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ite_core.benchmark import cases, clinical, grf_designs
from ite_core.benchmark.sources import AcicFiles, Files, ReviewFiles
from ite_core.datasets.acic import INSTANCES
from ite_core.errors import InputError


@dataclass(frozen=True)
class Benchmark:
    title: str
    load_case: Callable[[int, Files], cases.BenchmarkCase]
    replication_numbers: range  # the replications of a full run
    source: ReviewFiles | AcicFiles | None = None
    is_simulated: bool = False  # simulated on demand, so any replication number is valid
    targets: tuple[str, ...] = ("outcome",)
    metric: str = "root_pehe"
    is_raw: bool = True  # score raw predictions, or else the default (shrunk) output
    baselines: tuple[str, ...] = ("constant",)
    # Test rows / training rows, if the replications are resplits of one data set; else zero.
    test_train_ratio: float = 0.0

    def format_heading(self, target: str) -> str:
        return f"{self.title}: {target}" if len(self.targets) > 1 else self.title

    def find_replications(
        self, selection: str | None, data_directory: Path | None, download: bool = False
    ) -> dict[int, Files]:
        """Return the files of each replication in `selection`, or of all if it is None."""
        requested = parse_numbers(selection) if selection else None
        if self.is_simulated:
            files = min(self._find_files([1], data_directory, download).items())[1]
            return dict.fromkeys(requested or self.replication_numbers, files)
        available = self._find_files(
            requested or self.replication_numbers, data_directory, download
        )
        if selected := {
            number: available[number]
            for number in requested or sorted(available)
            if number in available
        }:
            return selected
        raise InputError(
            f"{self.title} has no replication in {selection!r}. "
            f"Choose from {min(available)} to {max(available)}."
        )

    def _find_files(
        self, requested: Sequence[int], data_directory: Path | None, download: bool
    ) -> dict[int, Files]:
        if self.source is None:
            return dict.fromkeys(self.replication_numbers, ())
        if download and isinstance(self.source, ReviewFiles):
            self.source.download_files(
                [number for number in requested if number in self.source.replication_numbers]
            )
            return self.source.find_files(None)
        return self.source.find_files(data_directory)


def parse_numbers(text: str) -> list[int]:
    """Parse a range expression: "1-20", "1,8,15", or "1-77:7" for every seventh."""
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4})(?::([1-9]\d{0,3}))?)?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(
                f"Cannot read {text!r} as replications. Write 1-20, 1,8,15 or, for every seventh, "
                "1-77:7, with numbers below 10,000."
            )
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return sorted(numbers)


_ONE_TO_HUNDRED = range(1, 101)
_IHDP_A = ReviewFiles("IHDP_a", "ihdp_npci", _ONE_TO_HUNDRED)
_JOBS = Benchmark(
    "Jobs",
    cases.load_jobs,
    range(100),
    ReviewFiles("JOBS", "jobs", range(100)),
    metric="policy_risk",
    baselines=("constant", "treat-all"),
    test_train_ratio=321 / 2891,
)

BENCHMARKS = {
    "ihdp-a": Benchmark("IHDP_a", cases.load_ihdp, _ONE_TO_HUNDRED, _IHDP_A),
    "ihdp-b": Benchmark(
        "IHDP_b",
        cases.load_ihdp,
        _ONE_TO_HUNDRED,
        ReviewFiles("IHDP_b", "ihdp_npci", _ONE_TO_HUNDRED),
    ),
    "acic": Benchmark("ACIC, 77 settings", cases.load_acic_setting, range(1, 78), AcicFiles()),
    "jobs": _JOBS,
    "jobs-default": replace(_JOBS, title="Jobs, default output", is_raw=False),
    "acic-ten": Benchmark("ACIC, ten instances", cases.load_acic_instance, INSTANCES),
    "thesis": Benchmark(
        "Thesis cohort",
        cases.simulate_thesis_case,
        range(1, 6),
        is_simulated=True,
        targets=("outcome", "cost"),
    ),
    "hill-b": Benchmark(
        "Hill's surface B", cases.simulate_hill_b, _ONE_TO_HUNDRED, _IHDP_A, is_simulated=True
    ),
    "clinical": Benchmark(
        "Clinical strength",
        clinical.simulate_clinical_case,
        clinical.REPLICATIONS,
        is_simulated=True,
        is_raw=False,
    ),
    "grf": Benchmark(
        "grf's designs",
        grf_designs.simulate_grf_case,
        grf_designs.REPLICATIONS,
        is_simulated=True,
        is_raw=False,
    ),
}
