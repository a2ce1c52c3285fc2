"""Diagnostic charts for a model. `arm_names` has the comparator first."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from ite_core._util.arrays import Integers
from ite_core._util.text import append_unit
from ite_core.effects.confounding import MAX_BALANCED_SMD, Balance
from ite_core.effects.ranking import QuantileGroup, Ranking
from ite_core.prediction.performance import Performance
from ite_core.reporting.charts.study import plot_histograms_by_arm
from ite_core.reporting.charts.style import (
    ACCENT_STYLE,
    PRIMARY_STYLE,
    REFERENCE_LINE,
    build_error_bars,
    build_vertical_line,
    create_figure,
    escape_plotly_text,
    get_series_style,
)

MAX_COVARIATES_PLOTTED = 12
_MAX_TICK_LENGTH = 26


def plot_overlap(counts: Integers, arm_names: Sequence[str], arm_index: int) -> go.Figure:
    """Plot the propensity for `arm_index` by arm received, from the overlap histogram `counts`."""
    edges = np.linspace(0, 1, counts.shape[2] + 1)
    chart = plot_histograms_by_arm(
        edges,
        counts[:, arm_index],
        [f"Received {arm}" for arm in arm_names],
        f"Chance of {arm_names[arm_index]}",
    )
    return chart.update_xaxes(tickformat=".0%")


def plot_balance(covariate_balance: Balance, labels: Sequence[str]) -> go.Figure:
    """Plot the largest standardised differences, starting with any left after weighting."""
    priority = np.where(
        covariate_balance.after > MAX_BALANCED_SMD,
        10 + covariate_balance.after,
        covariate_balance.before,
    )
    top_indices = np.argsort(-priority, kind="stable")[:MAX_COVARIATES_PLOTTED]
    rows = np.arange(len(top_indices))
    points = [
        go.Scatter(
            x=differences[top_indices],
            y=rows,
            text=[escape_plotly_text(labels[index]) for index in top_indices],
            name=name,
            mode="markers",
            marker=style.marker,
            cliponaxis=False,
            hovertemplate="%{text}: %{x:.2f}",
        )
        for name, differences, style in (
            ("Crude", covariate_balance.before, ACCENT_STYLE),
            ("Weighted", covariate_balance.after, PRIMARY_STYLE),
        )
    ]
    ticks = [escape_plotly_text(_truncate_label(labels[index])) for index in top_indices]
    return create_figure(
        points,
        "Standardised difference",
        xaxis={"rangemode": "tozero"},
        yaxis={"tickvals": rows, "ticktext": ticks, "autorange": "reversed", "zeroline": False},
        shapes=[build_vertical_line(MAX_BALANCED_SMD)],
    )


def _truncate_label(label: str) -> str:
    return label if len(label) <= _MAX_TICK_LENGTH else f"{label[: _MAX_TICK_LENGTH - 1]}…"


def plot_effect_calibration(
    rankings: Sequence[Ranking], arm_names: Sequence[str], scale: float, unit: str
) -> go.Figure:
    predicted = [[group.predicted * scale for group in ranking.calibration] for ranking in rankings]
    points = [
        _build_observed_trace(x_values, ranking.calibration, scale, arm_names, arm)
        for arm, (x_values, ranking) in enumerate(zip(predicted, rankings, strict=True), start=1)
    ]
    limits = [np.min(predicted), np.max(predicted)]
    identity_line = go.Scatter(
        x=limits, y=limits, name="Agreement", mode="lines", line=REFERENCE_LINE
    )
    return create_figure(
        [*points, identity_line],
        append_unit("Predicted effect", unit),
        append_unit("Observed effect", unit),
    )


def plot_toc(
    rankings: Sequence[Ranking], arm_names: Sequence[str], scale: float, title: str
) -> go.Figure:
    traces = []
    for arm, ranking in enumerate(rankings, start=1):
        fractions, gains = ranking.fractions, [gain.rescale(scale) for gain in ranking.toc]
        band = go.Scatter(
            x=fractions + fractions[::-1],
            y=[gain.low for gain in gains] + [gain.high for gain in reversed(gains)],
            mode="none",
            fill="toself",
            fillcolor=get_series_style(arm).to_rgba(),
            showlegend=False,
            hoverinfo="skip",
        )
        point_estimates = [gain.estimate for gain in gains]
        name = escape_plotly_text(arm_names[arm])
        traces += [
            band,
            go.Scatter(
                x=fractions,
                y=point_estimates,
                name=name,
                mode="lines",
                line=get_series_style(arm).line,
            ),
        ]
    x_title = "Share of patients, most promising first"
    return create_figure(traces, x_title, title, xaxis={"tickformat": ".0%"}, showlegend=True)


def plot_effects_by_risk(
    quartiles: Sequence[Sequence[QuantileGroup]],
    arm_names: Sequence[str],
    scale: float,
    x_title: str,
    unit: str,
) -> go.Figure:
    # Offset the arms horizontally, so that their intervals do not overlap.
    offsets = (np.arange(len(quartiles)) - (len(quartiles) - 1) / 2) * 0.5 / len(quartiles)
    positions = np.arange(len(quartiles[0]))
    points = [
        _build_observed_trace((positions + offset).tolist(), groups, scale, arm_names, arm)
        for arm, (offset, groups) in enumerate(zip(offsets, quartiles, strict=True), start=1)
    ]
    return create_figure(
        points,
        x_title,
        append_unit("Observed effect", unit),
        xaxis={
            "tickvals": positions,
            "ticktext": ["Lowest", "2", "3", "Highest"],
            "zeroline": False,
        },
        yaxis={"rangemode": "tozero"},
        showlegend=True,
    )


def _build_observed_trace(
    x_values: list[float],
    groups: Sequence[QuantileGroup],
    scale: float,
    arm_names: Sequence[str],
    arm: int,
) -> go.Scatter:
    observed = [group.observed.rescale(scale) for group in groups]
    return go.Scatter(
        x=x_values,
        y=[effect.estimate for effect in observed],
        error_y=build_error_bars(observed, get_series_style(arm).colour),
        text=[f"{group.patients:,} patients" for group in groups],
        name=escape_plotly_text(arm_names[arm]),
        mode="markers",
        marker=get_series_style(arm).marker,
        hoverinfo="y+text",
    )


def plot_outcome_calibration(performance: Performance, scale: float, unit: str) -> go.Figure:
    predicted = [group.expected * scale for group in performance.bins]
    observed = [group.observed.rescale(scale) for group in performance.bins]
    observed_means = [group.estimate for group in observed]
    limits = [min(predicted + observed_means), max(predicted + observed_means)]
    points = go.Scatter(
        x=predicted,
        y=observed_means,
        error_y=build_error_bars(observed, PRIMARY_STYLE.colour),
        text=[f"{group.patients:,} patients" for group in performance.bins],
        mode="markers",
        marker=PRIMARY_STYLE.marker,
        hoverinfo="x+y+text",
    )
    identity_line = go.Scatter(
        x=limits, y=limits, mode="lines", line=REFERENCE_LINE, hoverinfo="skip"
    )
    return create_figure(
        [identity_line, points],
        append_unit("Predicted", unit),
        append_unit("Observed", unit),
        showlegend=False,
    )
