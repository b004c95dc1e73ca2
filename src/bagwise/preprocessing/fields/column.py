"""One view of the values at a path, whether they came from a table or from JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.bags import Bags
from bagwise.data.json_node import ABSENT, BOOLEAN, LIST, NULL, NUMBER, OBJECT, Json, no_text
from bagwise.data.nodes import Bag, Node, Numbers, Record, Text, dense, offsets_of, ranges
from bagwise.errors import InputError, listed

#: The key under which a plain value stands, in a field that holds records elsewhere.
PLAIN = "(value)"

_TRUTHS = pa.array(["false", "true"], pa.large_string())


def joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


@dataclass(frozen=True, eq=False)
class Column:
    """Some rows of a node. Only JSON has rows that are absent, out of order or of mixed types."""

    node: Json | Numbers | Record | Bag
    #: Positions in `node`; -1 where a value is absent.
    rows: np.ndarray
    #: For each row, the position of its bag.
    bags: np.ndarray
    ids: np.ndarray
    path: str = ""

    @classmethod
    def of(cls, bags: Bags) -> Self:
        """The instances of bags."""
        child = bags.root.child
        return cls(_viewable(child), np.arange(len(child)), bags.root.owners, bags.ids)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def types(self) -> np.ndarray:
        if isinstance(self.node, Json):
            return self._picked(self.node.types, ABSENT).astype(np.int8)
        return np.full(len(self), LIST if isinstance(self.node, Bag) else OBJECT, np.int8)

    @property
    def table(self) -> Record | None:
        """The rows, if they are those of a table."""
        if isinstance(self.node, Numbers):
            return Record(self.node)
        return None if isinstance(self.node, Json | Bag) else self.node

    @cached_property
    def strings(self) -> Text:
        """The values that are strings, each in one Unicode form and without spaces around it."""
        if not isinstance(self.node, Json):
            return no_text(len(self))
        text = Text(self._picked(self.node.text.codes, -1), self.node.text.levels)
        return strings.respelled(strings.in_use(text), strings.tidied)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values that are or spell numbers or booleans; NaN for the others."""
        if not isinstance(self.node, Json):
            return np.full(len(self), np.nan)
        values, text = self._picked(self.node.number, np.nan), self.strings
        if not len(text.levels):
            return values
        spelled = strings.per_row(text, strings.numbers_in(text.levels), np.nan)
        return np.where(text.codes < 0, values, spelled)

    @cached_property
    def words(self) -> Text:
        """The strings that spell neither a number nor a missing value."""
        text = self.strings
        if not len(text.levels):
            return text
        blank = strings.per_row(text, strings.matches(text.levels, strings.BLANK), True)
        codes = np.where(blank | ~np.isnan(self.numbers), -1, text.codes)
        return strings.in_use(Text(codes, text.levels))

    @cached_property
    def text(self) -> Text:
        """Every plain value as a string."""
        text = self.strings
        numeric = (self.types == NUMBER) & (text.codes < 0)
        truths = self.types == BOOLEAN
        if not (numeric | truths).any():
            return text
        distinct, positions = np.unique(self.numbers[numeric], return_inverse=True)
        codes = text.codes.astype(np.int64)
        codes[truths] = len(text.levels) + self.numbers[truths]
        codes[numeric] = len(text.levels) + len(_TRUTHS) + positions
        merged = Text.of(pa.concat_arrays([text.levels, _TRUTHS, strings.spelled(distinct)]))
        return strings.in_use(Text(np.where(codes < 0, -1, merged.codes[codes]), merged.levels))

    def items(self, *, at_least_one: bool = False) -> tuple[np.ndarray, Column]:
        """The offsets and items of lists. Any other value is a list of one, and null is empty."""
        if isinstance(self.node, Bag):
            child = self.node.child
            inner = self._inner(_viewable(child), np.arange(len(child)), self.node.owners)
            return self.node.offsets, inner
        if not isinstance(self.node, Json):
            return np.arange(len(self) + 1), self
        sizes, child, rows = self._members(self.types == LIST)
        alone = np.where(self.types == LIST, sizes == 0, True)
        if not at_least_one:
            alone &= (self.types > NULL) & (self.types != LIST)
        owners = np.repeat(np.arange(len(self)), sizes + alone)
        if alone.any():
            # Lone values stand a depth above the items of lists, so both are copied into one node.
            lone = np.where(self.types == LIST, -1, self.rows)[alone]
            merged = np.empty(len(owners), np.int64)
            merged[~alone[owners]] = np.arange(len(rows))
            merged[alone[owners]] = np.where(lone < 0, -1, len(rows) + np.cumsum(lone >= 0) - 1)
            child, rows = child.take(rows).followed_by(self.node.take(lone[lone >= 0])), merged
        return offsets_of(sizes + alone), self._inner(child, rows, owners)

    def entries(self) -> tuple[np.ndarray, Text, Column]:
        """For each entry of these JSON objects: its row here, its key and its value."""
        sizes, child, rows = self._members(self.types == OBJECT)
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, strings.in_use(child.keys.take(rows)), self._inner(child, rows, owners)

    def fields(self, names: Sequence[str]) -> Iterator[Column]:
        """The values under each key. A table must have a column of that name, in any case."""
        if (table := self.table) is not None and len(self):
            for name, found in zip(names, self.matched(names), strict=True):
                yield replace(self, node=_table_column(table, found), path=joined(self.path, name))
            return
        owners, keys, values = self.entries()
        wanted = pc.index_in(keys.levels, pa.array(names, pa.large_string())).fill_null(len(names))
        field = wanted.to_numpy()[keys.codes]
        order = np.argsort(field.astype(np.min_scalar_type(len(names))), kind="stable")
        bounds = offsets_of(np.bincount(field, minlength=len(names)))
        for number, name in enumerate(names):
            if name == PLAIN and not (field == number).any() and len(self):
                yield replace(self, rows=np.where(self.types == OBJECT, -1, self.rows))
                continue
            chosen = order[bounds[number] : bounds[number + 1]]
            rows = np.full(len(self), -1)
            rows[owners[chosen]] = values.rows[chosen]
            yield replace(self, node=values.node, rows=rows, path=joined(self.path, name))

    def matched(self, names: Sequence[str]) -> list[str]:
        """How this table spells the names of columns."""
        table = self.table
        given = set() if table is None else {*(table.numbers.names or ()), *table.fields}
        loosely = {name.strip().casefold(): name for name in sorted(given)}
        found = [n if n in given else loosely.get(n.strip().casefold()) for n in names]
        if absent := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise InputError(f"The data lacks columns that the model uses: {listed(absent)}.")
        return [match for match in found if match is not None]

    def take(self, rows: np.ndarray) -> Column:
        return replace(self, rows=self.rows[rows], bags=self.bags[rows])

    def example(self, rows: np.ndarray) -> str:
        """The record, path and value of the first of the marked rows, for a message."""
        row = int(rows.argmax())
        at = int(self.rows[row])
        value = repr(self.node.take(slice(at, at + 1)).to_python()[0])
        if self.types[row] >= LIST:
            value = "a list" if self.types[row] == LIST else "a record"
        where = f"in {self.path!r}" if self.path else "as an instance"
        return f"Record {str(self.ids[self.bags[row]])!r} has {value[:60]} {where}"

    def refuse(self, rows: np.ndarray, expected: str) -> NoReturn:
        """Report the values that do not fit the field."""
        others = f" ({int(rows.sum()):,} values do not fit)" if rows.sum() > 1 else ""
        raise InputError(
            f"{self.example(rows)}, where the model expects {expected}{others}. Correct the value, "
            "make it null, or train with another kind for this field."
        )

    def _picked(self, values: np.ndarray, absent: float) -> np.ndarray:
        if not len(values):
            return np.full(len(self), absent, values.dtype)
        picked = values[self.rows]
        picked[self.rows < 0] = absent
        return picked

    def _members(self, holders: np.ndarray) -> tuple[np.ndarray, Json, np.ndarray]:
        """The number of members of each marked row, the next depth, and their rows in it."""
        node = self.node if isinstance(self.node, Json) else Json.of_numbers(np.empty(0))
        offsets, child = node.members
        starts = offsets[self.rows]
        sizes = np.where(holders, offsets[self.rows + 1] - starts, 0)
        return sizes, child, ranges(starts, sizes)

    def _inner(
        self, node: Json | Numbers | Record | Bag, rows: np.ndarray, owners: np.ndarray
    ) -> Column:
        return replace(self, node=node, rows=rows, bags=self.bags[owners])


def _viewable(node: Node) -> Json | Numbers | Record | Bag:
    return Json.of_text(node) if isinstance(node, Text) else node


def _table_column(table: Record, name: str) -> Json | Numbers | Record | Bag:
    if name in table.fields:
        return _viewable(table.fields[name])
    position = (table.numbers.names or ()).index(name)
    return Json.of_numbers(dense(table.numbers.values[:, [position]])[:, 0])
