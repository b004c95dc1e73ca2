"""Bags in memory: every instance in one array, and the offsets where bags start."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from bagwise.data.nodes import Bag, Matrix, Node, Numbers, Record, offsets_of
from bagwise.data.source import BagSource
from bagwise.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd


class Bags(BagSource):
    """Packed bags: bag `i` is the rows `offsets[i]` to `offsets[i + 1]` of `values`.

    >>> bags = Bags([[1, 2], [3, 4], [5, 6]], [0, 2, 3], ids=["a", "b"])
    >>> bags.sizes
    array([2, 1])
    >>> bags[1]
    array([[5., 6.]])
    """

    in_memory = True
    root: Bag
    #: Whether each bag is one record, such as a JSON object, rather than a list of instances.
    single: bool

    def __init__(
        self,
        values: Any,
        offsets: Any,
        ids: Any = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        numbers = Numbers(as_matrix(values), None if columns is None else tuple(map(str, columns)))
        if numbers.names is not None and len(numbers.names) != numbers.width:
            raise InputError(f"Got {len(numbers.names)} names for {numbers.width} columns.")
        self._hold(Bag(_checked_offsets(offsets, len(numbers)), numbers), ids, single=False)

    @classmethod
    def of(cls, root: Bag, ids: Any = None, *, single: bool = False) -> Self:
        """Bags whose instances are any tree."""
        bags = cls.__new__(cls)
        bags._hold(root, ids, single)
        return bags

    @classmethod
    def from_table(cls, frame: pd.DataFrame, bag: str | Sequence[str]) -> Bags:
        """Group a table's rows by the column `bag`; several columns nest, outermost first.

        Bags come in the order in which they first appear. Every other column is a feature.
        """
        from bagwise.data.tables import bags_from_table

        return bags_from_table(frame, [bag] if isinstance(bag, str | int) else list(bag))

    def _hold(self, root: Bag, ids: Any, single: bool) -> None:
        self.root, self.single = root, single
        self.ids = np.arange(len(root)) if ids is None else np.asarray(ids)
        if self.ids.shape != (len(root),):
            raise InputError(f"Got {self.ids.size} ids for {len(root)} bags.")

    @property
    def is_flat(self) -> bool:
        return isinstance(self.root.child, Numbers)

    @property
    def flat(self) -> bool:
        return self.is_flat

    @property
    def values(self) -> Matrix:
        """All instances of flat bags, [instances, columns]."""
        if not isinstance(self.root.child, Numbers):
            raise InputError("These bags hold text or nested records, not one matrix of numbers.")
        return self.root.child.values

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of an instance's fields, where it has any."""
        child = self.root.child
        if isinstance(child, Record):
            return child.key_names()
        return child.names if isinstance(child, Numbers) else None

    @property
    def offsets(self) -> np.ndarray:
        return self.root.offsets

    @property
    def sizes(self) -> np.ndarray:
        return self.root.sizes

    @property
    def width(self) -> int:
        return self.values.shape[1] if self.is_flat else len(self.columns or "1")

    def take(self, index: np.ndarray) -> Self:
        return self.of(self.root.take(index), self.ids[index], single=self.single)

    def load(self, start: int = 0, stop: int | None = None) -> Bags:
        run = slice(start, len(self) if stop is None else stop)
        if run == slice(0, len(self)):
            return self
        return self.of(self.root.take(run), self.ids[run], single=self.single)

    def piece(self, bag: int, start: int, stop: int) -> Bags:
        first = int(self.offsets[bag])
        child = self.root.child.take(slice(first + start, first + stop))
        root = Bag(offsets_of([stop - start]), child)
        return self.of(root, self.ids[bag : bag + 1], single=self.single)

    def subsets(self, index: np.ndarray, rows: Sequence[np.ndarray]) -> Bags:
        sizes = [len(chosen) for chosen in rows]
        child = self.root.child.take(np.concatenate(rows) + self.offsets[index].repeat(sizes))
        return self.of(Bag(offsets_of(sizes), child), self.ids[index], single=self.single)

    def with_instances(self, child: Node) -> Bags:
        """The same bags over other instances, row for row."""
        return self.of(Bag(self.offsets, child), self.ids, single=self.single)

    def singletons(self) -> Bags:
        """Each instance as a bag of one, under its bag's id."""
        root = Bag(np.arange(len(self.root.child) + 1), self.root.child)
        return self.of(root, self.ids[self.root.owners], single=self.single)

    def first(self) -> Any:
        """The first bag: a matrix if flat, else its instances, or its record, as Python values."""
        child = self.load(0, 1).root.child
        if isinstance(child, Numbers):
            return child.values
        return child.to_python()[0] if self.single else child.to_python()

    def __repr__(self) -> str:
        return f"<Bags: {len(self):,} bags, {len(self.root.child):,} instances>"


def as_matrix(values: Any) -> Matrix:
    """`values` as a 2-D float array or a canonical CSR array, copied only if it has to be."""
    try:
        matrix = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
        if matrix.dtype.kind == "c":
            raise TypeError("they are complex")
        if matrix.dtype not in (np.float16, np.float32, np.float64):
            matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Instances must be rows of real numbers: {error}.") from error
    if matrix.ndim != 2:
        raise InputError(f"Expected an array of [instances, features], got shape {matrix.shape}.")
    if isinstance(matrix, sparse.csr_array) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _checked_offsets(given: Any, rows: int) -> np.ndarray:
    offsets = np.asarray(given)
    if (
        offsets.ndim != 1
        or offsets.dtype.kind not in "iu"
        or offsets[:1].tolist() != [0]
        or offsets[-1] != rows
        or (offsets[1:] < offsets[:-1]).any()
    ):
        raise InputError(
            f"offsets must be integers that rise from 0 to the number of instances, {rows}; "
            f"got {np.array2string(offsets, threshold=8)}."
        )
    return offsets.astype(np.int64, copy=False)
