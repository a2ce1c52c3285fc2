"""HTML for a notebook's rich display."""

from collections.abc import Mapping
from html import escape

import pandas as pd


def render_overview(
    title: str, facts: Mapping[str, str], tables: Mapping[str, pd.DataFrame]
) -> str:
    """Return HTML of `title`, a list of `facts` and each non-empty table, with all text escaped."""
    items = [f"<li><b>{escape(name)}:</b> {escape(text)}</li>" for name, text in facts.items()]
    blocks = [
        f"<p><b>{escape(heading)}</b></p>{table.to_html(index=False, border=0, escape=True)}"
        for heading, table in tables.items()
        if len(table)
    ]
    # These classes stop MathJax from typesetting the text between two currency signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(title)}</h4>'
        f"<ul>{''.join(items)}</ul>{''.join(blocks)}</div>"
    )
