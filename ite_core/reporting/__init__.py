"""Presentation of results: text formatting, charts and reports."""
