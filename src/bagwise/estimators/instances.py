"""Flat numeric instances, as the closed-form models of `auto` take them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.linalg import scale_rows, squared_norms, with_data
from bagwise.data.nodes import Matrix
from bagwise.data.segments import segment_sum
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved

_LARGEST = 1e12  # times the usual value


@saved("Instances")
@dataclass(frozen=True, eq=False)
class Instances:
    """Dense data as z-scores, and mostly-zero data as signed square roots.

    Mostly-zero data keeps the columns that no training bag used: that an instance is full of rare
    words is often what marks it out.
    """

    schema: Schema
    is_sparse: bool
    #: The mean length of a training instance, before scaling.
    length: float

    @classmethod
    def fit(cls, schema: Schema, bags: Bags) -> Self:
        assert schema.scaler is not None
        raw = cls(schema, schema.scaler.is_sparse, 1.0)
        if not raw.is_sparse:
            return raw
        length = np.sqrt(squared_norms(raw._roots(bags))).mean()
        return cls(schema, True, float(length) or 1.0)

    def of(self, bags: Bags) -> Matrix:
        """[instances, columns], in float32."""
        if not self.is_sparse:
            return self.schema.transform(bags).values
        roots = self._roots(bags)
        data = (roots.data / self.length).clip(-(_LARGEST**0.5), _LARGEST**0.5)
        return with_data(roots, data.astype(np.float32))

    def _roots(self, bags: Bags) -> Matrix:
        assert self.schema.scaler is not None
        values = self.schema.scaler.matched(self.schema.numbers(bags))
        values = sparse.csr_array(values if values.dtype != np.float16 else values.astype("f4"))
        data = np.nan_to_num(values.data.astype(np.float64)).clip(-1e200, 1e200)
        roots = with_data(values, np.sign(data) * np.sqrt(np.abs(data))).copy()
        roots.eliminate_zeros()
        return roots


def polar(values: Matrix, usual: float = 1.0) -> tuple[np.ndarray, Matrix]:
    """Each row's length in units of `usual`, and its direction, which is faint for a short row."""
    lengths = np.sqrt(squared_norms(values))
    return lengths / usual, scale_rows(values, 1 / (lengths + usual))


def usage(rows: Matrix, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that sparse bags use, and how many bags use each."""
    return np.unique(segment_sum(abs(rows), offsets).indices, return_counts=True)
