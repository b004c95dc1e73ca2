"""Fields that take one of a known set of values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.json_node import OBJECT
from bagwise.data.nodes import Text
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field, one_hot
from bagwise.preprocessing.parsing.dates import to_iso
from bagwise.preprocessing.parsing.numbers import parse_plain
from bagwise.saved import saved

MOST_LEVELS = 4096

_ALL_LEVELS = 256  # with more, a level must occur in two bags


@saved("Vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Strings that have a column each. Other strings have none."""

    levels: tuple[str, ...]
    #: Whether letter case tells levels apart, as it does the symbols Co and CO.
    cased: bool

    @classmethod
    def fit(
        cls, text: Text, bags: np.ndarray, fewest_bags: int = 1, most: int = MOST_LEVELS
    ) -> Self:
        symbols = text.levels.filter(strings.matches(text.levels, r"\pL\pL?"))
        cased = len(pc.unique(pc.utf8_lower(symbols))) < len(symbols)
        text = text if cased else strings.respelled(text, pc.utf8_lower)
        counts = strings.count_bags(text, bags)
        common = counts >= max(fewest_bags, 1 if len(counts) <= _ALL_LEVELS else 2)
        table = pa.table({"level": text.levels.filter(common), "count": counts[common]})
        ranked = table.sort_by([("count", "descending"), ("level", "ascending")])
        return cls(tuple(sorted(ranked["level"][:most].to_pylist())), cased)

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    def find(self, text: Text) -> np.ndarray:
        """Return each row's level, or -1. An unknown "07" or "7.0" takes the level "7"."""
        given = text.levels if self.cased else pc.utf8_lower(text.levels)
        found = pc.index_in(given, self._array)
        if found.null_count:
            found = pc.coalesce(found, pc.index_in(_shortest(given), _shortest(self._array)))
        return strings.per_row(text, found.fill_null(-1).to_numpy(), -1)

    def add(self, text: Text, path: str, out: Features) -> None:
        """Add a 0/1 column for each level."""
        if self.levels and not out.numbers_only:
            block = one_hot(self.find(text), len(self.levels))
            out.blocks.append(
                (lambda: [f"{path or 'value'} = {one}" for one in self.levels], block)
            )


def _shortest(levels: pa.Array) -> pa.Array:
    """Remove the zeros that lead or trail a number, as a spreadsheet does."""
    padded = strings.matches(levels, r"[+-]?(?:0\d{1,14}|\d{1,9}\.\d{0,5}0)")
    if not padded.any():
        return levels
    plain = strings.as_strings(pa.array(parse_plain(levels.filter(padded))))
    return pc.replace_with_mask(levels, padded, plain)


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

    @classmethod
    def fit(cls, column: Column) -> Self:
        order = column.choose_order() if column.holds_dates else None
        return cls(Vocabulary.fit(cls._text(column, order), column.bags), order)

    def encode(self, column: Column, out: Features) -> None:
        self.vocabulary.add(self._text(column, self.dates), column.path, out)

    @staticmethod
    def _text(column: Column, order: str | None) -> Text:
        text = plain_text(column, "a category")
        return to_iso(text, column.choose_order(order)) if order else text
