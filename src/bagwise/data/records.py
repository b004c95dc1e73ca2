"""From JSON-like Python values to packed bags, a depth at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, compress, repeat
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NoReturn
from uuid import UUID

import numpy as np
import pandas as pd

from bagwise.data.bags import Bags
from bagwise.data.credentials import find_pair_names, find_paired_secrets, scrubbed
from bagwise.data.json_node import BOOLEAN, LIST, NULL, NUMBER, OBJECT, STRING, Json
from bagwise.data.nodes import Bag, Text, offsets_of
from bagwise.data.strings import per_row
from bagwise.errors import InputError

#: Lists and objects inside one another, the record itself included.
MOST_DEPTH = 32
#: Values in one record or bag, at all depths together.
MOST_VALUES = 5_000_000
#: Characters in one string.
MOST_CHARACTERS = 20_000_000

_OTHER = -1
_TYPES = {type(None): NULL, bool: BOOLEAN, int: NUMBER, float: NUMBER, str: STRING}
_TYPES |= {list: LIST, tuple: LIST, dict: OBJECT}


def bags_from_records(items: Sequence[Any], ids: Any = None) -> Bags:
    """Make a bag of each item. A list is a bag of instances, and any other value is one record.

    Nothing is inferred and nothing is lost, except credentials in strings and in pairs.

    >>> bags_from_records([{"tags": ["a", 1]}, {"tags": None}])[0]
    {'tags': ['a', 1]}
    """
    values = list(items)
    ids = np.arange(len(values)) if ids is None else np.asarray(ids)
    place = _Place(ids, np.arange(len(values)), np.zeros(len(values)))
    types = _types(values, place)
    if not (types == LIST).any():
        return Bags.of(Bag(np.arange(len(values) + 1), _pack(values, place)), ids, single=True)
    lists = [
        value if kind == LIST else () if kind == NULL else (value,)
        for value, kind in zip(values, types, strict=True)
    ]
    offsets = offsets_of([len(value) for value in lists])
    instances = _pack(*_members(lists, np.full(len(lists), LIST), offsets, place))
    return Bags.of(Bag(offsets, instances), ids)


@dataclass(frozen=True)
class _Place:
    """Where the values of one depth stand, for limits and messages."""

    ids: np.ndarray
    #: For each value, the position of its record.
    records: np.ndarray
    #: For each record, its values so far.
    totals: np.ndarray
    keys: Text | None = None
    offsets: np.ndarray | None = None
    parent: _Place | None = None
    depth: int = 0

    def path(self, row: int) -> str:
        if self.parent is None or self.offsets is None or self.keys is None:
            return ""
        owner = int(np.searchsorted(self.offsets, row, side="right")) - 1
        (key,) = self.keys.take(slice(row, row + 1)).to_python()
        step = f"[{row - self.offsets[owner]}]" if key is None else f".{key}"
        return (self.parent.path(owner) + step).removeprefix(".")

    def refuse(self, row: int, fault: str) -> NoReturn:
        path = self.path(row)
        where = f", at {path[:100]}," if path else ""
        raise InputError(f"Record {str(self.ids[self.records[row]])!r}{where} {fault}")


def _pack(values: list[Any], place: _Place) -> Json:
    types = _types(values, place)
    number = _numbers(values, (types == NUMBER) | (types == BOOLEAN), place)
    types[(types == NUMBER) & np.isnan(number)] = NULL
    worded = types == STRING
    for row in np.flatnonzero(np.abs(number) >= 2**53):
        if isinstance(values[row], int):
            values[row], worded[row] = str(values[row]), True
    strings = list(compress(values, worded.tolist()))
    if max(map(len, strings), default=0) > MOST_CHARACTERS:
        row = np.flatnonzero(worded)[np.argmax([len(string) for string in strings])]
        place.refuse(row, f"has a string of more than {MOST_CHARACTERS:,} characters.")
    text = _text(strings, worded)
    if _hide_paired_secrets(values, text, place):
        return _pack(values, place)
    members = None
    if (nested := types >= LIST).any():
        holders = list(compress(values, nested.tolist()))
        sizes = np.zeros(len(values), np.int64)
        sizes[nested] = np.fromiter(map(len, holders), np.int64, len(holders))
        offsets = offsets_of(sizes)
        members = Bag(offsets, _pack(*_members(holders, types, offsets, place)))
    return Json.of(types, number, text, place.keys, members)


def _hide_paired_secrets(values: list[Any], text: Text, place: _Place) -> bool:
    """Put null in place of each value that a neighbour names as a credential. Return if any was."""
    if place.offsets is None or place.keys is None:
        return False
    if not (names := find_pair_names(text.levels)).any():
        return False
    rows = np.flatnonzero(per_row(text, names, False))
    keys, codes, hidden = [*place.keys.levels.to_pylist(), None], place.keys.codes, False
    for holder in np.unique(np.searchsorted(place.offsets, rows, side="right") - 1):
        start, stop = place.offsets[holder : holder + 2]
        for at in find_paired_secrets([keys[c] for c in codes[start:stop]], values[start:stop]):
            values[start + at], hidden = None, True
    return hidden


def _members(
    holders: list[Any], types: np.ndarray, offsets: np.ndarray, place: _Place
) -> tuple[list[Any], _Place]:
    """Return the next depth: the items and values of the lists and objects at this one."""
    sizes = np.diff(offsets)
    if place.depth >= MOST_DEPTH:
        place.refuse(int((types >= LIST).argmax()), f"is nested more than {MOST_DEPTH} deep.")
    totals = place.totals + np.bincount(place.records, sizes, len(place.totals))
    if totals.max() > MOST_VALUES:
        raise InputError(
            f"Record {str(place.ids[totals.argmax()])!r} holds more than {MOST_VALUES:,} values. "
            "Split it into smaller records."
        )
    objects = [holder for holder in holders if type(holder) is dict]
    keys = list(chain.from_iterable(objects))
    if not set(map(type, keys)) <= {str}:
        keys = list(map(str, keys))
    runs = (holder.values() if type(holder) is dict else holder for holder in holders)
    named = _text(keys, np.repeat(types == OBJECT, sizes))
    records = np.repeat(place.records, sizes)
    inner = _Place(place.ids, records, totals, named, offsets, place, place.depth + 1)
    return list(chain.from_iterable(runs)), inner


def _types(values: list[Any], place: _Place) -> np.ndarray:
    """Return each value's type, and replace values of other Python types by plain ones."""
    types = np.fromiter(map(_TYPES.get, map(type, values), repeat(_OTHER)), np.int8, len(values))
    for row in np.flatnonzero(types == _OTHER).tolist():
        values[row] = value = _plain(values[row])
        if type(value) not in _TYPES:
            place.refuse(row, f"holds a {type(value).__name__}, which JSON cannot express.")
        types[row] = _TYPES[type(value)]
    return types


def _plain(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, np.generic | np.ndarray | pd.Series):
        return value.tolist()
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, date | time | UUID | PurePath):
        return str(value)
    if isinstance(value, Real | Decimal):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set) and not isinstance(value, bytes | bytearray):
        return list(value)
    return value


def _numbers(values: list[Any], numeric: np.ndarray, place: _Place) -> np.ndarray:
    number = np.full(len(values), np.nan)
    given = list(compress(values, numeric.tolist()))
    try:
        number[numeric] = given
    except OverflowError:
        number[numeric] = [np.inf if abs(value) > 1e308 else value for value in given]
    if (infinite := np.isinf(number)).any():
        fix = "Replace it with a number, or with None if it is missing."
        place.refuse(int(infinite.argmax()), f"has an infinite value. {fix}")
    return number


def _text(strings: list[str], rows: np.ndarray) -> Text:
    """Return a column that has `strings` where `rows` is true."""
    try:
        text = Text.of(strings)
    except UnicodeEncodeError:  # half of a surrogate pair, as a truncated emoji leaves
        text = Text.of([string.encode(errors="replace").decode() for string in strings])
    text = scrubbed(text)
    codes = np.full(len(rows), -1, np.int32)
    codes[rows] = text.codes
    return Text(codes, text.levels)
