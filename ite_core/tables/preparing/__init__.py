"""Preparing a table by steps that are data, so that they replay on any later table."""

from ite_core.tables.preparing.bands import Cut
from ite_core.tables.preparing.dates import Between
from ite_core.tables.preparing.intervals import Intervals
from ite_core.tables.preparing.joining import Join
from ite_core.tables.preparing.labels import Combine, Merge, Unknown
from ite_core.tables.preparing.pipeline import prepare
from ite_core.tables.preparing.rows import Keep
from ite_core.tables.preparing.visits import Visits

__all__ = [
    "Between",
    "Combine",
    "Cut",
    "Intervals",
    "Join",
    "Keep",
    "Merge",
    "Unknown",
    "Visits",
    "prepare",
]
