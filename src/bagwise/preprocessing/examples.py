"""The arguments of `fit`, checked and lined up by position."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.checks import refuse_infinities
from bagwise.data.convert import as_bags
from bagwise.data.source import BagSource
from bagwise.errors import InputError, listed


def checked_bags(given: Any) -> BagSource:
    """Return packed bags with no infinite value. Bags on disk are checked as they are read."""
    bags = as_bags(given)
    if not len(bags):
        raise InputError("Got no bags.")
    if isinstance(bags, Bags):
        refuse_infinities(bags)
    return bags


@dataclass(frozen=True, eq=False)
class Examples:
    """Bags with a label, a group and a weight each."""

    bags: BagSource
    y: np.ndarray | None
    #: Integer codes.
    groups: np.ndarray | None
    weights: np.ndarray

    @classmethod
    def of(cls, bags: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        source = checked_bags(bags)
        labels = _per_bag("y", y, source)
        codes = _per_bag("groups", groups, source)
        if codes is not None:
            codes = pd.factorize(codes)[0]
            if (codes < 0).any():
                raise InputError(f"Bags {listed(source.ids[codes < 0])} have no group.")
        weights = _per_bag("sample_weight", sample_weight, source)
        weights = np.ones(len(source)) if weights is None else weights.astype(np.float64)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise InputError("sample_weight must be finite, not negative, and not all zero.")
        return cls(source, labels, codes, weights)

    def __len__(self) -> int:
        return len(self.bags)

    @property
    def labelled(self) -> np.ndarray:
        """Whether each bag has a label: one that is not `None` or NaN."""
        if self.y is None:
            return np.zeros(len(self), dtype=bool)
        return ~pd.isna(self.y).reshape(len(self), -1).any(axis=1)

    def labels(self) -> np.ndarray:
        """Return `y`, for a model that needs every bag to have a label."""
        if self.y is None:
            raise InputError("This model needs labels: pass y, with one for each bag.")
        if not (labelled := self.labelled).all():
            raise InputError(
                f"Bags {listed(self.bags.ids[~labelled])} have no label. Train without them."
            )
        return self.y

    def take(self, index: np.ndarray) -> Self:
        if np.array_equal(index, np.arange(len(self))):
            return self
        y = None if self.y is None else self.y[index]
        groups = None if self.groups is None else self.groups[index]
        return type(self)(self.bags.take(index), y, groups, self.weights[index])


def _per_bag(name: str, given: Any, bags: BagSource) -> np.ndarray | None:
    if given is None:
        return None
    try:
        array = given.toarray() if sparse.issparse(given) else np.asarray(given)
    except ValueError as error:
        raise InputError(
            f"The entries of {name} differ in length. For several labels a bag, pass a 0/1 matrix."
        ) from error
    if array.dtype.kind == "U" and isinstance(given, list | tuple):
        # NumPy would spell a NaN among strings as the label "nan".
        objects = np.asarray(given, dtype=object)
        array = objects if pd.isna(objects).any() else array
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in ((1, 2) if name == "y" else (1,)) or len(array) != len(bags):
        raise InputError(
            f"{name} must have one entry for each of the {len(bags):,} bags, "
            f"but its shape is {array.shape}."
        )
    if array.dtype == object and array.ndim == 1 and not pd.isna(array).any():
        array = pd.Series(array, dtype=object).infer_objects().to_numpy()
    return array
