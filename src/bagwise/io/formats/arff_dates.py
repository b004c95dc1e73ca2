"""Dates in the format that an ARFF header declares, which is Java's `SimpleDateFormat`."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import Cells
from bagwise.preprocessing.parsing.dates import is_iso

_PART = re.compile(r"'((?:[^']|'')+)'(?!')|([A-Za-z])\2*|''|.")
#: For each letter, the directives of `strptime` for a run of one, two, three or more of it.
_LETTERS = {"y": "YyY", "Y": "YyY", "M": "mmbB", "L": "mmbB", "E": "aaaA", "d": "d", "D": "j"}
_LETTERS |= {"H": "H", "k": "H", "h": "I", "K": "I", "a": "p", "m": "M", "s": "S", "S": "f"}
_LETTERS |= {"Z": "z", "X": "z", "z": "z"}
#: The hours from UTC of the zones that Java commonly writes by name.
_ZONES = {"UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def translate_format(pattern: str) -> str | None:
    """Return the format for `strptime`, or `None` if it has no year or cannot be expressed.

    >>> translate_format("dd MMM yy 'at' h:mm a")
    '%d %b %y at %I:%M %p'
    """
    parts = []
    for found in _PART.finditer(pattern):
        if not found[2]:
            parts.append((found[1] or found[0]).replace("''", "'").replace("%", "%%"))
        elif directives := _LETTERS.get(found[2]):
            parts.append("%" + directives[: len(found[0])][-1])
        else:
            return None
    return "".join(parts) if {"%y", "%Y"} & set(parts) else None


def convert_dates(cells: Cells, pattern: str) -> Cells:
    """Respell dates as 2024-01-31 or 2024-01-31 14:30:00, in UTC. One that does not fit is null."""
    format = translate_format(pattern)
    if format is None or (pattern.lower().startswith("yyyy-mm") and is_iso(cells)):
        return cells
    if "%z" in format:
        cells = pc.replace_substring_regex(cells, "GMT([-+])", r"\1")
        for zone, hours in _ZONES.items():
            cells = pc.replace_substring_regex(cells, rf"\b{zone}\b", f"{hours:+03}00")
    try:
        dates = pd.to_datetime(cells.to_pandas(), format=format, utc=True, errors="coerce")
    except (ValueError, re.error):  # a part of the date comes twice
        return pa.nulls(len(cells), cells.type)
    unit = "us" if "%f" in format else "s" if re.search("%[HIz]", format) else "D"
    spelt = np.datetime_as_string(dates.dt.tz_localize(None).to_numpy().astype(f"M8[{unit}]"))
    text = pa.array(spelt, mask=dates.isna().to_numpy()).cast(cells.type)
    return pc.replace_substring(text, "T", " ")
