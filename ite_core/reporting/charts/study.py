"""Charts of a study's observed outcomes, by arm."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from ite_core._util.arrays import Floats, Integers
from ite_core._util.text import append_unit
from ite_core.outcomes.target import Target
from ite_core.reporting.charts.style import create_figure, escape_plotly_text, get_series_style
from ite_core.reporting.text.family_display import get_family_display
from ite_core.study.study import Study

TAIL_FRACTION = 0.005
_BIN_COUNT = 30


def plot_histograms_by_arm(
    edges: Floats, counts: Integers, arm_names: Sequence[str], x_title: str
) -> go.Figure:
    """Plot `counts`, shape (n_arms, n_bins), as proportions so that small arms stay visible."""
    traces = [
        go.Scatter(
            x=np.repeat(edges, 2),
            y=np.pad(np.repeat(bin_counts / bin_counts.sum(), 2), 1),
            name=escape_plotly_text(arm_names[arm]),
            mode="lines",
            line=get_series_style(arm).line | {"width": 2},
            fill="tozeroy",
            fillcolor=get_series_style(arm).to_rgba(),
            hoverinfo="skip",
        )
        for arm, bin_counts in enumerate(counts)
    ]
    return create_figure(traces, x_title, "Share of the arm", yaxis={"tickformat": ".0%"})


def plot_observed_values(study: Study, target: Target) -> go.Figure:
    """Plot the observed values of `target` by arm, in the chart that suits its family."""
    plotters = {"histogram": _plot_histogram, "event_rates": _plot_event_rates}
    return plotters[get_family_display(target).observed_chart](study, target)


def _plot_histogram(study: Study, target: Target) -> go.Figure:
    """Plot a histogram with the tails clipped into the end bins."""
    is_observed = ~np.isnan(study.values[:, target.index])
    values, arm = study.values[is_observed, target.index], study.arm[is_observed]
    limits = np.quantile(values, [TAIL_FRACTION, 1 - TAIL_FRACTION])
    low, high = limits if np.ptp(limits) else (values.min(), values.max())
    edges = np.linspace(low, high, _BIN_COUNT + 1)
    if (values % 1 == 0).all():  # integer bin widths prevent aliasing of integer values
        width = np.ceil((high - low) / _BIN_COUNT)
        edges = np.arange(np.floor(low) - 0.5, high + width, width)
    clipped = values.clip(low, high)
    counts = [
        np.histogram(clipped[arm == arm_index], edges)[0] for arm_index in range(len(study.arms))
    ]
    return plot_histograms_by_arm(
        edges, np.array(counts), study.arm_names, append_unit(target.label, target.unit)
    )


def _plot_event_rates(study: Study, target: Target) -> go.Figure:
    event_rates = study.crude_means[:, target.index]
    bars = [
        go.Bar(
            x=[escape_plotly_text(name)],
            y=[event_rates[arm]],
            marker=get_series_style(arm).bar,
            width=0.5,
            texttemplate="%{y:.1%}",
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
        for arm, name in enumerate(study.arm_names)
    ]
    chart = create_figure(
        bars, target.label, "Share of the arm", showlegend=False, barmode="overlay"
    )
    return chart.update_xaxes(type="category").update_yaxes(tickformat=".1~%")
