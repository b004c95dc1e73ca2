"""The instances behind a prediction, as a page lists them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bagwise.data.nodes import offsets_of
from bagwise.data.source import BagSource
from bagwise.estimators.explain import contributions
from bagwise.estimators.explain.nested import Items
from bagwise.estimators.predictor import Predictor
from bagwise.report.pages.values import describe_values

TOP = 3
_MOST_ROWS = 2**20  # a page's budget: about nine slides of 100,000 patches, or 115,000 small rows
_LARGE_BAG, _FIRST_ROWS_COST = 2**11, 8  # that many times the cost of a bag's later rows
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
class Explanation:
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
        """List the top instances, the one most against, and the sum of all the others."""
        shares, shown = self.shares[:, column], self.top(column).tolist()
        if len(shares) > TOP:
            rest = np.delete(np.arange(len(shares)), shown)
            if len(rest) == 1 or shares[rest].min() < -0.1 * np.abs(shares).max():
                shown.append(int(rest[shares[rest].argmin()]))
        flat = self.items is None
        lines = [
            Line(self.name(at), shares[at], at if flat else None, self._values(at)) for at in shown
        ]
        if others := len(shares) - len(shown):
            lines.append(Line(f"{others:,} more", shares.sum() - shares[shown].sum()))
        return lines

    def _values(self, at: int) -> str:
        if self.items is None or self.rows is None:
            return describe_values(self.bags.piece(self.bag, at, at + 1).root.child)
        item = self.rows[at]
        small = self.items.weight[item] <= _LARGEST_ITEM
        return describe_values(self.items.node(item), self.name(at)) if small else ""


def within_budget(bags: BagSource, order: np.ndarray) -> np.ndarray:
    """Cut `order` to the bags that one page has the time to explain: at least one."""
    rows = contributions.workload(bags)[order]
    spent = np.cumsum(np.minimum(rows, _LARGE_BAG) * _FIRST_ROWS_COST + rows)
    return order[: max(int(np.searchsorted(spent, _MOST_ROWS, side="right")), 1)]


def explain_bags(model: Predictor, bags: BagSource) -> Iterator[Explanation]:
    if not contributions.is_nested(bags):
        parts = np.split(contributions.contributions(model, bags), offsets_of(bags.sizes)[1:-1])
        yield from (Explanation(part, bags, bag) for bag, part in enumerate(parts))
        return
    for start, items, totals in contributions.item_contributions(model, bags):
        named, own = items.named(), items.own(totals)
        ends = np.searchsorted(items.bag[named], np.arange(1, len(items.bags)))
        for bag, rows in enumerate(np.split(named, ends), start):
            yield Explanation(own[rows], bags, bag, items, rows)
