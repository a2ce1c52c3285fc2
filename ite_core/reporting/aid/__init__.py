"""The decision aid: one patient's results as HTML, shared by the page and the print-out.

Charts are plain HTML elements with one style sheet, so they render quickly and are responsive.
"""
