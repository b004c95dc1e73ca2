"""Bringing one view of the bags to the scale that the kernels' widths assume."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.nodes import Matrix
from bagwise.preprocessing.standardize import Standardizer, fit_isotropic
from bagwise.saved import saved

_KNOTS = 8


@saved("KernelBasis")
@dataclass(frozen=True, eq=False)
class ViewScaler:
    """Ranks each column if asked, and makes the mean squared distance between bags 1."""

    #: For a ranked view, the middle and the slope of each step up a column: [2, knots, columns].
    steps: np.ndarray | None
    scaler: Standardizer

    @classmethod
    def fit(cls, features: Matrix, *, ranked: bool) -> tuple[Self, Matrix]:
        """Learn from the features of training bags, and return those scaled too."""
        steps = _steps(features) if ranked else None
        features = _ranks(features, steps)
        scaler = fit_isotropic(features)
        return cls(steps, scaler), scaler.scale(features)

    def transform(self, features: Matrix) -> Matrix:
        return self.scaler.scale(_ranks(features, self.steps))


def _steps(features: np.ndarray) -> np.ndarray:
    ordered = np.sort(features, axis=0)
    edges = ordered[np.linspace(0.02 * len(ordered), 0.98 * len(ordered), _KNOTS + 1).astype(int)]
    # A ramp is never so steep that rounding would move a bag along it.
    # The range is that of the inner edges where they differ, since an outer one may be a sentinel.
    inner = edges[-3] - edges[2]
    span = np.where(inner > 0, inner, ordered[-1] - ordered[0])
    least = 1e-3 * span + 1e-4 * np.maximum(np.abs(edges[:-1]), np.abs(edges[1:])) + 1e-20
    slopes = (ordered[-1] > ordered[0]) / np.maximum(np.diff(edges, axis=0), least)
    return np.stack([edges[:-1] / 2 + edges[1:] / 2, slopes])


def _ranks(features: Matrix, steps: np.ndarray | None) -> Matrix:
    """Return each value's rank in its column, interpolated between quantiles."""
    if steps is None:
        return features
    total = np.zeros_like(features)
    with np.errstate(over="ignore"):
        for middle, slope in zip(*steps, strict=True):
            ramp = features - middle
            ramp *= slope
            total += ramp.clip(-0.5, 0.5, out=ramp)
    return total
