"""How columns of numbers are matched and scaled, as learned from training instances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import sparse

from bagwise.data.linalg import with_data
from bagwise.data.nodes import Matrix, Numbers, dense
from bagwise.errors import InputError
from bagwise.preprocessing.parsing.names import match_columns
from bagwise.preprocessing.standardize import (
    BOUND,
    LARGEST,
    OUTLIER_GAP,
    Standardizer,
    largest_ordinary,
    moments,
    reciprocal,
    robust_moments,
)
from bagwise.saved import saved

SCALES = ("auto", "standard", "none")
#: As "auto", but extreme values are only clipped, for an encoder that takes no further columns.
UNMARKED = "unmarked"

_MOSTLY_ZERO = 0.15  # the largest share of non-zero values
_MOST_SPARSE_COLUMNS = 2**16
_NARROW = 2048  # columns


@saved("Scaler")
@dataclass(frozen=True, eq=False)
class Scaler(Standardizer):
    """Turns columns into bounded float32 features. The values decide how, never the container.

    Dense data is z-scored. Mostly-zero data stays sparse and uncentred, with one scale for all
    columns; it gains each row's length, in which columns unseen in training count too.
    A column that had missing values in training gains a 0/1 column that marks them. So does one
    that had a few values far apart from the rest, which then count as its mean: they may be
    sentinels or the signal, and the mark lets a model learn which.
    """

    names: tuple[str, ...] | None
    width: int
    #: The columns that are marked where missing.
    gaps: np.ndarray
    #: The columns that had values far apart from the rest, and [2, columns] where those begin.
    fenced: np.ndarray
    fences: np.ndarray
    #: For mostly-zero data, the columns in use; `None` for dense data.
    used: np.ndarray | None
    #: Mostly-zero values become log(1 + x/knee), unless this is 0. For counts it is mostly 1.
    knee: float
    #: Subtracted in float64, for columns whose spread float32 would round away.
    origin: np.ndarray
    limit: float

    @classmethod
    def fit(cls, numbers: Numbers, scale: str = "auto") -> Self:
        """Learn from training instances. `scale` is one of `SCALES`, or `UNMARKED`."""
        marks, scale = scale == "auto", "auto" if scale == UNMARKED else scale
        names = numbers.names
        values = _matched(numbers, names, numbers.width)
        stored = values.data if sparse.issparse(values) else values
        cells = values.shape[0] * values.shape[1]
        if scale != "standard" and cells and np.count_nonzero(stored) <= _MOSTLY_ZERO * cells:
            fitted = cls._fit_sparse(names, sparse.csr_array(values), scale)
            if fitted is not None:
                return fitted
        if scale == "auto":
            count, mean, deviation, fences = robust_moments(values)
        else:
            (count, mean, deviation), fences = moments(values), np.empty((2, 0))
        fenced = np.flatnonzero(np.isfinite(fences).any(axis=0) & marks)
        gaps = np.flatnonzero(count < values.shape[0])
        factor = reciprocal(deviation)
        if scale == "none":
            mean, factor = np.zeros_like(mean), np.ones_like(mean)
        # Among many rows, a rare one must stand out from the tails.
        largest_z = 5.0 if values.shape[0] < 2**13 else 10.0
        origin = np.where(np.abs(mean) * factor > 1e4, mean, 0)
        return cls(
            names=names,
            width=numbers.width,
            gaps=gaps,
            fenced=fenced,
            fences=(fences[:, fenced] - origin[fenced]).astype(np.float32),
            used=None,
            knee=0.0,
            origin=origin,
            centre=np.r_[mean - origin, np.zeros(len(fenced) + len(gaps))].astype(np.float32),
            factor=np.r_[factor, np.full(len(fenced), largest_z), np.ones(len(gaps))].astype(
                np.float32
            ),
            limit=largest_z if scale == "auto" else BOUND,
        )

    @classmethod
    def _fit_sparse(cls, names: tuple[str, ...] | None, values: Matrix, scale: str) -> Self | None:
        """Fit to mostly-zero data, unless its columns have unlike units which one scale drowns."""
        known = ~np.isnan(values.data)
        filled = known & (values.data != 0)
        sizes = np.abs(values.data[filled].astype(np.float64)).clip(max=LARGEST)
        used, columns = np.unique(values.indices[filled], return_inverse=True)
        rows = np.bincount(columns)
        if not len(used):
            return None
        knee, factor, limit = 0.0, 1.0, BOUND
        if scale == "auto":
            largest = OUTLIER_GAP * largest_ordinary(sizes)
            sizes = sizes.clip(max=largest)
            typical = np.bincount(columns, sizes) / rows
            common = typical[2 * rows > values.shape[0]]
            if values.shape[1] <= _NARROW and (common > 30 * np.median(typical)).any():
                return None
            knee = _power_of_two(np.median(sizes))
            length = np.sqrt((np.log1p(sizes / knee) ** 2).sum() / values.shape[0])
            factor = 1 / _power_of_two(length)
            limit = min(float(np.log1p(largest / knee)) * factor, BOUND)
        if len(used) >= 0.9 * values.shape[1] and values.shape[1] <= _NARROW:
            used = np.arange(values.shape[1])  # so that folds agree, and can train together
        else:
            used = np.sort(used[np.argsort(-rows, kind="stable")[:_MOST_SPARSE_COLUMNS]])
        return cls(
            names=names,
            width=values.shape[1],
            gaps=np.unique(values.indices[~known]).astype(np.int64),
            fenced=np.zeros(0, np.int64),
            fences=np.zeros((2, 0), np.float32),
            used=used.astype(np.int64),
            knee=knee,
            origin=np.zeros(0),
            centre=np.zeros(0, np.float32),
            factor=np.array([factor], np.float32),
            limit=limit,
        )

    @property
    def is_sparse(self) -> bool:
        return self.used is not None

    @property
    def columns(self) -> int:
        """How many of the input's columns are in use."""
        return self.width if self.used is None else len(self.used)

    @property
    def feature_names(self) -> list[str]:
        """A name for each column that `transform` gives."""
        names = _sorted(self.names or ())
        return self.name_features(lambda at: names[at] if names else f"x{at}")

    def name_features(self, name: Callable[[int], str]) -> list[str]:
        """Name the columns that `transform` gives, from the name of the input at each position."""
        kept = range(self.width) if self.used is None else self.used
        marks = [f"{name(column)} is extreme" for column in self.fenced]
        marks += [f"{name(column)} is missing" for column in self.gaps]
        return [*map(name, kept), *marks, *["length of the row"] * bool(self.knee)]

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for scalers whose `select` gives the same result."""
        arrays = [self.gaps, self.origin, self.fenced, self.fences]
        if self.used is not None:
            arrays += [self.used, self.factor]
        return (self.names, self.is_sparse, self.knee, self.limit, *(a.tobytes() for a in arrays))

    def matched(self, numbers: Numbers) -> Matrix:
        """Return all of the model's columns, in its order, unscaled."""
        return _matched(numbers, self.names, self.width)

    def select(self, numbers: Numbers) -> Matrix:
        """Do all of `transform` but the z-scores of dense data, which differ from fold to fold."""
        values = self.matched(numbers)
        if self.used is not None:
            return self._sparse_features(values)
        values = dense(values)
        if self.origin.any():
            values = values - self.origin
        if values.dtype == np.float64:
            out = np.empty(values.shape, np.float32)
            values = np.clip(values, -LARGEST, LARGEST, out=out, casting="same_kind")
        if len(self.gaps) or len(self.fenced):
            some = values[:, self.fenced]
            sides = (some > self.fences[1]).astype(np.float32) - (some < self.fences[0])
            values = np.hstack([values, sides, np.isnan(values[:, self.gaps])])
            values[:, self.fenced] = np.where(sides, np.nan, some)
        return values

    def transform(self, numbers: Numbers) -> Numbers:
        values = self.select(numbers)
        return Numbers(self.scale(values) if self.used is None else values)

    def _sparse_features(self, values: Matrix) -> Matrix:
        values = sparse.csr_array(values if values.dtype != np.float16 else values.astype("f4"))
        data = np.nan_to_num(values.data.astype(np.float64)).clip(-LARGEST, LARGEST)
        if self.knee:
            data = np.sign(data) * np.log1p(np.abs(data) / self.knee)
        scaled = self.scale(with_data(values, data)).astype(np.float32)
        scaled.eliminate_zeros()
        parts = [scaled if self.columns == self.width else scaled[:, self.used]]
        if len(self.gaps):
            marks = values[:, self.gaps]
            marks.data = np.isnan(marks.data).astype(np.float32)
            marks.eliminate_zeros()
            parts.append(marks)
        if self.knee:
            parts.append(sparse.csr_array(np.sqrt((scaled * scaled).sum(axis=1))[:, None]))
        return sparse.hstack(parts, format="csr") if len(parts) > 1 else parts[0]


def _power_of_two(value: float) -> float:
    """Round to a power of two, so that folds agree on it and can train together."""
    return float(2 ** np.round(np.log2(max(value, 1 / LARGEST))))


def _sorted(names: tuple[str, ...]) -> list[str]:
    """Sort a model's columns, whatever their order in a table. Puts f2 before f10."""
    return sorted(names, key=lambda name: (len(name.strip()), name.strip().casefold(), name))


def _matched(numbers: Numbers, names: tuple[str, ...] | None, width: int) -> Matrix:
    """Pick the columns that a model knows, in its order: by name where both sides have names."""
    if not len(numbers):
        return np.empty((0, width), np.float32)
    if (names is None or numbers.names is None) and numbers.width != width:
        raise InputError(
            f"The bags have {numbers.width} columns, but the model was trained on {width}."
        )
    order = None if names is None else _positions(names, numbers.names or names)
    if order is None:
        return numbers.values
    if sparse.issparse(numbers.values):
        return numbers.values[:, order].sorted_indices()
    return numbers.values.take(order, axis=1)


@lru_cache(maxsize=64)
def _positions(names: tuple[str, ...], given: tuple[str, ...]) -> np.ndarray | None:
    """Find a model's columns among those given; `None` if they are already in place."""
    places = {name: at for at, name in enumerate(given)}
    order = np.array([places[name] for name in match_columns(_sorted(names), given)], np.int64)
    return None if np.array_equal(order, np.arange(len(given))) else order
