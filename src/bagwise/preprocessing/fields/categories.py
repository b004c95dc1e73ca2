"""Fields that take one of a known set of values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.json_node import OBJECT
from bagwise.data.nodes import Matrix, Text
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field, one_hot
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
        symbols = text.levels.filter(strings.matches(text.levels, r"^\pL\pL?$"))
        cased = len(pc.unique(pc.utf8_lower(symbols))) < len(symbols)
        text = strings.respelled(text, partial(_normal, cased=cased))
        counts = strings.bag_counts(text, bags)
        common = counts >= max(fewest_bags, 1 if len(counts) <= _ALL_LEVELS else 2)
        table = pa.table({"level": text.levels.filter(common), "count": counts[common]})
        ranked = table.sort_by([("count", "descending"), ("level", "ascending")])
        return cls(tuple(sorted(ranked["level"][:most].to_pylist())), cased)

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    def rows(self, text: Text) -> Matrix:
        found = pc.index_in(_normal(text.levels, self.cased), self._array).fill_null(-1)
        return one_hot(strings.per_row(text, found.to_numpy(), -1), len(self.levels))

    def names(self, path: str) -> list[str]:
        return [f"{path or 'value'} = {level}" for level in self.levels]

    def add(self, text: Text, path: str, out: Features) -> None:
        if self.levels and not out.measuring:
            out.blocks.append((partial(self.names, path), self.rows(text)))


def _normal(levels: pa.Array, cased: bool) -> pa.Array:
    """One spelling for each value, so that "07" in one file is the 7.0 of another."""
    numeric = strings.matches(levels, r"^[+-]?(?:0\d{1,14}|\d{1,9}\.\d{0,5}0)$")
    if numeric.any():
        plain = strings.spelled(strings.numbers_in(levels.filter(numeric)))
        levels = pc.replace_with_mask(levels, numeric, plain)
    return levels if cased else pc.utf8_lower(levels)


def plain_text(column: Column, expected: str) -> Text:
    """The values as strings. A record cannot be one."""
    if (records := column.types == OBJECT).any():
        column.refuse(records, expected)
    return column.text


@saved("CategoryField")
@dataclass(frozen=True, eq=False)
class Category(Field):
    vocabulary: Vocabulary

    def encode(self, column: Column, out: Features) -> None:
        self.vocabulary.add(plain_text(column, "a category"), column.path, out)
