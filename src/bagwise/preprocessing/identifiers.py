"""Telling features from identifiers, which can spell out the label and yet predict nothing."""

import re

import numpy as np
import pyarrow.compute as pc

from bagwise.data.nodes import Text
from bagwise.data.strings import bag_counts, in_use, share
from bagwise.preprocessing.timestamps import TIMESTAMP
from bagwise.preprocessing.urls import holds_urls

_NEAR_UNIQUE = 0.8  # the share of values that occur once; lower than 1, since exports repeat rows
_FEWEST = 8  # values, unless the name says that they are identifiers

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:g?u?u?id|idx|index|row|rownum|row_?number|hash|md5|sha\d*|serial)s?$)"
    r"|[a-z](?:Id|ID)s?$"
)
_CODE = r"^[\w+.:/=#{}|~-]*\d[\w+.:/=#{}|~-]*$|^\pL+ #?\d+$|^(?:[a-z]*[A-Z]+[a-z]){3}[A-Za-z]*$"
_FRACTION = r"^[+-]?\d*[.,]\d+(?:[eE][+-]?\d+)?$"


def names_an_id(name: str) -> bool:
    """
    >>> [names_an_id(name) for name in ("id", "userId", "row_number", "id.resp_p", "acid")]
    [True, True, True, False, False]
    """
    return bool(_ID_NAME.search(name))


def is_opaque(text: Text, name: str = "", bags: np.ndarray | None = None) -> bool:
    """Whether a column holds near-unique tokens, such as ids and hashes.

    URLs, free text, timestamps and measurements do not count. Given each row's bag, a token that
    repeats only within one bag counts as unique.
    """
    text = in_use(text)
    counts = bag_counts(text, np.arange(len(text)) if bags is None else bags)
    named = names_an_id(name)
    if len(counts) < (3 if named else _FEWEST) or (counts == 1).sum() < _NEAR_UNIQUE * counts.sum():
        return False
    text = Text(text.codes, pc.utf8_trim_whitespace(text.levels))
    if holds_urls(text) or share(text, TIMESTAMP) > 0.5 or share(text, _FRACTION) > 0.5:
        return False
    named = named or name.lower().endswith("name")
    return share(text, _CODE) >= 0.7 or (named and share(text, r"^[!-~]+$") >= 0.9)


def counts_rows(values: np.ndarray, name: str) -> bool:
    """Whether numbers, one for each record and in their order, are ids or row numbers."""
    if len(values) < 3 or (values != np.round(values)).any():
        return False
    distinct = len(np.unique(values))
    if names_an_id(name):
        return distinct >= _NEAR_UNIQUE * len(values)
    years = values.min() >= 1800 and values.max() <= 2200
    # A training fold has only some of the rows, so its row numbers have gaps.
    if distinct < max(len(values), _FEWEST) or np.ptp(values) > 4 * len(values) or years:
        return False
    steps = np.diff(values)
    return distinct >= 50 or bool((steps > 0).all() or (steps < 0).all())
