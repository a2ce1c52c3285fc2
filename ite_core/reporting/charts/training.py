"""Charts of training losses and ensemble weights."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from ite_core.reporting.charts.style import create_figure, escape_plotly_text, get_series_style


def plot_loss_curves(
    losses: Mapping[str, Sequence[float]], x_title: str = "Checkpoint"
) -> go.Figure:
    lines = [
        go.Scatter(
            x0=1,
            y=list(curve),
            name=escape_plotly_text(name),
            mode="lines",
            line=get_series_style(index).line,
        )
        for index, (name, curve) in enumerate(losses.items(), start=1)
    ]
    return create_figure(lines, x_title, "Loss", 260, showlegend=True)


def plot_stack_weights(weights: Mapping[str, Mapping[str, float]]) -> go.Figure:
    """Plot `weights`, which is keyed by target and then by learner."""
    bars = [
        go.Bar(
            x=[escape_plotly_text(learner) for learner in learner_weights],
            y=list(learner_weights.values()),
            name=escape_plotly_text(target).capitalize(),
            marker=get_series_style(index).bar,
            texttemplate="%{y:.0%}",
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
        )
        for index, (target, learner_weights) in enumerate(weights.items(), start=1)
    ]
    axis = {"tickformat": ".0%", "range": [0, 1.1]}
    return create_figure(bars, "Learner", "Weight", 260, showlegend=True, yaxis=axis)
