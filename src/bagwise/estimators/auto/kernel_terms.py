"""Kernel expansions that hold no training bag.

Kernel ridge regression compares a new bag with every training bag. A `Term` gives about the same
from what cannot be traced to one: the weights of a linear kernel, or those of random Fourier
features (Rahimi and Recht 2007). Only a term from a format 1 file has bags for its centres.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from bagwise.data.linalg import csr_rows, dot_products, squared_distances
from bagwise.data.nodes import Matrix, dense
from bagwise.estimators.kernel_ridge import Ridge, kernel_ridge
from bagwise.estimators.targets import Targets
from bagwise.saved import saved

_MOST_COLUMNS = 4096  # wider rows are folded to this many


@saved("KernelTerm")
@dataclass(frozen=True, eq=False)
class Term:
    """Computes kernel(rows, centres) @ coefficients: Gaussian of `width`, or linear for 0."""

    width: float
    #: `None` where the coefficients are those of Fourier features.
    centres: Matrix | None
    coefficients: np.ndarray

    @classmethod
    def of(cls, basis: Matrix, width: float, ridge: Ridge) -> Self:
        """Sum the `kernel_features` of the bags that `ridge` has coefficients for into weights."""
        mixing = ridge.coefficients.T.astype(np.float32)
        weights = (sparse.csr_array(mixing) if sparse.issparse(basis) else mixing) @ basis
        # A linear kernel's one centre for each output is its weights.
        return cls(width, None, weights.T) if width else cls(0, weights, np.eye(len(mixing)))

    def logits(self, rows: Matrix) -> np.ndarray:
        """Return [rows, outputs]."""
        if self.centres is not None:
            return kernel(rows, self.centres, self.width) @ self.coefficients
        return fourier_features(rows, self.width, len(self.coefficients) // 2) @ self.coefficients


def fit_terms(
    vectors: Matrix, widths: Sequence[float], targets: Targets
) -> tuple[list[Term], Ridge]:
    """Fit ridge regression on the sum of a kernel for each width, and keep none of `vectors`."""
    features = [kernel_features(vectors, width, len(targets)) for width in widths]
    ridge = kernel_ridge(np.sum([dot_products(own, own) for own in features], axis=0), targets)
    return [Term.of(own, w, ridge) for w, own in zip(widths, features, strict=True)], ridge


def kernel_features(rows: Matrix, width: float, bags: int) -> Matrix:
    """Return the rows' features in a `Term` fitted to so many `bags`.

    Their dot products are about the rows' `kernel`. Few bags can afford more frequencies, and
    with 1,024 the classic sets lose 0.007 of accuracy.
    """
    frequencies = 4096 if bags <= 256 else 2048 if bags <= 768 else 1024
    return fourier_features(rows, width, frequencies) if width else rows


def kernel(rows: Matrix, others: Matrix, width: float) -> np.ndarray:
    """Return exp(−width × distance²) between every two, or for a width of 0 their dot product."""
    if not width:
        return dot_products(rows, others)
    return np.exp(squared_distances(rows, others) * -width)


def fourier_features(rows: Matrix, width: float, frequencies: int) -> np.ndarray:
    """Return [rows, 2 × frequencies], whose dot products are about the Gaussian `kernel`."""
    rows, columns = rows.astype(np.float32), min(rows.shape[1], _MOST_COLUMNS)
    if (count := rows.shape[1]) > columns:
        signs = np.where(_random_bytes(count) < 128, -1, 1).astype(np.float32)
        rows = rows @ csr_rows(signs, np.arange(count) % columns, np.arange(count + 1), columns)
    directions = _directions(1 << (columns - 1).bit_length(), frequencies)[:columns]
    angles = dense(rows @ directions) * np.float32((2 * width) ** 0.5)
    return np.hstack([np.cos(angles), np.sin(angles)]) * np.float32(frequencies**-0.5)


@lru_cache(maxsize=8)
def _directions(columns: int, frequencies: int) -> np.ndarray:
    """Return standard normal numbers. They are part of the model file, and never change."""
    quantiles = ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)
    return quantiles[_random_bytes(columns * frequencies)].reshape(columns, frequencies)


def _random_bytes(count: int) -> np.ndarray:
    """Return the start of one fixed stream. NumPy promises that a bit generator's never changes."""
    return np.random.PCG64(0).random_raw(-(-count // 8)).astype("<u8").view(np.uint8)[:count]
