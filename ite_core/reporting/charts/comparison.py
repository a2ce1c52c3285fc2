"""Charts that compare estimators. Tables of means have `estimate`, `low` and `high` columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ite_core.reporting.charts.style import (
    ACCENT_STYLE,
    NEUTRAL_STYLE,
    PRIMARY_STYLE,
    REFERENCE_LINE,
    SeriesStyle,
    create_figure,
    escape_plotly_text,
    get_series_style,
)
from ite_core.reporting.text.rounding import format_number

_HEIGHT = 420
_NO_EXPONENT_FORMAT = {"exponentformat": "none"}
_MAX_LABEL_WIDTH = 18  # longer row labels are wrapped, to leave room for the plot on a phone


def _build_mean_error_bars(means: pd.DataFrame, style: SeriesStyle) -> dict[str, Any]:
    above, below = means.high - means.estimate, means.estimate - means.low
    return {"array": above, "arrayminus": below, "color": style.colour, "width": 0}


def _create_row_figure(
    traces: Sequence[Any], names: Sequence[str], x_title: str, show_legend: bool
) -> go.Figure:
    """Create a figure with a row for each of `names`, the first at the top."""
    lines = [name.split("+") if len(name) > _MAX_LABEL_WIDTH else [name] for name in names]
    y_axis = {
        "tickvals": list(range(len(names))),
        "ticktext": ["<br>+".join(map(escape_plotly_text, parts)) for parts in lines],
        "range": [len(names) - 0.5, -0.5],
        "zeroline": False,
    }
    height = 110 + (12 + 14 * max(map(len, lines))) * len(names)
    return create_figure(
        traces,
        x_title,
        height=height,
        showlegend=show_legend,
        yaxis=y_axis,
        xaxis=_NO_EXPONENT_FORMAT,
    )


def plot_ranking(
    means: pd.DataFrame, x_title: str, references: pd.DataFrame | None = None
) -> go.Figure:
    """Plot `means` with intervals, and any published `references` just below them."""
    series = [("Measured", means, PRIMARY_STYLE, 0.0)]
    if references is not None and len(references):
        series = [
            ("Measured", means, PRIMARY_STYLE, -0.15),
            ("Published", references, ACCENT_STYLE, 0.15),
        ]
    traces = [
        go.Scatter(
            x=rows.estimate,
            y=means.index.get_indexer(rows.index) + offset,
            error_x=_build_mean_error_bars(rows, style),
            mode="markers",
            marker=style.marker | {"size": 8},
            name=name,
            hovertemplate="%{x:,.3r}",
        )
        for name, rows, style, offset in series
    ]
    return _create_row_figure(traces, list(means.index), x_title, len(series) > 1)


def plot_replication_boxes(values: pd.DataFrame, x_title: str) -> go.Figure:
    """Plot a box for each column of `values`, over replications."""
    cells = values.set_axis(range(values.shape[1]), axis=1).melt().dropna()
    boxes = go.Box(
        x=cells["value"],
        y=cells["variable"].astype(int),
        orientation="h",
        marker={"color": PRIMARY_STYLE.colour, "size": 4},
        line={"width": 1.5},
        hoverinfo="x",
    )
    return _create_row_figure([boxes], list(values), x_title, False)


def plot_metric_against_time(means: pd.DataFrame, y_title: str) -> go.Figure:
    """Plot the metric against fit time. The legend names only the Pareto-optimal estimators."""
    rows = means.dropna(subset=["estimate", "seconds"]).sort_values("seconds")
    pareto_labels = rows.index[rows.estimate == rows.estimate.cummin()]
    series = [("Beaten by a faster one", rows.drop(pareto_labels), NEUTRAL_STYLE)]
    series += [
        (label, rows.loc[[label]], get_series_style(index))
        for index, label in enumerate(pareto_labels, 1)
    ]
    traces = [
        go.Scatter(
            x=subset.seconds,
            y=subset.estimate,
            error_y=_build_mean_error_bars(subset, style),
            text=[escape_plotly_text(label) for label in subset.index],
            mode="markers",
            marker=style.marker,
            name=escape_plotly_text(name),
            hovertemplate="%{text}: %{y:,.3r} in %{x:,.2r} s<extra></extra>",
        )
        for name, subset, style in series
    ]
    limits = np.log10([rows.seconds.min() / 1.5, rows.seconds.max() * 1.5]).tolist()
    log_axis = {"type": "log", "range": limits, "dtick": "D2", "minorloglabels": "complete"}
    return create_figure(
        traces, "Median seconds for a fit", y_title, _HEIGHT, showlegend=True, xaxis=log_axis
    )


def plot_predicted_against_true(samples: Mapping[str, Mapping[str, list[float]]]) -> go.Figure:
    """Plot each sample's `predicted` effects against its `true` effects."""
    true_effects = [value for sample in samples.values() for value in sample["true"]]
    limits = [min(true_effects), max(true_effects)]
    traces = [
        go.Scatter(
            x=sample["true"],
            y=sample["predicted"],
            mode="markers",
            marker=get_series_style(index).marker | {"size": 7, "opacity": 0.75},
            name=escape_plotly_text(name),
        )
        for index, (name, sample) in enumerate(samples.items(), 1)
    ]
    identity_line = go.Scatter(x=limits, y=limits, mode="lines", line=REFERENCE_LINE, name="Exact")
    return create_figure([*traces, identity_line], "True effect", "Predicted effect", _HEIGHT)


def plot_search_history(losses: Sequence[float | None], selected_index: int) -> go.Figure:
    loss = pd.Series(losses, index=range(1, len(losses) + 1), dtype=float)
    selected_marker = {
        "color": ACCENT_STYLE.colour,
        "symbol": "circle-open",
        "size": 20,
        "line": {"width": 2.5},
    }
    step_line = NEUTRAL_STYLE.line | {"shape": "hv"}
    traces = [
        go.Scatter(x=loss.index, y=loss, mode="markers", marker=PRIMARY_STYLE.marker, name="Trial"),
        go.Scatter(x=loss.index, y=loss.cummin(), mode="lines", line=step_line, name="Best so far"),
        go.Scatter(
            x=[selected_index + 1],
            y=[losses[selected_index]],
            mode="markers",
            marker=selected_marker,
            name="Chosen",
        ),
    ]
    return create_figure(traces, "Trial", "Held-out loss")


def plot_balance_sweep(cells: pd.DataFrame) -> go.Figure:
    """Plot root PEHE against γ, on a categorical axis as γ spans decades and may be zero."""
    traces = [
        go.Scatter(
            x=rows.balance.map(format_number),
            y=rows.estimate,
            error_y=_build_mean_error_bars(rows, get_series_style(index)),
            mode="lines+markers",
            line=get_series_style(index).line,
            marker=get_series_style(index).marker,
            name=escape_plotly_text(name),
        )
        for index, (name, rows) in enumerate(cells.groupby("series"), 1)
    ]
    axis = {"type": "category", "categoryarray": [*map(format_number, cells.balance.unique())]}
    return create_figure(
        traces, "γ, the weight on balance", "Root PEHE", showlegend=True, xaxis=axis
    )


def plot_disagreement(disagreement_rates: pd.DataFrame) -> go.Figure:
    positions = list(range(len(disagreement_rates)))
    heatmap = go.Heatmap(
        x=positions,
        y=positions,
        z=disagreement_rates.to_numpy(),
        zmin=0,
        zmax=0.5,
        colorscale=[[0, "#f6efe8"], [1, ACCENT_STYLE.colour]],
        texttemplate="%{z:.0%}",
        textfont={"color": "black"},
        showscale=False,
        hoverinfo="skip",
    )
    names = [escape_plotly_text(name) for name in disagreement_rates.index]
    axis = {"tickvals": positions, "ticktext": names, "showgrid": False, "zeroline": False}
    y_axis = axis | {"autorange": "reversed"}
    return create_figure([heatmap], height=100 + 36 * len(positions), xaxis=axis, yaxis=y_axis)


def plot_embedding(points: pd.DataFrame, arm_names: Sequence[str]) -> go.Figure:
    """Plot a t-SNE embedding with columns `x`, `y` and `arm`. The arbitrary axes are hidden."""
    traces = [
        go.Scatter(
            x=rows.x,
            y=rows.y,
            mode="markers",
            marker=get_series_style(arm).marker | {"size": 6, "opacity": 0.8},
            name=escape_plotly_text(arm_names[arm]),
            hoverinfo="skip",
        )
        for arm, rows in points.groupby("arm")
    ]
    return create_figure(traces, height=360, xaxis_visible=False, yaxis_visible=False)
