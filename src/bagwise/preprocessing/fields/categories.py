"""Fields that take one of a known set of values."""

from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.json_node import NUMBER, OBJECT
from bagwise.data.nodes import Text
from bagwise.errors import InputError, listed
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field, one_hot
from bagwise.preprocessing.parsing.dates import is_iso, parse_dates, to_iso
from bagwise.preprocessing.parsing.numbers import parse_plain
from bagwise.saved import saved

MOST_LEVELS = 4096

_ALL_LEVELS = 256  # with more, a level that only one bag holds is ignored
_FEW_RARE = 4
_SLOTS_PER_RARE = 64  # so one in 64 of all other strings passes for a rare level


@saved("Vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Strings that have a column each. Other strings have none."""

    #: The strings that two or more bags hold.
    levels: tuple[str, ...]
    #: Whether letter case tells levels apart, as it does the symbols Co and CO.
    cased: bool
    #: For the strings that one bag holds, hashes below `slots`: too short to give a string back.
    rare: tuple[int, ...] = ()
    slots: int = 0

    @classmethod
    def fit(
        cls, text: Text, bags: np.ndarray, fewest_bags: int = 1, most: int = MOST_LEVELS
    ) -> Self:
        """Learn at `most` so many strings, each of which `fewest_bags` must hold."""
        symbols = text.levels.filter(strings.matches(text.levels, r"\pL\pL?"))
        cased = len(pc.unique(pc.utf8_lower(symbols))) < len(symbols)
        text = text if cased else strings.respelled(text, pc.utf8_lower)
        counts = strings.count_bags(text, bags)
        common = counts >= max(fewest_bags, 2)
        table = pa.table({"level": text.levels.filter(common), "count": counts[common]})
        ranked = table.sort_by([("count", "descending"), ("level", "ascending")])
        levels = tuple(sorted(ranked["level"][:most].to_pylist()))
        rare = text.levels.filter(counts == 1)
        # Where most values are their bag's own, as names are, new bags will have others.
        recur = len(counts) <= _ALL_LEVELS and len(rare) <= max(_FEW_RARE, counts.sum() / 2)
        if fewest_bags > 1 or not recur:
            return cls(levels, cased)
        slots = _SLOTS_PER_RARE * len(rare)
        return cls(levels, cased, tuple(sorted(set(_hash(rare, slots)))), slots)

    @property
    def width(self) -> int:
        return len(self.levels) + len(self.rare)

    @cached_property
    def array(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    def find(self, text: Text) -> np.ndarray:
        """Return each row's column, or -1."""
        given = text.levels if self.cased else pc.utf8_lower(text.levels)
        found = pc.index_in(given, self.array).fill_null(-1).to_numpy().copy()
        if self.rare and (unknown := found < 0).any():
            columns = {slot: at for at, slot in enumerate(self.rare, len(self.levels))}
            hashes = _hash(given.filter(unknown), self.slots)
            found[unknown] = [columns.get(slot, -1) for slot in hashes]
        return strings.per_row(text, found, -1)

    def add(self, text: Text, path: str, out: Features) -> None:
        """Add a 0/1 column for each level."""
        if self.width and not out.numbers_only:
            block = one_hot(self.find(text), self.width)
            out.blocks.append((partial(self._name_columns, path or "value"), block))

    def _name_columns(self, path: str) -> list[str]:
        rare = (f"(rare value {at + 1})" for at in range(len(self.rare)))
        return [f"{path} = {level}" for level in (*self.levels, *rare)]


def _hash(levels: pa.Array, slots: int) -> list[int]:
    digests = (blake2b(level.encode(), digest_size=8).digest() for level in levels.to_pylist())
    return [int.from_bytes(digest) % slots for digest in digests]


def plain_text(column: Column, expected: str) -> Text:
    """Return the values as strings, and refuse a record."""
    column.refuse(column.types == OBJECT, expected)
    return column.text


@saved("CategoryField")
@dataclass(frozen=True, eq=False)
class Category(Field):
    vocabulary: Vocabulary
    #: The order of day and month, if the values are dates that were not written year first.
    dates: str | None
    #: Whether training had numbers, and not only strings, among the values.
    numbers: bool

    @classmethod
    def fit(cls, column: Column) -> Self:
        text, order = plain_text(column, "a category"), None
        if column.holds_dates and not (column.types == NUMBER).any():
            order = column.choose_order()
            text = to_iso(text, order) if order else text
        return cls(Vocabulary.fit(text, column.bags), order, bool((column.types == NUMBER).any()))

    def encode(self, column: Column, out: Features) -> None:
        text = plain_text(column, "a category")
        if len(self._moments):
            text = self._respell(text, self._match(column.seconds(self.dates), self._moments))
        elif not self.numbers and (typed := column.types == NUMBER).any():
            text = self._restore_zeros(column, text, typed)
        self.vocabulary.add(text, column.path, out)

    @cached_property
    def _moments(self) -> np.ndarray:
        """The seconds of the levels, if they are all dates in one spelling; else empty."""
        levels = self.vocabulary.array
        return parse_dates(levels) if is_iso(levels) else np.empty(0)

    def _restore_zeros(self, column: Column, text: Text, typed: np.ndarray) -> Text:
        """Give a number the level that spells it: a spreadsheet makes 2134 of the code 02134.

        A number that several levels spell, as 1.1 and 1.10 do, is an error.
        """
        spelt = parse_plain(self.vocabulary.array)
        spelt[np.abs(spelt) >= 2**53] = np.nan
        values = np.where(typed, column.typed, np.nan)
        distinct, counts = np.unique(spelt[~np.isnan(spelt)], return_counts=True)
        if (unclear := np.isin(values, distinct[counts > 1])).any():
            alike = self.vocabulary.array.filter(spelt == values[unclear.argmax()]).to_pylist()
            raise InputError(
                f"{column.example(unclear)} as a number, which could be any of the categories "
                f"{listed(alike)}. Give the column as text: in pandas, read it with dtype=str."
            )
        return self._respell(text, self._match(values, spelt))

    @staticmethod
    def _match(values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Return each value's position among those known, or -1. NaN matches nothing."""
        found = pc.index_in(pa.array(values, from_pandas=True), pa.array(known), skip_nulls=True)
        return found.fill_null(-1).to_numpy()

    def _respell(self, text: Text, levels: np.ndarray) -> Text:
        """Put these levels of the vocabulary in place of the rows' strings, except where -1."""
        codes = np.where(levels < 0, text.codes, len(text.levels) + levels)
        return Text(codes, pa.concat_arrays([text.levels, self.vocabulary.array]))
