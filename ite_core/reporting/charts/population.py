"""Health-economic charts. Health gain is positive whichever direction of the outcome is better."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from ite_core._util.arrays import Floats
from ite_core._util.text import append_unit
from ite_core.decision.population.decision_curves import DecisionCurves
from ite_core.decision.population.economics import Economics
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.reporting.charts.style import (
    PRIMARY_STYLE,
    REFERENCE_LINE,
    build_error_bars,
    build_vertical_line,
    create_figure,
    escape_plotly_text,
    get_series_style,
)
from ite_core.reporting.text.units import UnitFormatter
from ite_core.sampling.estimate import Estimate

_MAX_DRAWS_PLOTTED = 1000
_HEIGHT = 360


def format_health_title(units: UnitFormatter) -> str:
    return append_unit("Health gained", units.outcome_unit)


def format_money_title(label: str, units: UnitFormatter) -> str:
    return append_unit(label, units.currency)


def plot_cost_effectiveness_plane(
    economics: Economics, units: UnitFormatter, arm_names: Sequence[str]
) -> go.Figure:
    """Plot joint draws of the average effects on the cost-effectiveness plane."""
    draws = economics.increment_draws[:_MAX_DRAWS_PLOTTED]
    points_by_arm = {arm: (draws[:, arm], 5) for arm in range(1, len(arm_names))}
    return _plot_plane(points_by_arm, economics.wtp, units, arm_names)


def plot_effect_distribution(
    predicted: Floats, wtp: float, units: UnitFormatter, arm_names: Sequence[str]
) -> go.Figure:
    """Plot the distribution of predicted effects, binned so that no individual is shown."""
    bin_count = int(np.clip(np.sqrt(len(predicted)) / 4, 4, 20))
    if predicted.shape[2] == 1:
        return _plot_gain_histogram(
            predicted[..., 0] * units.outcome_scale, bin_count, units, arm_names
        )
    cells = {arm: _bin_points(predicted[:, arm], bin_count) for arm in range(1, len(arm_names))}
    max_count = max(counts.max(initial=1) for _, counts in cells.values())
    points_by_arm = {
        arm: (coordinates, 4 + 16 * np.sqrt(counts / max_count))
        for arm, (coordinates, counts) in cells.items()
    }
    return _plot_plane(points_by_arm, wtp, units, arm_names)


def plot_patient_effects(
    points: Floats, wtp: float, units: UnitFormatter, arm_names: Sequence[str], arm: int
) -> go.Figure:
    """Plot a point for each patient. This is patient-level data: never put it in a report."""
    chart = _plot_plane({arm: (points, 7)}, wtp, units, arm_names)
    return chart.update_layout(hovermode="closest", dragmode=False).update_traces(hoverinfo="x+y")


def _plot_gain_histogram(
    gains: Floats, bin_count: int, units: UnitFormatter, arm_names: Sequence[str]
) -> go.Figure:
    edges = np.histogram_bin_edges(gains[:, 1:], bin_count)
    bin_centres, bars = edges[:-1] + np.diff(edges) / 2, []
    for arm in range(1, len(arm_names)):
        counts = np.histogram(gains[:, arm], edges)[0]
        suppressed_counts = counts * (counts >= MIN_CELL_SIZE)
        bars.append(
            go.Bar(
                x=bin_centres,
                y=suppressed_counts,
                name=escape_plotly_text(arm_names[arm]),
                marker=get_series_style(arm).bar,
            )
        )
    return create_figure(bars, format_health_title(units), "Patients", _HEIGHT, showlegend=True)


def _bin_points(points: Floats, bin_count: int) -> tuple[Floats, Floats]:
    """Return the mean and count of each grid cell that reaches the minimum cell size."""
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    edges = np.linspace(low, high, bin_count + 1)[1:-1]
    bin_indices = [np.digitize(*pair) for pair in zip(points.T, edges.T, strict=True)]
    cell_index = np.ravel_multi_index(bin_indices, (bin_count,) * len(bin_indices))
    counts = np.bincount(cell_index).astype(float)
    is_reportable = counts >= MIN_CELL_SIZE
    sums = np.column_stack([np.bincount(cell_index, column) for column in points.T])
    return sums[is_reportable] / counts[is_reportable, None], counts[is_reportable]


def _plot_plane(
    points_by_arm: Mapping[int, tuple[Floats, Floats | float]],
    wtp: float,
    units: UnitFormatter,
    arm_names: Sequence[str],
) -> go.Figure:
    scale = np.array([units.outcome_scale, 1])
    points = np.vstack(
        [np.zeros(2), *(coordinates * scale for coordinates, _ in points_by_arm.values())]
    )
    margin = np.where(np.ptp(points, axis=0), 0.1 * np.ptp(points, axis=0), 1)
    x_range, y_range = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
    traces = [
        go.Scatter(
            x=coordinates[:, 0] * scale[0],
            y=coordinates[:, 1],
            mode="markers",
            name=escape_plotly_text(arm_names[arm]),
            marker=get_series_style(arm).marker
            | {"size": size, "opacity": 0.65, "line": {"width": 0}},
        )
        for arm, (coordinates, size) in points_by_arm.items()
    ]
    name = escape_plotly_text(units.format_wtp(wtp))
    line = go.Scatter(
        x=x_range, y=x_range / scale[0] * wtp, mode="lines", name=name, line=REFERENCE_LINE
    )
    return create_figure(
        [*traces, line],
        format_health_title(units),
        format_money_title("Extra cost", units),
        _HEIGHT,
        xaxis={"range": x_range, "zeroline": True},
        yaxis={"range": y_range, "zeroline": True},
        legend_itemsizing="constant",
        hovermode=False,
    )


def plot_acceptability(
    economics: Economics, units: UnitFormatter, arm_names: Sequence[str]
) -> go.Figure:
    wtps = economics.build_wtp_grid()
    traces = [
        go.Scatter(
            x=wtps,
            y=probabilities,
            mode="lines",
            name=escape_plotly_text(arm_names[arm]),
            line=get_series_style(arm).line,
        )
        for arm, probabilities in enumerate(economics.acceptability(wtps).T)
    ]
    chart = _plot_against_wtp(traces, "Chance of being the best arm", economics.wtp, units)
    return chart.update_yaxes(range=[-0.03, 1.03], tickformat=".0%")


def plot_evpi(economics: Economics, units: UnitFormatter) -> go.Figure:
    wtps = economics.build_wtp_grid()
    curve = go.Scatter(
        x=wtps, y=economics.evpi(wtps), mode="lines", name="EVPI", line=PRIMARY_STYLE.line
    )
    chart = _plot_against_wtp(
        [curve], format_money_title("EVPI per patient", units), economics.wtp, units
    )
    return chart.update_yaxes(rangemode="nonnegative")


def _plot_against_wtp(
    traces: Sequence[go.Scatter], y_title: str, wtp: float, units: UnitFormatter
) -> go.Figure:
    x_title = format_money_title(f"Willingness to pay per {units.health_unit}", units)
    return create_figure(traces, x_title, y_title, _HEIGHT, shapes=[build_vertical_line(wtp)])


def plot_policy_values(
    values_by_policy: Mapping[str, Estimate], units: UnitFormatter, has_cost: bool
) -> go.Figure:
    """Plot each policy's net benefit, or its health gain if `has_cost` is false."""
    estimates = [
        policy_value.rescale(1 if has_cost else units.outcome_scale)
        for policy_value in values_by_policy.values()
    ]
    points = go.Scatter(
        x=[value.estimate for value in estimates],
        y=[escape_plotly_text(name) for name in values_by_policy],
        error_x=build_error_bars(estimates, PRIMARY_STYLE.colour),
        mode="markers",
        marker=PRIMARY_STYLE.marker,
        hoverinfo="skip",
    )
    title = (
        format_money_title("Net benefit per patient", units)
        if has_cost
        else format_health_title(units)
    )
    chart = create_figure([points], title, height=100 + 40 * len(values_by_policy))
    return chart.update_yaxes(autorange="reversed", type="category")


def plot_budget_curve(
    gains: Mapping[float, Estimate], selected_budget: float | None, units: UnitFormatter, title: str
) -> go.Figure:
    """Plot `gains`, keyed by total budget. `title` labels the x axis."""
    estimates = [gain.rescale(units.outcome_scale) for gain in gains.values()]
    curve = go.Scatter(
        x=list(gains),
        y=[value.estimate for value in estimates],
        error_y=build_error_bars(estimates, PRIMARY_STYLE.colour),
        mode="lines+markers",
        line=PRIMARY_STYLE.line,
        marker=PRIMARY_STYLE.marker,
        hoverinfo="skip",
    )
    shapes = [] if selected_budget is None else [build_vertical_line(selected_budget)]
    chart = create_figure(
        [curve], format_money_title(title, units), format_health_title(units), shapes=shapes
    )
    return chart.update_yaxes(rangemode="tozero")


def plot_decision_curves(curves: DecisionCurves, units: UnitFormatter) -> go.Figure:
    scale = units.outcome_scale
    lines = {
        "Treat all": curves.treat_all,
        "The model": curves.by_model,
        "Highest risk first": curves.by_risk,
    }
    traces = [
        go.Scatter(
            x=curves.thresholds * scale,
            y=gains * scale,
            mode="lines",
            name=name,
            line=get_series_style(index).line,
        )
        for index, (name, gains) in enumerate(lines.items())
    ]
    y_max = scale * max(
        np.abs(curves.by_model).max(), np.abs(curves.by_risk).max(), curves.treat_all[0]
    )
    return create_figure(
        traces,
        append_unit("Least gain worth treating for", units.outcome_unit),
        append_unit("Net health gained", units.outcome_unit),
        _HEIGHT,
        yaxis={"range": [-0.4 * y_max, 1.1 * y_max], "zeroline": True},
    )
