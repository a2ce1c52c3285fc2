"""Template rendering and the style sheet for the decision aid."""

from typing import Any

from markupsafe import Markup

from ite_core.reporting.charts.style import get_series_style
from ite_core.reporting.rendering import render_template


def render_component(template_name: str, **context: Any) -> Markup:
    """Render `templates/aid/<template_name>.html` with `context`."""
    # U+2060 (word joiner) prevents a line break after a minus sign.
    return Markup(
        render_template(
            f"aid/{template_name}.html", get_series_style=get_series_style, **context
        ).replace("−", "−\u2060")
    )


STYLE_SHEET = Markup(f"<style>{render_template('aid/style.css')}</style>")
