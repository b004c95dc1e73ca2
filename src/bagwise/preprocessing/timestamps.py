"""Dates and times written as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import matches

_CLOCK = r"(?:(?:T|,? |:)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)? ?(?:Z|UTC|GMT|[+-][\d:]+)?)?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4})"
_NAMED = rf"(?:[a-z]{{3,9}},? )?(?:\d\d?[ /-]{_MONTH}|{_MONTH} \d\d?),?[ /-]\d{{4}}"

TIMESTAMP = rf"(?i)^(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_CLOCK}"


def day_comes_first(strings: pa.Array) -> bool | None:
    """How dates such as 01/02/2024 are to be read; `None` if there are some and nothing tells."""
    found = pc.extract_regex(strings, f"^{_YEAR_LAST}").drop_null()
    if not len(found):
        return False
    first, second = (pc.max(found.field(n).cast(pa.int8())).as_py() for n in ("first", "second"))
    if second > 12:
        return False
    return True if first > 12 or found.field("mark")[0].as_py() == "." else None


def seconds_in(strings: pa.Array, day_first: bool = False) -> np.ndarray:
    """Each string's time in seconds since 1970, or NaN. A time with no zone is taken as UTC."""
    seconds = np.full(len(strings), np.nan)
    dated = matches(strings, TIMESTAMP)
    order = r"\4-\3-\1" if day_first else r"\4-\1-\3"
    dates = pc.replace_substring_regex(strings.filter(dated), f"^{_YEAR_LAST}", order)
    found = _parsed(dates, "ISO8601")
    if (odd := np.isnan(found)).any():
        # Web servers put a colon between the date and the time.
        spaced = pc.replace_substring_regex(dates.filter(odd), r"(/\d{4}):", r"\1 ")
        found[odd] = _parsed(spaced, "mixed")
    seconds[dated] = found
    return seconds


def _parsed(dates: pa.Array, layout: str) -> np.ndarray:
    times = pd.to_datetime(dates.to_pandas(), format=layout, utc=True, errors="coerce")
    return times.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True).view(
        "timedelta64[us]"
    ) / np.timedelta64(1, "s")
