"""The bags that kernels compare a new bag with, as one view describes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bagwise.data.linalg import dot_products, squared_distances, squared_norms
from bagwise.data.nodes import Matrix
from bagwise.saved import saved

_KNOTS = 8
_LEAST_SPREAD = 1e-10  # of the vectors' squared length; below it, only rounding differs


@saved("KernelBasis")
@dataclass(frozen=True, eq=False)
class Basis:
    """Feature vectors, scaled so that their mean squared distance is 1."""

    vectors: Matrix
    #: For a ranked view, the middle and the slope of each step up a column: [2, knots, columns].
    steps: np.ndarray | None
    #: `None` for sparse vectors, which stay uncentred.
    centre: np.ndarray | None
    factor: float

    @classmethod
    def fit(cls, features: Matrix, *, ranked: bool) -> Self:
        steps = _steps(features) if ranked else None
        features = _ranks(features, steps)
        mean = features.mean(axis=0, dtype=np.float64)
        length = float(squared_norms(features).mean(dtype=np.float64))
        if sparse.issparse(features):
            centre, spread, least = None, length - mean @ mean, 1e-4
        else:
            centre = mean.astype(np.float32)
            features = features - centre
            spread, least = float(squared_norms(features).mean()), _LEAST_SPREAD
        factor = float(2 * spread) ** -0.5 if spread > max(least * length, 1e-8) else 0.0
        return cls(features * factor, steps, centre, factor)

    def place(self, features: Matrix) -> Matrix:
        """New features, on the scale of `vectors`."""
        features = _ranks(features, self.steps)
        return (features if self.centre is None else features - self.centre) * self.factor

    def kernels(self, placed: Matrix, widths: list[float]) -> list[np.ndarray]:
        """exp(-width · distance²), or for a width of 0 the linear kernel: each [bags, basis]."""
        dots = dot_products(placed, self.vectors)
        distances = squared_distances(placed, self.vectors, dots) if any(widths) else dots
        return [np.exp(distances * -width) if width else dots for width in widths]


def _steps(features: np.ndarray) -> np.ndarray:
    ordered = np.sort(features, axis=0)
    edges = ordered[np.linspace(0.02 * len(ordered), 0.98 * len(ordered), _KNOTS + 1).astype(int)]
    # A ramp is never so steep that rounding would move a bag along it.
    least = 1e-3 * (ordered[-1] - ordered[0]) + 1e-4 * np.abs(edges).max(axis=0) + 1e-20
    slopes = (ordered[-1] > ordered[0]) / np.maximum(np.diff(edges, axis=0), least)
    return np.stack([edges[:-1] / 2 + edges[1:] / 2, slopes])


def _ranks(features: Matrix, steps: np.ndarray | None) -> Matrix:
    """Each value's rank in its column, interpolated between quantiles."""
    if steps is None:
        return features
    total = np.zeros_like(features)
    with np.errstate(over="ignore"):
        for middle, slope in zip(*steps, strict=True):
            ramp = features - middle
            ramp *= slope
            total += ramp.clip(-0.5, 0.5, out=ramp)
    return total
