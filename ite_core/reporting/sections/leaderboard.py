"""The section on the best estimator for each benchmark, and the significance of its lead."""

from collections.abc import Sequence

import pandas as pd

from ite_core._util.text import join_names
from ite_core.benchmark import leaderboard
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.reporting.sections.section import Section

_MAX_ESTIMATORS_NAMED = 3


def build_leaders_section(panels: Sequence[tuple[pd.DataFrame, str]]) -> Section:
    """Build the section from (fits, heading) pairs, one for each benchmark and target."""
    findings = [_describe_leader(fits, heading) for fits, heading in panels]
    caution = "A benchmark's winner need not win on your patients: see This study."
    return Section("Leaders", [*findings, caution])


def _describe_leader(fits: pd.DataFrame, heading: str) -> str:
    """Describe the best estimator by the benchmark's primary metric, where lower is better."""
    if fits.error.notna().all():
        return f"{heading} has no results yet."
    metric = BENCHMARKS[fits.benchmark.iloc[0]].metric
    means = leaderboard.summarise_metric(fits, metric).estimate.dropna().sort_values(kind="stable")
    best = str(means.index[0])
    if len(means) == 1:
        return f"{heading} has results for {best} alone."
    differences = leaderboard.summarise_differences(fits, metric, best).loc[means.index[1:]]
    headline = (
        f"{best} leads on {heading} ({leaderboard.format_metric_title(metric)} "
        f"{leaderboard.format_number(means[best])})."
    )
    if (differences.low > 0).all():
        return f"{headline} It is clearly ahead of every other shown."
    groups = {
        "It is clearly ahead of {}.": differences.low > 0,
        "It cannot be told from {}.": differences.low <= 0,
        "Too few replications were run to compare it with {}.": differences.low.isna(),
    }
    sentences = [
        template.format(_format_labels(differences.index[mask]))
        for template, mask in groups.items()
        if mask.any()
    ]
    return " ".join([headline, *sentences])


def _format_labels(labels: pd.Index) -> str:
    return (
        f"{len(labels)} others" if len(labels) > _MAX_ESTIMATORS_NAMED else join_names(list(labels))
    )
