"""Charts of feature importance, dependence, perturbation samples and explanation stability."""

import pandas as pd
import plotly.graph_objects as go

from ite_core._util.arrays import Floats
from ite_core._util.text import append_unit
from ite_core.reporting.charts.style import (
    ACCENT_STYLE,
    PRIMARY_STYLE,
    create_figure,
    escape_plotly_text,
    get_series_style,
    wrap_label,
)
from ite_core.reporting.text.explanations import METHOD_NAMES, ExplanationFormatter
from ite_core.study.schema import Covariate

_ROW_HEIGHT = 38
_MAX_COVARIATES_PLOTTED = 12


def plot_importance(formatter: ExplanationFormatter, importances: pd.Series) -> go.Figure:
    """Plot `importances`, indexed by covariate and sorted in descending order."""
    importances = importances.iloc[:_MAX_COVARIATES_PLOTTED]
    bar = go.Bar(
        x=importances * formatter.scale, orientation="h", marker=PRIMARY_STYLE.bar, hoverinfo="x"
    )
    ticks = [wrap_label(formatter.model.setup.get_label(name), 22, 3) for name in importances.index]
    x_title = append_unit("Mean size of contribution", formatter.unit)
    # Rows are positional, since two covariates can have the same label.
    y_axis = {"tickvals": list(range(len(ticks))), "range": [len(ticks) - 0.5, -0.9]}
    chart = create_figure([bar], x_title, height=110 + _ROW_HEIGHT * len(ticks))
    return chart.update_yaxes(y_axis, ticktext=ticks, showgrid=False, zeroline=False)


def plot_dependence(
    formatter: ExplanationFormatter, covariate: Covariate, codes: Floats, contributions: Floats
) -> go.Figure:
    trace = _build_scatter(codes, contributions * formatter.scale, 1)
    chart = create_figure([trace], y_title=append_unit("Contribution", formatter.unit), height=380)
    return chart.update_layout(xaxis=_build_covariate_axis(covariate))


def plot_samples(
    x_covariate: Covariate,
    y_covariate: Covariate,
    sampled_points: Floats,
    study_points: Floats | None,
    patient: Floats,
) -> go.Figure:
    """Plot perturbation samples. Each array's last axis holds the two covariates."""
    traces = (
        []
        if study_points is None
        else [_build_scatter(study_points[:, 0], study_points[:, 1], 0, "Study")]
    )
    traces.append(_build_scatter(sampled_points[:, 0], sampled_points[:, 1], 1, "Samples"))
    patient_marker = ACCENT_STYLE.marker | {"size": 15, "line": {"color": "white", "width": 1.5}}
    patient_trace = go.Scatter(
        x=patient[:1], y=patient[1:], name="Patient", mode="markers", marker=patient_marker
    )
    return create_figure([*traces, patient_trace], height=340).update_layout(
        xaxis=_build_covariate_axis(x_covariate), yaxis=_build_covariate_axis(y_covariate)
    )


def plot_stability(jaccard_indices: pd.DataFrame) -> go.Figure:
    """Plot `jaccard_indices`, which has a column per method and a row per sample count."""
    lines = [
        go.Scatter(
            x=by_size.index,
            y=by_size,
            name=METHOD_NAMES[method],
            line=get_series_style(style_index).line,
            marker=get_series_style(style_index).marker,
        )
        for style_index, (method, by_size) in enumerate(jaccard_indices.items(), start=1)
    ]
    return create_figure(
        lines, "Samples", "Jaccard index of the top five", 380, yaxis_range=[0, 1.05]
    )


def _build_scatter(
    x_values: Floats, y_values: Floats, style_index: int, name: str = ""
) -> go.Scatter:
    marker = get_series_style(style_index).marker | {"size": 6, "opacity": 0.45}
    return go.Scatter(
        x=x_values, y=y_values, name=name, mode="markers", marker=marker, hoverinfo="skip"
    )


def _build_covariate_axis(covariate: Covariate) -> dict[str, object]:
    axis = {
        "title": {"text": escape_plotly_text(append_unit(covariate.label, covariate.unit))},
        "zeroline": False,
    }
    if not (levels := covariate.levels):
        return axis
    ticks = {
        "tickvals": list(range(len(levels))),
        "ticktext": [escape_plotly_text(level) for level in levels],
    }
    return axis | ticks | {"range": [-0.5, len(levels) - 0.5]}
