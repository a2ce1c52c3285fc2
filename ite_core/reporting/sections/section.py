"""The structure of a report. The dashboard renders the same sections, for consistency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: go.Figure


@dataclass(frozen=True)
class Section:
    """A report section, rendered in field order. All text is plain, and the renderer escapes it."""

    title: str
    findings: Sequence[str] = ()
    table: pd.DataFrame | None = None
    charts: Sequence[Chart] = ()
    notes: Sequence[str] = ()
    items: Sequence[str] = ()  # the CHEERS and TRIPOD+AI items that it addresses


@dataclass(frozen=True)
class Report:
    title: str
    preface: Sequence[str]
    chapters: Mapping[str, Sequence[Section]]


def build_placeholder_section(title: str, items: Sequence[str] = ()) -> Section:
    message = (
        "This needs the study's own patients, which a model file does not hold. Open the study "
        "on the Data page, or give it to ite report with --data."
    )
    return Section(title, [message], items=items)


def format_percent(proportion: float) -> str:
    """Format `proportion` as a percentage, showing 0% and 100% only if exact."""
    if 0 < proportion < 0.005 or 0.995 <= proportion < 1:
        return "under 1%" if proportion < 0.5 else "over 99%"
    return f"{proportion:.0%}"


def build_table(rows: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]
