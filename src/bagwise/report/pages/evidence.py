"""The instances behind a prediction, as a page lists them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from bagwise.data.nodes import Node, Numbers, Record, offsets_of
from bagwise.data.source import BagSource
from bagwise.estimators import explanation
from bagwise.estimators.explanation_items import Items
from bagwise.report.wording import shortened

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

TOP = 3
_MOST_ROWS = 2**20  # a page's budget: about nine slides of 100,000 patches, or 100,000 small rows
_LARGE_BAG, _QUESTIONS = 2**11, 8  # a bag's first rows cost that many times more than the others
_MOST_FIELDS = 4
_LARGEST_ITEM = 1000


@dataclass(frozen=True)
class Line:
    """An instance, or the rest of the bag, and what it adds to the prediction."""

    name: str
    contribution: float
    #: Its position in the bag, unless it is an inner item or the rest.
    position: int | None = None
    values: str = ""


@dataclass(frozen=True, eq=False)
class Evidence:
    """One bag's contributions, [instances or items, classes]."""

    shares: np.ndarray
    bags: BagSource
    bag: int
    #: Of a nested bag: all items, and those that `shares` speaks of.
    items: Items | None = None
    rows: np.ndarray | None = None

    def top(self, column: int) -> np.ndarray:
        return np.argsort(-self.shares[:, column], kind="stable")[:TOP]

    def name(self, at: int) -> str:
        if self.items is None or self.rows is None:
            return f"#{at}"
        return self.items.path[self.rows[at]]

    def lines(self, column: int) -> list[Line]:
        """The top instances, the one most against, and all the others: together, the whole."""
        shares, shown = self.shares[:, column], self.top(column).tolist()
        if len(shares) > TOP:
            rest = np.delete(np.arange(len(shares)), shown)
            if len(rest) == 1 or shares[rest].min() < -0.1 * np.abs(shares).max():
                shown.append(int(rest[shares[rest].argmin()]))
        flat = self.items is None
        lines = [
            Line(self.name(at), shares[at], at if flat else None, self._of(at)) for at in shown
        ]
        if others := len(shares) - len(shown):
            lines.append(Line(f"{others:,} more", shares.sum() - shares[shown].sum()))
        return lines

    def _of(self, at: int) -> str:
        if self.items is None or self.rows is None:
            return summary(self.bags.piece(self.bag, at, at + 1).root.child)
        item = self.rows[at]
        return summary(self.items.node(item)) if self.items.weight[item] <= _LARGEST_ITEM else ""


def affordable(bags: BagSource, order: np.ndarray) -> np.ndarray:
    """The first of the bags in `order` that one page has the time to explain: at least one."""
    spent = np.cumsum(np.minimum(bags.sizes[order], _LARGE_BAG) * _QUESTIONS + bags.sizes[order])
    return order[: max(int(np.searchsorted(spent, _MOST_ROWS, side="right")), 1)]


def gather(model: Predictor, bags: BagSource) -> Iterator[Evidence]:
    """The evidence in each bag."""
    if not explanation.is_nested(bags):
        parts = np.split(explanation.contributions(model, bags), offsets_of(bags.sizes)[1:-1])
        yield from (Evidence(part, bags, bag) for bag, part in enumerate(parts))
        return
    for start, items, totals in explanation.item_contributions(model, bags):
        named, own = items.named(), items.own(totals)
        ends = np.searchsorted(items.bag[named], np.arange(1, len(items.bags)))
        for bag, rows in enumerate(np.split(named, ends), start):
            yield Evidence(own[rows], bags, bag, items, rows)


def summary(node: Node) -> str:
    """The one row of `node` in a few words: its text first, then its numbers.

    Of many numbers, a few say nothing, so they are left out unless they are sparse and named.
    """
    if isinstance(node, Numbers):
        values, names = node.values, node.names
        if sparse.issparse(values) and names:
            largest = np.argsort(-np.abs(values.data), kind="stable")
            return _listed([(names[values.indices[at]], values.data[at]) for at in largest])
        if node.width > (3 * _MOST_FIELDS if names else _MOST_FIELDS):
            return ""
        return _listed(list(zip(names or [""] * node.width, node.to_python()[0], strict=True)))
    fields = list(_leaves(node.to_python()[0], ""))
    if isinstance(node, Record):
        fields.sort(key=lambda field: not isinstance(field[1], str))
    return _listed(fields)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Lists are left out: their items have lines of their own."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else str(key))
    elif not isinstance(value, list):
        yield path, value


def _listed(fields: list[tuple[str, Any]]) -> str:
    known = [(name, value) for name, value in fields if value is not None and value == value]
    words = [
        (f"{shortened(name, 24)}: " if name else "")
        + (f"{value:.5g}" if isinstance(value, float | np.floating) else shortened(value, 70))
        for name, value in known[:_MOST_FIELDS]
    ]
    return " · ".join([*words, "…"] if len(known) > _MOST_FIELDS else words)
