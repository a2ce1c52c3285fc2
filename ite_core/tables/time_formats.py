"""Dates and durations in SPSS, Stata and SAS files: numbers whose display format gives the unit.

pyreadstat wraps durations at 24 hours, and recognises only some date formats.
"""

import re

import numpy as np
import pandas as pd

_SPSS_EPOCH, _STATA_AND_SAS_EPOCH = np.datetime64("1582-10-14"), np.datetime64("1960-01-01")
_SECONDS_PER_DAY = 86_400
_MAX_DAYS = 200_000  # from the epoch; larger values are not dates or durations
_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "half_year": 6}
_WIDTH = r"[\d.]*"
_SPSS = {
    "duration": rf"[DM]?TIME{_WIDTH}",
    "spss_date": rf"(QYR|MOYR|WKYR){_WIDTH}",
}
_SAS = {
    "duration": rf"(TIME|HHMM|HOUR|MMSS|TIMEAMPM|(IS|E|B)8601TM){_WIDTH}",
    "day": rf"(MONYY|(YYQ|YYMM|MMYY)[CDNPS]?|YYMON|WORDDAT[EX]|WEEKDATX|JULIAN|NLDATE){_WIDTH}",
}
_STATA = {
    "day": r"%-?t?d.*",
    "week": r"%-?tw.*",
    "month": r"%-?tm.*",
    "quarter": r"%-?tq.*",
    "half_year": r"%-?th.*",
    "millisecond": r"%-?t[cC].*",
}
_PATTERNS = {".sav": _SPSS, ".zsav": _SPSS, ".dta": _STATA, ".sas7bdat": _SAS, ".xpt": _SAS}


def get_time_unit(display_format: str | None, suffix: str) -> str | None:
    """Return the `unit` for `convert_times`, or None if pyreadstat's own value is correct."""
    for unit, pattern in _PATTERNS[suffix].items():
        if re.fullmatch(pattern, display_format or ""):
            return unit
    return None


def convert_times(values: pd.Series, unit: str) -> pd.Series:
    """Convert stored numbers to durations, datetimes or dates. A period becomes its first day."""
    if unit in ("duration", "millisecond"):
        seconds = values / 1000 if unit == "millisecond" else values
        seconds = seconds.where(seconds.abs() < _MAX_DAYS * _SECONDS_PER_DAY / 2)
        durations = pd.to_timedelta(seconds, unit="s").dt.round("ms").dt.as_unit("ms")
        # Stata has no duration type: it stores one as a time early in 1960.
        if unit == "duration" or seconds.between(0, 365 * _SECONDS_PER_DAY).sum() == values.count():
            return durations
        return durations + pd.Timestamp(_STATA_AND_SAS_EPOCH)
    epoch = _STATA_AND_SAS_EPOCH
    if unit == "spss_date":
        epoch, values = _SPSS_EPOCH, values / _SECONDS_PER_DAY
    is_valid = values.abs() < _MAX_DAYS
    counts = np.floor(values.where(is_valid, 0)).to_numpy(np.int64)
    if unit == "week":  # Stata's years have exactly 52 weeks
        dates = (epoch.astype("M8[Y]") + counts // 52).astype("M8[D]") + counts % 52 * 7
    elif unit in _MONTHS_PER_PERIOD:
        dates = (epoch.astype("M8[M]") + counts * _MONTHS_PER_PERIOD[unit]).astype("M8[D]")
    else:
        dates = epoch + counts
    return pd.Series(dates.astype(str), values.index, dtype="str").where(is_valid)
