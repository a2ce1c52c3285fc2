"""Rendering of report content: sections, conclusions, tables and figures."""

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from ite_core.reporting.aid import summary
from ite_core.reporting.sections.section import Section
from ite_dashboard.components.text import escape_markdown

# Pixels. Three charts fit a desktop row, and wrap on a tablet, where columns would shrink them.
_CHART_WIDTH = 360


def render_section(section: Section) -> None:
    st.subheader(escape_markdown(section.title))
    if section.findings:
        st.markdown("  \n".join(map(escape_markdown, section.findings)))
    if section.table is not None:
        render_table(section.table)
    if section.charts:
        with st.container(horizontal=True):
            for chart in section.charts:
                with st.container(width=_CHART_WIDTH if len(section.charts) > 1 else "stretch"):
                    st.markdown(f"**{escape_markdown(chart.title)}**")
                    key = f"{section.title}: {chart.title}"
                    render_figure(chart.figure, key, f"{chart.title}. {chart.caption}")
                    st.caption(escape_markdown(chart.caption))
    for note in section.notes:
        st.caption(escape_markdown(note))


def render_conclusion(section: Section) -> None:
    """Render the first finding of `section` as a headline, and the others as a bullet list."""
    headline, *details = map(escape_markdown, section.findings)
    with st.container(border=True, key="conclusion"):
        st.markdown("\n".join([f"**{headline}**\n", *(f"- {line}" for line in details)]))


def render_table(table: pd.DataFrame) -> None:
    """Render `table` with plain-text cells and without its index."""
    if len(table):
        rows = [dict(row.items()) for _, row in table.astype(str).fillna("").iterrows()]
        st.html(summary.render_table("", rows))


def render_figure(figure: go.Figure, key: str, alt: str | None = None) -> None:
    """Render `figure`. A stable `key` allows in-place updates, and `alt` is for screen readers."""
    # Plotly's toolbar holds its logo and links to its own servers.
    st.plotly_chart(figure, key=key, alt=alt, config={"displayModeBar": False})
