"""Locate a benchmark's files in a user-supplied directory, or download them on request."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from ite_core.errors import InputError

BASE_URL = (
    "https://raw.githubusercontent.com/causal-lab-miism/deep_ite_library/"
    "7c146bc0b474731c7cf564efd5465782417d9cb7/Datasets/"
)
CHECKSUMS = Path(__file__).with_name("checksums.txt")

Files = tuple[Path, ...]

_DEPTH_PATTERNS = ("", "*/", "*/*/")
_REVIEW_DIRECTORIES = ("ihdp_a", "ihdp_b", "jobs")


def get_download_directory() -> Path:
    return user_cache_path("ite_core") / "benchmarks"


@dataclass(frozen=True)
class ReviewFiles:
    """A training file and a test file for each replication, as the review published them."""

    directory_name: str
    prefix: str
    replication_numbers: range

    def find_files(self, data_directory: Path | None) -> dict[int, Files]:
        root = data_directory or get_download_directory()
        candidates = [
            directory
            for pattern in _DEPTH_PATTERNS
            for directory in sorted(root.glob(pattern + self.directory_name))
        ]
        # The two IHDP settings have the same file names, so skip a root named for another setting.
        if root.name.lower() not in set(_REVIEW_DIRECTORIES) - {self.directory_name.lower()}:
            candidates.append(root)
        for directory in candidates:
            train_paths = directory.glob(f"{self.prefix}_train_*.csv")
            if replication_files := {
                _parse_replication_number(path): self._get_train_test_paths(
                    directory, _parse_replication_number(path)
                )
                for path in train_paths
            }:
                return replication_files
        raise InputError(
            f"There are no {self.directory_name} files in {root}. Name the data folder that holds "
            "them, or ask for them to be downloaded."
        )

    def download_files(self, numbers: Sequence[int]) -> None:
        import pooch

        downloader = pooch.create(get_download_directory(), BASE_URL)
        downloader.load_registry(CHECKSUMS)
        for number in numbers:
            for path in self._get_train_test_paths(Path(self.directory_name), number):
                try:
                    downloader.fetch(path.as_posix())
                except (OSError, ValueError) as error:
                    raise InputError(
                        f"Cannot download {path.name}: {error} Try again, or name a data folder."
                    ) from None

    def _get_train_test_paths(self, directory: Path, number: int) -> Files:
        return tuple(
            directory / f"{self.prefix}_{subset}_{number}.csv" for subset in ("train", "test")
        )


class AcicFiles:
    """ACIC 2016's layout: `x.csv` and a directory of draws by setting. The first draw is used."""

    def find_files(self, data_directory: Path | None) -> dict[int, Files]:
        candidates = (
            [path for pattern in _DEPTH_PATTERNS for path in data_directory.glob(pattern + "x.csv")]
            if data_directory
            else []
        )
        for covariates in sorted(candidates):
            draws = sorted(
                covariates.parent.glob("*/zymu_*.csv"), key=_parse_replication_number, reverse=True
            )
            settings = [draw for draw in draws if draw.parent.name.isdecimal()]
            if settings:
                return {int(draw.parent.name): (covariates, draw) for draw in settings}
        raise InputError(
            "ACIC's 77 settings need a data folder, with x.csv beside 1/zymu_1.csv and so on. "
            "The benchmark acic-ten is bundled, and needs no folder."
        )


def _parse_replication_number(path: Path) -> int:
    digits = path.stem.rpartition("_")[2]
    if not digits.isdecimal():
        raise InputError(f"{path} has no replication number. Rename it, or move it away.")
    return int(digits)
