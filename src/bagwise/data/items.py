"""The items of the lists inside bags: their paths as users write them, and their removal."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bagwise.data.bags import Bags
from bagwise.data.json_node import Json
from bagwise.data.nodes import Bag, Node, Record, offsets_of


def items(bags: Bags) -> pd.DataFrame:
    """A row for each list item at any depth: its `bag`, `path`, `parent` row or -1, and `depth`.

    Rows are sorted by bag, with parents before children, and the order of one bag's rows does not
    depend on the other bags. A single record is not an item, but a bag's instances are.

    >>> from bagwise.data.records import bags_from_records
    >>> items(bags_from_records([{"atoms": [{"bonds": [1]}, {}]}])).path.tolist()
    ['atoms[0]', 'atoms[1]', 'atoms[0].bonds[0]']
    """
    found = _Walk(bags, named=True).found()
    order = np.argsort(found.bag, kind="stable")
    position = np.append(np.argsort(order), -1)
    return pd.DataFrame(
        {
            "bag": found.bag[order],
            "path": [path.removeprefix(".") for path in found.path[order]],
            "parent": position[found.parent[order]],
            "depth": found.depth[order],
        }
    )


def keep_items(bags: Bags, keep: np.ndarray) -> Bags:
    """The bags without the items, and all inside them, whose rows of `items` are false."""
    found = _Walk(bags, named=False)
    walked = np.empty(len(keep), dtype=bool)
    walked[np.argsort(found.found().bag, kind="stable")] = keep
    masks = (rows.spread(walked) for rows in found.lists)
    root = _pruned(bags.root, np.arange(len(bags)), masks)
    assert isinstance(root, Bag)
    return Bags.of(root, bags.ids, single=bags.single)


@dataclass(frozen=True)
class _Rows:
    """For each row of a node: its bag and path, and the number and depth of the item it is in."""

    bag: np.ndarray
    path: np.ndarray
    parent: np.ndarray
    depth: np.ndarray


@dataclass(frozen=True)
class _Members:
    """The rows under one `Bag` node: which are list items, and the number of the first of those."""

    listed: np.ndarray
    first: int

    def spread(self, keep: np.ndarray) -> np.ndarray:
        kept = np.ones(len(self.listed), dtype=bool)
        kept[self.listed] = keep[self.first : self.first + self.listed.sum()]
        return kept


@dataclass
class _Walk:
    bags: Bags
    named: bool
    lists: list[_Members] = field(default_factory=list)
    parts: list[_Rows] = field(default_factory=list)

    def found(self) -> _Rows:
        """The items in the order of the walk. `parent` and `depth` count items above them."""
        count = len(self.bags)
        top = _Rows(
            np.arange(count), np.full(count, "", object), np.full(count, -1), np.zeros(count, int)
        )
        self._members(self.bags.root, top, listed=not self.bags.single)
        columns = zip(*(vars(part).values() for part in self.parts), strict=True)
        return _Rows(*map(np.concatenate, columns))

    def _visit(self, node: Node, rows: _Rows) -> None:
        if isinstance(node, Bag):
            self._members(node, rows, listed=True)
        elif isinstance(node, Json):
            if "members" in node.fields:
                offsets, child = node.members
                self._members(Bag(offsets, child), rows, listed=True)
        elif isinstance(node, Record):
            for name, inner in node.fields.items():
                if isinstance(inner, Bag | Record):
                    self._visit(
                        inner, _Rows(rows.bag, rows.path + f".{name}", rows.parent, rows.depth)
                    )

    def _members(self, bag: Bag, rows: _Rows, listed: bool) -> None:
        child, owners = bag.child, bag.owners
        keyed = child.keys.codes >= 0 if isinstance(child, Json) else np.zeros(len(child), bool)
        are_items = ~keyed & listed
        inner = _Rows(rows.bag[owners], rows.path[owners], rows.parent[owners], rows.depth[owners])
        if self.named:
            places = (np.arange(len(child)) - bag.offsets[owners])[are_items].tolist()
            inner.path[are_items] += np.array([f"[{place}]" for place in places], object)
            if isinstance(child, Json):
                keys = child.keys.take(np.flatnonzero(keyed)).to_python()
                inner.path[keyed] += np.array([f".{key}" for key in keys], object)
        first = sum(len(part.bag) for part in self.parts)
        self.lists.append(_Members(are_items, first))
        self.parts.append(_Rows(*(column[are_items] for column in vars(inner).values())))
        inner.parent[are_items] = first + np.arange(are_items.sum())
        inner.depth[are_items] += 1
        self._visit(child, inner)


def _pruned(node: Node, rows: np.ndarray, masks: Iterator[np.ndarray]) -> Node:
    """Some rows of `node`. `masks` says what to keep under each `Bag`, in the order of the walk."""
    if isinstance(node, Bag):
        kept, members = next(masks), node.child_rows(rows)
        sizes = np.diff(offsets_of(kept)[node.offsets])[rows]
        return Bag(offsets_of(sizes), _pruned(node.child, members[kept[members]], masks))
    if isinstance(node, Record):
        fields = {name: _pruned(inner, rows, masks) for name, inner in node.fields.items()}
        return type(node)(node.numbers.take(rows), fields)
    return node.take(rows)
