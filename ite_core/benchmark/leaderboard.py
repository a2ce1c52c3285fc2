"""Aggregate fits into a leaderboard: means, intervals, paired differences and published results."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.metrics import IN_SAMPLE_SUFFIX, METRICS, RESOURCE_METRICS
from ite_core.benchmark.published import PublishedResult, get_published_result
from ite_core.benchmark.results import ResultRecord
from ite_core.sampling.estimate import Estimate

_SIGNED_METRICS = ("ate", "att", "atc")
_PROPORTION_METRICS = ("policy_risk", "coverage")


def format_metric_title(metric: str) -> str:
    name = metric.removesuffix(IN_SAMPLE_SUFFIX)
    return (METRICS | RESOURCE_METRICS)[name] + ("" if name == metric else ", in sample")


def pivot_by_replication(fits: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return `metric` by replication and label. `fits` must be of one benchmark and target."""
    return fits.pivot(index="replication", columns="label", values=metric)


def summarise_columns(values: pd.DataFrame, benchmark: str) -> pd.DataFrame:
    """Return each column's mean, the mean's 95% t interval, its median and its count.

    J resplits of one data set are not independent, so the mean's variance is
    s² (1 / J + test rows / training rows): the corrected resampled t of Nadeau and Bengio (2003).
    """
    counts = values.count()
    standard_errors = values.std() * np.sqrt(1 / counts + BENCHMARKS[benchmark].test_train_ratio)
    statistics = zip(values.mean(), standard_errors, counts - 1, strict=True)
    result = pd.DataFrame(
        [vars(Estimate.from_standard_error(*arguments)) for arguments in statistics],
        index=values.columns,
        columns=["estimate", "low", "high"],
    )
    return result.assign(median=values.median(), count=counts)


def summarise_metric(fits: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return `summarise_columns` of `metric`, with intervals clipped to the metric's range."""
    name = metric.removesuffix(IN_SAMPLE_SUFFIX)
    result = summarise_columns(pivot_by_replication(fits, metric), fits.benchmark.iloc[0])
    return result.assign(
        low=result.low.clip(lower=None if name in _SIGNED_METRICS else 0),
        high=result.high.clip(upper=1 if name in _PROPORTION_METRICS else None),
    )


def summarise_differences(fits: pd.DataFrame, metric: str, baseline_label: str) -> pd.DataFrame:
    """Summarise each label minus `baseline_label`, on the replications common to both."""
    values = pivot_by_replication(fits, metric)
    return summarise_columns(
        values.drop(columns=baseline_label).sub(values[baseline_label], axis=0),
        fits.benchmark.iloc[0],
    )


def build_leaderboard(fits: pd.DataFrame, benchmark: str, metric: str) -> pd.DataFrame:
    """Return labels in ascending order. Only the primary metric has `reference` and `missed`."""
    board = summarise_metric(fits, metric)
    labels = fits.groupby("label")
    board["failed"] = labels.error.count()
    board["seconds"] = labels.seconds.median()
    is_primary_metric = metric == BENCHMARKS[benchmark].metric
    board["reference"] = [
        get_published_result(benchmark, fits.target.iloc[0], name) if is_primary_metric else None
        for name in labels.estimator.first()[board.index]
    ]
    expected_count = len(BENCHMARKS[benchmark].replication_numbers)
    rows = board.to_dict("records")
    board["missed"] = [
        bool(row["reference"]) and row["reference"].compute_excess(row["estimate"]) > 0
        for row in rows
    ]
    board["verdict"] = [
        _format_verdict(row["estimate"], row["reference"], row["count"], expected_count)
        for row in rows
    ]
    return board.sort_values("estimate", kind="stable")


def _format_verdict(
    mean: float, published_result: PublishedResult | None, count: int, expected_count: int
) -> str:
    if published_result is None or not count:
        return ""
    excess = published_result.compute_excess(mean)
    verdict = f"missed by {format_number(excess)}" if excess else "met"
    return (
        verdict
        if count >= expected_count
        else f"{verdict} so far ({count} of {expected_count} run)"
    )


def format_number(value: float) -> str:
    if np.isnan(value):
        return ""
    if 1e-6 < abs(value) < 0.01:
        return np.format_float_positional(value, 2, fractional=False)
    return f"{value:z.{3 if abs(value) < 1 else 2 if abs(value) < 100 else 1}f}"


def expand_exponents(label: str) -> str:
    """Return `label` with scientific notation, which keeps file names short, as decimals."""
    return re.sub(
        r"(?<==)[\d.]+e-?\d+",
        lambda match: np.format_float_positional(float(match[0]), trim="-"),
        label,
    )


def format_with_interval(rows: pd.DataFrame) -> pd.Series:
    """Format the columns `estimate`, `low` and `high` as "0.41 (0.36 to 0.46)"."""
    interval = " (" + rows.low.map(format_number) + " to " + rows.high.map(format_number) + ")"
    return rows.estimate.map(format_number) + interval.where(rows.low.notna(), "")


def build_text_table(
    fits: pd.DataFrame, benchmark: str, metric: str, baseline_label: str
) -> pd.DataFrame:
    """Return the leaderboard as strings, without empty columns."""
    board = build_leaderboard(fits, benchmark, metric)
    columns = {
        f"{format_metric_title(metric)} (95% interval)": format_with_interval(board),
        "Median": board["median"].map(format_number),
        "Reference": board.reference.map(lambda published_result: str(published_result or "")),
        "Verdict": board.verdict,
    }
    if baseline_label in board.index and len(board) > 1:
        columns[f"Minus {baseline_label}"] = format_with_interval(
            summarise_differences(fits, metric, baseline_label)
        )
    columns |= {
        name: column.map(format_number)
        for name, column in _summarise_interval_metrics(fits, metric).items()
    }
    columns["Median seconds"] = board.seconds.map(format_number)
    columns["Fits"] = board["count"].astype(str)
    columns["Failed"] = board.failed.map(lambda count: str(count or ""))
    text = pd.DataFrame(columns).reindex(board.index).fillna("").rename_axis("Estimator")
    return text.loc[:, (text != "").any()].reset_index()


def build_numeric_table(
    fits: pd.DataFrame, benchmark: str, metric: str, baseline_label: str
) -> pd.DataFrame:
    """Return the leaderboard with numeric cells, so that its columns can be sorted."""
    board = build_leaderboard(fits, benchmark, metric)
    published = board.reference.dropna()
    columns = {
        format_metric_title(metric): board.estimate,
        "95% from": board.low,
        "95% to": board.high,
        "Median": board["median"],
        "Published": published.map(lambda published_result: published_result.value),
        "Verdict": board.verdict[published.index],
    }
    if baseline_label in board.index and len(board) > 1:
        paired = summarise_differences(fits, metric, baseline_label)
        columns |= {
            f"Minus {baseline_label}": paired.estimate,
            "From": paired.low,
            "To": paired.high,
        }
    columns |= _summarise_interval_metrics(fits, metric)
    columns |= {"Seconds": board.seconds, "Fits": board["count"]}
    columns |= {"Failed": board.failed} if board.failed.any() else {}
    result = pd.DataFrame(columns).reindex(board.index).rename_axis("Estimator")
    return result.dropna(axis=1, how="all").reset_index()


def _summarise_interval_metrics(fits: pd.DataFrame, metric: str) -> dict[str, pd.Series]:
    names = [name for name in ("coverage", "width_ratio") if name != metric]
    return {format_metric_title(name): fits.groupby("label")[name].mean() for name in names}


def summarise_by_balance(
    records_by_label: Mapping[str, ResultRecord], fits: pd.DataFrame
) -> pd.DataFrame:
    """Return root PEHE of the entries that fix `balance`, γ. A `series` differs only in γ."""
    rows = {}
    for label, record in records_by_label.items():
        other_settings = dict(record.entry.settings)
        if (balance := other_settings.pop("balance", None)) is not None:
            rows[label] = (
                expand_exponents(replace(record.entry, settings=other_settings).label),
                balance,
            )
    cells = pd.DataFrame.from_dict(rows, orient="index", columns=["series", "balance"])
    errors = summarise_metric(fits, "root_pehe")
    return cells.join(errors[errors["count"] > 0], how="inner").sort_values("balance")


def tabulate_published_results(board: pd.DataFrame) -> pd.DataFrame:
    """Return a leaderboard's published results as `estimate`, `low` and `high` columns."""
    result = {
        label: (
            published_result.value,
            published_result.value - published_result.margin,
            published_result.value + published_result.margin,
        )
        for label, published_result in board.reference.dropna().items()
    }
    return pd.DataFrame.from_dict(result, orient="index", columns=["estimate", "low", "high"])


def list_warnings(fits: pd.DataFrame) -> list[str]:
    failures = fits.groupby(["label", "error"]).size()
    messages = [f"{label} failed in {count}: {error}" for (label, error), count in failures.items()]
    if pivot_by_replication(fits[fits.error.isna()], "target").isna().any(axis=None):
        messages.append("These means cover different replications: rely on the paired differences.")
    return messages
