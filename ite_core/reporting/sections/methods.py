"""Sections on each method's variants on one benchmark, and on each method's use case."""

from collections.abc import Collection

import pandas as pd

from ite_core._util.text import join_names
from ite_core.benchmark import leaderboard
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.published import CAVEATS, get_published_result
from ite_core.benchmark.results import ResultRecord
from ite_core.benchmark.variants import (
    DEFAULT,
    NO_TERM,
    PAPER,
    TUNED,
    VariantResult,
    collect_variants,
)
from ite_core.reporting.sections.section import Section
from ite_core.reporting.text.methods import ESTIMATOR_DESCRIPTIONS
from ite_core.reporting.text.metrics import describe_metric

_VARIANT_COLUMNS = {
    PAPER: "Paper preset",
    DEFAULT: "Our default",
    TUNED: "Tuned",
    NO_TERM: "Without its term",
}
_NOT_APPLICABLE = "—"


def build_variants_section(
    records: Collection[ResultRecord], benchmark_name: str, target: str
) -> Section:
    benchmark = BENCHMARKS[benchmark_name]
    by_method = collect_variants(records, target, benchmark.metric)
    rows = [
        {
            "Method": method,
            "Published": str(
                get_published_result(benchmark_name, target, method) or _NOT_APPLICABLE
            ),
        }
        | {
            column: _format_variant_cell(variants[kind], len(benchmark.replication_numbers))
            if kind in variants
            else _NOT_APPLICABLE
            for kind, column in _VARIANT_COLUMNS.items()
        }
        for method, variants in by_method.items()
    ]
    notes = [
        "Means over replications, with 95% intervals. “Better” and “worse” mark a paired "
        "difference from our default, on the replications that both have, whose interval excludes "
        "zero. A dash means that the method has no such figure or version. Run more can fill what "
        "is not run: give the runs one name, and they stand side by side under Results."
    ]
    tuned = [variant for variants in by_method.values() if (variant := variants.get(TUNED))]
    if protocols := sorted({str(variant.record.entry.protocol) for variant in tuned}):
        notes.append(f"Tuning was by the {join_names(protocols, 'or')} search.")
    notes += [CAVEATS[benchmark_name]] if benchmark_name in CAVEATS else []
    title = f"Each method on {benchmark.format_heading(target)}"
    return Section(title, [describe_metric(benchmark.metric)], pd.DataFrame(rows), notes=notes)


def _format_variant_cell(variant: VariantResult | None, replication_count: int) -> str:
    if variant is None:
        return "not run"
    if not (count := int(variant.mean["count"])):
        return "failed"
    if variant.record.resolve_fit_record() != variant.record:
        return "kept the defaults"
    parts = [leaderboard.format_with_interval(variant.mean.to_frame().T).iloc[0]]
    if (change := variant.difference) is not None and (change.high < 0 or change.low > 0):
        parts.append("better" if change.high < 0 else "worse")
    if count < replication_count:
        parts.append(f"{count} of {replication_count} run")
    return ", ".join(parts)


def build_descriptions_section() -> Section:
    rows = [
        (method_name, *description) for method_name, description in ESTIMATOR_DESCRIPTIONS.items()
    ]
    table = pd.DataFrame(rows, columns=["Method", "Its idea", "When to use it"])
    return Section("What each method is for", table=table)
