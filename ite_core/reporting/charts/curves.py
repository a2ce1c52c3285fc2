"""Event-free survival curves, with a line for each arm."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from ite_core._util.arrays import Floats
from ite_core.prediction.curves import SUPPRESSED_COUNT, Curves
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.reporting.charts.style import create_figure, escape_plotly_text, get_series_style

_HEIGHT = 320
_ROW_HEIGHT = 22  # pixels, for each arm's numbers at risk


def plot_event_free_curves(
    curves: Curves,
    probabilities: Floats,
    arm_names: Sequence[str],
    event: str,
    stepped: bool = False,
) -> go.Figure:
    """Plot `probabilities`, shape (n_arms, n_times), omitting any arm that is all NaN.

    The hover label gives every arm's value at any time up to the horizon.
    """
    unit, unit_length = curves.measure.display_unit
    lines = [
        go.Scatter(
            x=np.r_[0, curves.times] / unit_length,
            y=np.r_[1, curve].round(5),
            name=escape_plotly_text(arm_names[arm]),
            mode="lines",
            line=get_series_style(arm).line | {"shape": "hv" if stepped else "linear"},
            hovertemplate="%{y:.1%}",
        )
        for arm, curve in enumerate(probabilities)
        if not np.isnan(curve).all()
    ]
    # Truncate the y axis for a rare event, whose curves would overlap on a 0-1 scale.
    min_probability = np.nanmin(probabilities, initial=1)
    y_min = 0.8 if min_probability > 0.85 else 0
    return create_figure(
        lines,
        unit.capitalize() or curves.measure.time,
        f"Free of {event}",
        _HEIGHT,
        hovermode="x unified",
        showlegend=True,
        xaxis={
            "tickvals": curves.ticks / unit_length,
            "hoverformat": ",.3~r",
            "tickformat": ",.4~r",
        },
        yaxis={"tickformat": ".0%", "range": [y_min, 1 + (1 - y_min) / 50]},
    )


def plot_kaplan_meier(curves: Curves, arm_names: Sequence[str], event: str) -> go.Figure:
    """Plot the unadjusted curves, with each arm's numbers at risk below the x axis."""
    chart = plot_event_free_curves(
        curves, curves.crude, arm_names, event, stepped=not curves.is_pooled
    )
    ticks = curves.ticks / curves.measure.display_unit[1]
    for arm, counts in enumerate(curves.at_risk):
        annotation = {
            "y": 0,
            "yref": "paper",
            "yanchor": "top",
            "showarrow": False,
            "align": "left",
        }
        annotation["yshift"] = -50 - 2 * _ROW_HEIGHT * arm
        chart.add_annotation(
            annotation,
            x=0,
            xref="paper",
            xanchor="left",
            text=f"<b>At risk: {escape_plotly_text(arm_names[arm])}</b>",
        )
        annotation["yshift"] = -50 - 2 * _ROW_HEIGHT * arm - 18
        for tick, count in zip(ticks, counts, strict=True):
            text = f"&lt;{MIN_CELL_SIZE}" if count == SUPPRESSED_COUNT else f"{count:,}"
            chart.add_annotation(annotation, x=tick, text=text)
    table_height = 2 * _ROW_HEIGHT * len(arm_names)
    chart.update_xaxes(range=[-0.04 * ticks[-1], 1.04 * ticks[-1]], title_standoff=4)
    return chart.update_layout(height=_HEIGHT + table_height, margin={"b": 50 + table_height})
