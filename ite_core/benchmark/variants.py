"""Results of each method's variants: paper preset, defaults, tuned, and without its loss term."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from ite_core.benchmark import leaderboard
from ite_core.benchmark.entries import BenchmarkEntry
from ite_core.benchmark.results import ResultRecord, read_fits
from ite_core.benchmark.tuning import PROTOCOLS
from ite_core.estimators.registry import ESTIMATORS, get_estimator_class

PAPER, DEFAULT, TUNED, NO_TERM = "paper", "default", "tuned", "no-term"


@dataclass(frozen=True)
class VariantResult:
    record: ResultRecord
    mean: pd.Series  # a row of `summarise_metric`
    difference: pd.Series | None  # the same summary of its paired difference from the default


def collect_variants(
    result_records: Collection[ResultRecord], target: str, metric: str
) -> dict[str, dict[str, VariantResult | None]]:
    """Return results by estimator, then by applicable variant; None for a variant not run."""
    by_label = {record.entry.label: record for record in result_records}
    fits = read_fits(result_records)
    fits = fits[fits.target == target]
    means = leaderboard.summarise_metric(fits, metric) if len(fits) else pd.DataFrame()

    def find_variant(entries: list[BenchmarkEntry]) -> VariantResult | None:
        entry = next((entry for entry in entries if entry.label in means.index), None)
        if entry is None:
            return None
        difference = None
        if entry.label != entry.estimator and entry.estimator in means.index:
            pair = fits[fits.label.isin([entry.label, entry.estimator])]
            difference = leaderboard.summarise_differences(pair, metric, entry.estimator).iloc[0]
        return VariantResult(by_label[entry.label], means.loc[entry.label], difference)

    return {
        name: {
            variant_name: find_variant(entries)
            for variant_name, entries in _list_variant_entries(name).items()
        }
        for name in ESTIMATORS
    }


def _list_variant_entries(name: str) -> dict[str, list[BenchmarkEntry]]:
    """Return the candidate entries for each variant, in order of preference."""
    estimator = get_estimator_class(name)
    entries = {DEFAULT: [BenchmarkEntry(name)]}
    if hasattr(estimator, "SPACE"):
        entries[TUNED] = [BenchmarkEntry(name, protocol=protocol) for protocol in PROTOCOLS]
    presets = getattr(estimator, "PRESETS", {})
    # CFMedNet's paper is the thesis.
    for variant_name, preset in ((PAPER, "paper"), (PAPER, "thesis"), (NO_TERM, "no-term")):
        if preset in presets:
            entries.setdefault(variant_name, []).append(BenchmarkEntry(name, {"preset": preset}))
    return entries
