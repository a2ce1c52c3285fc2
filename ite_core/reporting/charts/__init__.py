"""Plotly figures for pages and reports. Each function returns a figure without rendering it."""
