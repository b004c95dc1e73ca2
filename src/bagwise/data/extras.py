"""What bags carry beside their instances: their own features, and rows' coordinates and times.

Every way of cutting bags is one call of `Extras.select`, so none can leave these behind.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from bagwise.data.nodes import Bag, Node, Numbers, offsets_of


class Cut(NamedTuple):
    """Bag `i` keeps its instances at the positions `rows[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> Cut:
        return cls(offsets_of([len(chosen) for chosen in rows]), np.concatenate(rows))

    def apply(self, node: Bag, index: np.ndarray) -> Bag:
        """Return the bags at `index` of `node`, cut down."""
        starts = node.offsets[index].repeat(self.offsets[1:] - self.offsets[:-1])
        return Bag(self.offsets, node.child.take(starts + self.rows))


class RowValues(Sequence[np.ndarray]):
    """A value for each row of each bag. Item `i` is the array of bag `i`."""

    #: Whether the rows lie in inner bags, such as the patches of a patient's slides.
    nested = False

    @abstractmethod
    def read(self, bag: int) -> np.ndarray:
        """Return one bag's values."""

    @abstractmethod
    def select(self, index: np.ndarray, cut: Cut | None = None) -> RowValues:
        """Return the values of the bags at `index`, without reading any."""

    def parts(self, bag: int) -> Sequence[Callable[[], np.ndarray]]:
        """Return functions whose results, end to end, are one bag's values."""
        return [partial(self.read, bag)]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self.read(range(len(self))[key])
        return self.select(np.arange(len(self))[key])


class PackedRows(RowValues):
    """Values in memory, as `Numbers` inside the same levels of bags as the rows."""

    def __init__(self, node: Bag) -> None:
        self.node, self.nested = node, isinstance(node.child, Bag)

    @classmethod
    def like(cls, root: Bag, values: np.ndarray) -> PackedRows:
        """Nest `values`, which are in packed order, as the rows of `root` are nested."""
        inner = root.child
        child = cls.like(inner, values).node if isinstance(inner, Bag) else Numbers(values)
        return cls(Bag(root.offsets, child))

    def __len__(self) -> int:
        return len(self.node)

    def read(self, bag: int) -> np.ndarray:
        leaf = self.node.take(slice(bag, bag + 1)).leaf
        assert isinstance(leaf, Numbers)
        return leaf.values

    def select(self, index: np.ndarray, cut: Cut | None = None) -> RowValues:
        return PackedRows(self.node.take(index) if cut is None else cut.apply(self.node, index))


@dataclass(frozen=True, eq=False)
class LazyRows(RowValues):
    """Values that are read when asked for: each bag's are its readers' results, end to end."""

    readers: Sequence[Sequence[Callable[[], np.ndarray]]]

    def __len__(self) -> int:
        return len(self.readers)

    def read(self, bag: int) -> np.ndarray:
        return np.concatenate([read() for read in self.readers[bag]])

    def parts(self, bag: int) -> Sequence[Callable[[], np.ndarray]]:
        return self.readers[bag]

    def select(self, index: np.ndarray, cut: Cut | None = None) -> RowValues:
        if cut is not None:
            return _Selection(self, index, cut)
        return LazyRows([self.readers[at] for at in index])


@dataclass(frozen=True, eq=False)
class _Selection(RowValues):
    """A selection from lazy values, made when a bag is read."""

    source: RowValues
    positions: np.ndarray
    cut: Cut | None

    def __len__(self) -> int:
        return len(self.positions)

    def read(self, bag: int) -> np.ndarray:
        whole = _read_once(self.source, int(self.positions[bag]))
        if self.cut is None:
            return whole
        return whole[self.cut.rows[self.cut.offsets[bag] : self.cut.offsets[bag + 1]]]

    def select(self, index: np.ndarray, cut: Cut | None = None) -> RowValues:
        return _Selection(self, index, cut)


@lru_cache(maxsize=1)
def _read_once(source: RowValues, bag: int) -> np.ndarray:
    """Read a bag, and remember it: neighbouring singletons come from the same file."""
    return source.read(bag)


@dataclass(frozen=True, eq=False)
class Extras:
    """All that a set of bags carries. Whatever it lacks is `None`."""

    #: A row for each bag.
    features: Node | None = None
    #: Each row's position on its slide, [rows, 2] for a bag.
    coords: RowValues | None = None
    #: Each row's time, [rows, 1] for a bag. Dates are seconds since 1970, and NaN is unknown.
    times: RowValues | None = None

    def select(self, index: np.ndarray, cut: Cut | None = None) -> Extras:
        """Return the extras of the bags at `index`, each cut down by `cut` if it is given."""
        return self._map(lambda node: node.take(index), lambda rows: rows.select(index, cut))

    def join(self, members: Sequence[np.ndarray]) -> Extras:
        """Return the extras of bags that each join those at an array of positions.

        Rows are put end to end. A bag's features become the list of its members' features.
        """
        offsets, order = Cut.of(members)
        return self._map(
            lambda node: Bag(offsets, node.take(order)),
            lambda rows: LazyRows([[r for at in bag for r in rows.parts(at)] for bag in members]),
        )

    def _map(self, of_bags: Callable[[Node], Node], of_rows: Callable[[RowValues], Any]) -> Extras:
        return Extras(
            None if self.features is None else of_bags(self.features),
            None if self.coords is None else of_rows(self.coords),
            None if self.times is None else of_rows(self.times),
        )
