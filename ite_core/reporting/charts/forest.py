"""Charts with a labelled row for each estimate: forest and tornado plots."""

from collections.abc import Sequence

import plotly.graph_objects as go

from ite_core.reporting.charts.style import (
    ACCENT_STYLE,
    PRIMARY_STYLE,
    REFERENCE_LINE,
    build_error_bars,
    build_vertical_line,
    create_figure,
    wrap_label,
)
from ite_core.sampling.estimate import Estimate

_MAX_LABEL_WIDTH = 24


def plot_forest(rows: Sequence[tuple[str, Estimate]], overall: float, title: str) -> go.Figure:
    """Plot subgroup effects, with a dotted reference line at the `overall` effect."""
    effects = [effect for _, effect in rows]
    points = go.Scatter(
        x=[effect.estimate for effect in effects],
        y=list(range(len(rows))),
        error_x=build_error_bars(effects, PRIMARY_STYLE.colour),
        mode="markers",
        marker=PRIMARY_STYLE.marker,
        hoverinfo="x",
    )
    return _create_row_figure([points], [name for name, _ in rows], overall, title)


def plot_ratio_forest(
    rows: Sequence[tuple[str, Estimate]], overall: float, title: str
) -> go.Figure:
    """Plot ratios on a log axis, with reference lines at 1 and at the `overall` ratio."""
    figure = plot_forest(rows, overall, title)
    figure.layout.shapes[0].update(x0=1, x1=1)
    return figure.update_xaxes(type="log", dtick="D2", minorloglabels="complete")


def plot_tornado(
    rows: Sequence[tuple[str, float, float]], base_value: float, title: str
) -> go.Figure:
    """Plot a range for each row. One that includes zero, changing the decision, is highlighted."""
    styles = [ACCENT_STYLE if low <= 0 <= high else PRIMARY_STYLE for _, low, high in rows]
    bars = [
        go.Bar(
            x=[high - low],
            base=[low],
            y=[index],
            orientation="h",
            width=0.6,
            marker=style.bar,
            hoverinfo="skip",
        )
        for index, ((_, low, high), style) in enumerate(zip(rows, styles, strict=True))
    ]
    return _create_row_figure(bars, [name for name, *_ in rows], base_value, title).update_layout(
        barmode="overlay"
    )


def _create_row_figure(
    traces: Sequence[object], names: Sequence[str], reference_value: float, title: str
) -> go.Figure:
    ticks = [wrap_label(name, _MAX_LABEL_WIDTH, 2) for name in names]
    return create_figure(
        traces,
        title,
        height=90 + 36 * len(names),
        showlegend=False,
        margin_t=8,
        xaxis={"rangemode": "tozero"},
        yaxis={
            "tickvals": list(range(len(names))),
            "ticktext": ticks,
            "range": [len(names) - 0.5, -0.5],
            "showgrid": False,
            "zeroline": False,
        },
        shapes=[
            build_vertical_line(0) | {"line": REFERENCE_LINE | {"dash": "solid"}},
            build_vertical_line(reference_value),
        ],
    )
