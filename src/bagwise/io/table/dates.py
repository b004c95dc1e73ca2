"""Dates in the usual spellings."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.nodes import Text
from bagwise.errors import InputError
from bagwise.io.table.cells import matches, quoted, relevel

_CLOCK = r"([ T,]+\d\d?:\d\d(:\d\d(\.\d+)?)? ?(?i:[ap]m)? ?(Z|UTC|GMT|[-+]\d\d:?\d\d)?)?"
_YEAR_LAST = r"(\d\d?[/-]\d\d?[/-](\d\d)?\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d)" + _CLOCK
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_NAMED = rf"([A-Za-z]{{3,6}}(day)?,? )?({_DAY}[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -](\d\d)?\d\d"
_ISO = r"\d{4}-\d\d(-\d\d" + _CLOCK + ")?"
_ANY = rf"{_ISO}|{_YEAR_LAST}|(\d{{4}}[/.-]\d\d?[/.-]\d\d?|{_NAMED}){_CLOCK}"

Place = Callable[[int], str]


def seconds(text: Text, name: str, order: str | None, place: Place) -> np.ndarray:
    """Each row's date as seconds since 1970, in UTC unless it names its offset."""
    moments = _moments(text, name, order, place)
    if (bad := np.asarray(moments.isna())).any():
        raise InputError(
            f"{_cell(text, bad, name, place)} is not a date or a number. Write it as 2024-01-31 or "
            "2024-01-31 14:30:00."
        )
    since = (moments - pd.Timestamp(0, tz="UTC")).total_seconds()
    return np.append(since, np.nan)[text.codes]


def in_iso(text: Text, name: str, order: str | None, place: Place) -> Text:
    """A column of dates respelt as 2024-01-31. Any other column comes back as it is."""
    levels = text.levels
    if not matches(levels[:16], _ANY).all() or matches(levels, _ISO).all():
        return text
    if not matches(levels, _ANY).all() or (moments := _moments(text, name, order, place)).hasnans:
        return text
    spelling = "%Y-%m-%d" if (moments == moments.normalize()).all() else "%Y-%m-%d %H:%M:%S"
    return relevel(text, pa.array(moments.tz_localize(None).strftime(spelling), pa.large_string()))


def _moments(text: Text, name: str, order: str | None, place: Place) -> pd.DatetimeIndex:
    """The date of each level, or NaT."""
    levels = text.levels
    if (year_last := matches(levels, _YEAR_LAST)).any():
        order = order or _order(text, year_last, name, place)
        for pattern, replacement in (
            (r"^(\d\d?\D\d\d?\D)([0-6]\d)\b", r"\120\2"),
            (r"^(\d\d?\D\d\d?\D)([7-9]\d)\b", r"\119\2"),
            (r"^(\d\d?)\D(\d\d?)\D(\d{4})", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2"),
        ):
            levels = pc.replace_substring_regex(levels, pattern, replacement)
    spelt = pd.Series(levels.to_pandas())
    moments = pd.to_datetime(spelt, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # The general parser would swap an impossible month with the day, so it is never given one.
    possible = ~matches(levels, r"\d{4}\D(1[3-9]|[2-9]\d)\D.*")
    if (rest := moments.isna() & matches(text.levels, _ANY) & possible).any():
        others = pd.to_datetime(spelt[rest], format="mixed", utc=True, errors="coerce")
        moments[rest] = others.dt.as_unit("us")
    return pd.DatetimeIndex(moments)


def _order(text: Text, year_last: np.ndarray, name: str, place: Place) -> str:
    large = r"(1[3-9]|[23]\d)"
    day_first = year_last & matches(text.levels, rf"({large}\D|\d\d?\.).*")
    month_first = year_last & matches(text.levels, rf"\d\d?[/-]{large}\D.*")
    if day_first.any() and month_first.any():
        raise InputError(
            f"{_cell(text, month_first, name, place)} has the month first, but "
            f"{quoted(text.levels[int(day_first.argmax())])} has the day first. Use one order."
        )
    if day_first.any() or month_first.any():
        return "dmy" if day_first.any() else "mdy"
    raise InputError(
        f"{_cell(text, year_last, name, place)} could have the day or the month first. "
        "Give --dates dmy or --dates mdy."
    )


def _cell(text: Text, levels: np.ndarray, name: str, place: Place) -> str:
    level = int(levels.argmax())
    row = int((text.codes == level).argmax())
    return f"{place(row)}: {quoted(text.levels[level])} in column {name!r}"
