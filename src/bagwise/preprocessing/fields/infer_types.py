"""Deciding the kind of each field, from the values that training has for it."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.credentials import is_secret
from bagwise.data.json_node import ABSENT, BOOLEAN, LIST, NULL, NUMBER, OBJECT
from bagwise.data.nodes import Numbers, Record
from bagwise.errors import InputError, did_you_mean
from bagwise.preprocessing.fields.categories import MOST_LEVELS, Category, Vocabulary
from bagwise.preprocessing.fields.column import PLAIN, Column, joined
from bagwise.preprocessing.fields.features import Field, Level, Slot
from bagwise.preprocessing.fields.quantities import Number, Timestamp, Vector
from bagwise.preprocessing.fields.structure import KEYS, VALUES, Entries, Group, List, NumberColumns
from bagwise.preprocessing.fields.text import FreeText
from bagwise.preprocessing.fields.url import SEPARATORS, Url, host_names_bags
from bagwise.preprocessing.identifiers import counts_rows, is_opaque, names_an_id
from bagwise.preprocessing.timestamps import TIMESTAMP, day_comes_first, seconds_in
from bagwise.preprocessing.urls import holds_urls

#: What a user may say of a field. "keep" infers its kind, but never leaves it out.
KINDS = (
    "number",
    "boolean",
    "category",
    "text",
    "url",
    "timestamp",
    "vector",
    "map",
    "keep",
    "drop",
)

_MANY_KEYS = 32  # with more, and most of them rare, keys are data
_RARE_KEY = 0.2  # the share of records below which a key is rare
_MOST_FIELDS = 2048
_ITEMS = "[]"
_TIME_NAME = re.compile(r"(?i)(?:^|[\W_])(?:ts|time|date|timestamp|datetime|at|epoch)$")


class _LeftOut(Exception):
    """Carries the kind of a field that is no feature, and the reason."""


@dataclass
class Inference:
    """Builds the fields of one schema."""

    scale: str
    fine: bool
    anonymous: bool
    kinds: Mapping[str, str]
    _wanted: dict[str, str] = field(init=False)
    _paths: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for path, kind in self.kinds.items():
            if kind not in KINDS:
                raise InputError(
                    f"{kind!r}, for {path!r}, is not a kind. {did_you_mean(str(kind), KINDS)}"
                )
        self._wanted = {_key(str(path)): kind for path, kind in self.kinds.items()}

    def instances(self, column: Column) -> Level:
        level = self._level(column, _ITEMS, "")
        known = set(map(_key, self._paths))
        for path, kind in self.kinds.items():
            if _key(str(path)) not in known and kind != "keep":
                hint = did_you_mean(str(path), sorted(self._paths - {""})) if len(known) > 1 else ""
                raise InputError(f"There is no field {path!r} to give a kind. {hint}".strip())
        return level

    def _level(self, column: Column, name: str, called: str) -> Level:
        return Level.fit(self._slot(column, name, called), column, self.scale)

    def _slot(self, column: Column, name: str, called: str, among: int | None = None) -> Slot:
        """`called` is the nearest key above the values; `among` counts the records around them."""
        self._paths.add(column.path)
        counts = np.bincount(column.types, minlength=OBJECT + 1)
        filled = int(counts[NULL + 1 :].sum())
        share = filled / max(len(column) if among is None else among, 1)
        try:
            kind, made, note = self._field(column, called, counts)
        except _LeftOut as reason:
            return Slot(name, reason.args[0], share, None, reason.args[1])
        # The scaler marks missing numbers.
        missing = filled < len(column) and not isinstance(made, Number | Timestamp | Vector)
        return Slot(name, kind, share, made, note, missing, bool(counts[NULL] and counts[ABSENT]))

    def _field(self, column: Column, called: str, counts: np.ndarray) -> tuple[str, Field, str]:
        wanted = self._wanted.get(_key(column.path))
        if wanted == "drop":
            raise _LeftOut("dropped", "was dropped on request")
        if not counts[NULL + 1 :].any() and not (counts[NULL] and counts[ABSENT]):
            raise _LeftOut("empty", "never has a value")
        if wanted == "vector" and _innermost(column):
            return "vector", Vector.fit(column), ""
        if counts[LIST]:
            return "list", List(self._level(column.items()[1], _ITEMS, called)), ""
        if counts[OBJECT] == len(column) and column.table is None and not len(column.entries()[0]):
            raise _LeftOut("empty", "has no fields")
        if counts[OBJECT]:
            table = column.table
            group = (
                self._record(column, counts, wanted) if table is None else self._row(column, table)
            )
            return (
                ("record", group, "") if group.entries is None else ("map", group, "keys are data")
            )
        if wanted in (None, "keep", "map"):
            return self._plain(column, _plain_kind(column, called, keep=wanted is not None), False)
        return self._plain(column, wanted, True)

    def _plain(self, column: Column, kind: str, asked: bool) -> tuple[str, Field, str]:
        if kind in ("number", "boolean"):
            number, note = Number.fit(column, strict=asked), ""
            if number.words is not None:
                note = "words among the numbers are read as categories"
                warnings.warn(f"{column.example(column.words.codes >= 0)}: {note}.", stacklevel=2)
            return kind, number, note
        if kind == "category":
            vocabulary = Vocabulary.fit(column.text, column.bags)
            count = len(vocabulary.levels)
            return kind, Category(vocabulary), "1 value" if count == 1 else f"{count:,} values"
        if kind == "timestamp":
            return kind, Timestamp.fit(column), ""
        if kind == "url":
            return self._url(column)
        return kind, FreeText.fit(column, self.fine), ""

    def _url(self, column: Column) -> tuple[str, Field, str]:
        paths = {part: joined(column.path, part) for part in SEPARATORS}
        self._paths.update(paths.values())
        wanted = {part: self._wanted.get(_key(path)) for part, path in paths.items()}
        if self.anonymous and wanted["host"] is None and host_names_bags(column):
            wanted["host"] = "drop"
        used = tuple(part for part in paths if wanted[part] != "drop")
        note = " and ".join(part for part in paths if part not in used)
        return "url", Url.fit(column, used, self.fine), note and f"without its {note}"

    def _row(self, column: Column, table: Record) -> Group:
        numbers = table.numbers
        apart = []
        if self._wanted and numbers.names is not None:
            paths = {name: joined(column.path, name) for name in numbers.names}
            self._paths.update(paths.values())
            kinds = {name: self._wanted.get(_key(path), "keep") for name, path in paths.items()}
            apart = [name for name, kind in kinds.items() if kind not in ("keep", "number")]
            if apart:
                kept = [at for at, name in enumerate(numbers.names) if name not in apart]
                numbers = Numbers(numbers.values[:, kept], tuple(numbers.names[at] for at in kept))
        names = sorted([*apart, *table.fields], key=str.casefold)
        columns = NumberColumns.fit(numbers, self.scale) if numbers.width else None
        return Group(self._slots(column, names, len(column)), columns, None)

    def _record(self, column: Column, counts: np.ndarray, wanted: str | None) -> Group:
        records = int(counts[OBJECT])
        keys = column.entries()[1]
        uses = np.bincount(keys.codes, minlength=len(keys.levels))
        rare = uses < _RARE_KEY * records
        once = (uses == 1).sum()
        if wanted == "map" or len(uses) - rare.sum() > _MOST_FIELDS:
            rare[:] = True
        elif rare.sum() <= _MANY_KEYS and (once <= 8 or once < records / 2):
            rare[:] = False
        names = keys.levels.filter(~rare).to_pylist()
        if rare.any():
            # A key that the user names, or that holds a credential, is never lost among the rest.
            names += [
                key
                for key in keys.levels.filter(rare).to_pylist()
                if (self._wanted and _key(joined(column.path, key)) in self._wanted)
                or is_secret(key)
            ]
        names = sorted({*names, *([PLAIN] if counts[NULL + 1 : LIST].any() else [])})
        entries = None
        if rare.any():
            _, key, value = Entries.of(column, names)
            entries = Entries(self._level(key, KEYS, ""), self._level(value, VALUES, ""))
        return Group(self._slots(column, names, records), None, entries)

    def _slots(self, column: Column, names: list[str], among: int) -> tuple[Slot, ...]:
        fields = zip(names, column.fields(names) if names else (), strict=True)
        return tuple(self._slot(values, name, name, among) for name, values in fields)


def _key(path: str) -> str:
    """A path, whether or not it marks its lists."""
    return path.replace(_ITEMS, "").strip().strip(".").casefold()


def _innermost(column: Column) -> bool:
    return not (column.items()[1].types == LIST).any()


def _plain_kind(column: Column, name: str, keep: bool) -> str:
    numbers = column.numbers[~np.isnan(column.numbers)]
    words = column.words
    worded = int((words.codes >= 0).sum())
    if not keep and is_secret(name, numeric=not worded) and not (column.types == BOOLEAN).any():
        raise _LeftOut("credential", "holds credentials, by its name")
    # Numbers with some words among them, such as "unknown" or "<0.1", are still numbers.
    # Digits with a leading zero, such as postal codes, are not.
    coded = not (column.types == NUMBER).any() and strings.share(column.strings, r"^0\d{3,}$") > 0
    if (
        len(numbers)
        and not coded
        and (len(numbers) >= 4 * worded or len(np.unique(numbers)) > max(8, 2 * len(words.levels)))
    ):
        return _numeric_kind(column, numbers, name, keep)
    if worded and strings.share(words, TIMESTAMP) == 1:
        day_first = day_comes_first(words.levels)
        if not np.isnan(seconds_in(words.levels, bool(day_first))).any():
            return "timestamp"
    text = column.text
    if not keep and is_opaque(text, name, column.bags):
        raise _LeftOut("identifier", "holds near-unique tokens, like ids")
    if holds_urls(words):
        return "url"
    uses = np.bincount(text.codes[text.codes >= 0], minlength=len(text.levels))
    spaces = pc.count_substring(text.levels, " ").to_numpy()
    long = len(uses) > 0 and pc.mean(pc.binary_length(text.levels)).as_py() > 24
    phrases = len(uses) > 0 and spaces.mean() > (0.5 if len(uses) > 500 else 1.5)
    settled = len(uses) <= 16 or (
        (uses == 1).sum() <= 0.05 * uses.sum() and len(uses) <= MOST_LEVELS
    )
    settled |= names_an_id(name)
    return "category" if settled and not long and not phrases else "text"


def _numeric_kind(column: Column, numbers: np.ndarray, name: str, keep: bool) -> str:
    text = column.strings
    truths = strings.per_row(text, strings.matches(text.levels, strings.TRUTH), False)
    if (truths | (column.types == BOOLEAN)).any() and np.isin(numbers, (0, 1)).all():
        return "boolean"
    if _TIME_NAME.search(name) and not len(column.words.levels):
        size = np.abs(numbers)
        if (((size > 1e8) & (size < 1e10)) | ((size > 1e11) & (size < 1e13))).all():
            return "timestamp"
    if not keep and counts_rows(numbers, name):
        raise _LeftOut("identifier", "numbers the records")
    return "number"
