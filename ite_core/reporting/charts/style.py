"""Shared chart styling for light and dark themes. Colour is never the only encoding."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from ite_core.sampling.estimate import Estimate

# The Okabe-Ito colour-blind-safe hues, adjusted to medium lightness.
BLUE, ORANGE, GREEN, PINK = "#2b83c6", "#d9730d", "#12997a", "#c566a0"
GREY = "#7f8b96"
GRID_COLOUR = "rgba(127, 139, 150, 0.2)"
TRANSPARENT = "rgba(0, 0, 0, 0)"
REFERENCE_LINE = {"color": GREY, "dash": "dot", "width": 1.5}


@dataclass(frozen=True)
class SeriesStyle:
    """A series' colour, with a matching line dash, marker symbol and bar pattern."""

    colour: str
    dash: str
    symbol: str
    pattern: str

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "dash": self.dash, "width": 2.5}

    @property
    def marker(self) -> dict[str, Any]:
        return {"color": self.colour, "symbol": self.symbol, "size": 10}

    @property
    def bar(self) -> dict[str, Any]:
        pattern = {"shape": self.pattern, "fillmode": "overlay", "fgcolor": "white", "size": 7}
        return {"color": self.colour, "pattern": pattern | {"solidity": 0.2}}

    def to_rgba(self, opacity: float = 0.18) -> str:
        """Return the colour as a translucent CSS value, for a filled area."""
        red, green, blue = bytes.fromhex(self.colour[1:])
        return f"rgba({red}, {green}, {blue}, {opacity})"


_SERIES_STYLES = (
    SeriesStyle(GREY, "dash", "square", "/"),
    SeriesStyle(BLUE, "solid", "circle", ""),
    SeriesStyle(ORANGE, "dot", "diamond", "\\"),
    SeriesStyle(GREEN, "dashdot", "triangle-up", "."),
    SeriesStyle(PINK, "longdash", "cross", "x"),
    SeriesStyle("#8a76d6", "longdashdot", "triangle-down", "-"),
    SeriesStyle("#a38f12", "2px,6px", "star", "|"),
    SeriesStyle("#cf5548", "12px,8px", "x", "+"),
)
NEUTRAL_STYLE, PRIMARY_STYLE, ACCENT_STYLE = _SERIES_STYLES[:3]


def get_series_style(index: int) -> SeriesStyle:
    """Return the style of series or arm `index`. Index 0, the comparator, is grey."""
    return _SERIES_STYLES[index % len(_SERIES_STYLES)]


def escape_plotly_text(text: object) -> str:
    """Escape `text` for Plotly, which interprets HTML and `%{...}` templates in labels."""
    return html.escape(str(text), quote=False).replace("%{", "&#37;{")


def wrap_label(label: str, width: int, max_lines: int) -> str:
    """Escape `label` and wrap it to `width`, truncating it after `max_lines` lines."""
    return "<br>".join(
        map(escape_plotly_text, textwrap.wrap(label, width, max_lines=max_lines, placeholder="…"))
    )


def build_vertical_line(x: float) -> dict[str, Any]:
    """Return a full-height reference line at `x`, for a layout's `shapes`."""
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": REFERENCE_LINE,
    }


def build_error_bars(estimates: Sequence[Estimate], colour: str) -> dict[str, Any]:
    return {
        "array": [estimate.high - estimate.estimate for estimate in estimates],
        "arrayminus": [estimate.estimate - estimate.low for estimate in estimates],
        "color": colour,
    }


def create_figure(
    traces: Sequence[Any] = (),
    x_title: str = "",
    y_title: str = "",
    height: int = 320,
    **layout: Any,
) -> go.Figure:
    """Create a styled figure. Axis titles are escaped here; text inherits the page's colour."""
    axis = {"gridcolor": GRID_COLOUR, "zerolinecolor": GREY, "automargin": True, "fixedrange": True}
    base_layout = {
        # An explicit template keeps the figure identical inside and outside the dashboard.
        "template": {"layout": {"colorway": [style.colour for style in _SERIES_STYLES[1:]]}},
        "height": height,
        "margin": {"l": 8, "r": 16, "t": 32, "b": 8},
        "paper_bgcolor": TRANSPARENT,
        "plot_bgcolor": TRANSPARENT,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": axis | {"title": {"text": escape_plotly_text(x_title)}},
        "yaxis": axis | {"title": {"text": escape_plotly_text(y_title)}},
    }
    return go.Figure(list(traces), base_layout).update_layout(**layout)
