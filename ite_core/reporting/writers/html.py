"""A report as one self-contained HTML file."""

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from ite_core.reporting.rendering import render_template
from ite_core.reporting.sections.section import Chart, Report


def render_html(report: Report) -> str:
    return render_template(
        "study.html", report=report, plotly=Markup(get_plotlyjs()), embed=_render_chart
    )


def _render_chart(chart: Chart) -> Markup:
    """Return the chart's HTML. Plotly escapes angle brackets, so no label can close the script."""
    config = {"displayModeBar": False, "responsive": True}
    return Markup(chart.figure.to_html(config, include_plotlyjs=False, full_html=False))
