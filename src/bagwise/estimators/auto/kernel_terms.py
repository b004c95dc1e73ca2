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

from bagwise.data.linalg import csr_rows, dot_products, squared_distances, squared_norms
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
        frequencies = (len(self.coefficients) - min(rows.shape[1], _MOST_COLUMNS)) // 2
        return fourier_features(rows, self.width, frequencies) @ self.coefficients


def fit_terms(
    vectors: Matrix, widths: Sequence[float], targets: Targets
) -> tuple[list[Term], Ridge]:
    """Fit ridge regression on the sum of a kernel for each width, and keep none of `vectors`."""
    features = [kernel_features(vectors, width) for width in widths]
    ridge = kernel_ridge(np.sum([dot_products(own, own) for own in features], axis=0), targets)
    return [Term.of(own, w, ridge) for w, own in zip(widths, features, strict=True)], ridge


def kernel_features(rows: Matrix, width: float, frequencies: int = 1024) -> Matrix:
    """Return the rows' features in a `Term`, whose dot products are about their `kernel`."""
    return fourier_features(rows, width, frequencies) if width else rows


def kernel(rows: Matrix, others: Matrix, width: float) -> np.ndarray:
    """Return exp(−width × distance²) between every two, or for a width of 0 their dot product."""
    if not width:
        return dot_products(rows, others)
    return np.exp(squared_distances(rows, others) * -width)


def fourier_features(rows: Matrix, width: float, frequencies: int) -> np.ndarray:
    """Return [rows, 2 × frequencies + columns + 1], whose dot products are about the `kernel`.

    The constant and linear terms of the Gaussian's series are exact features, and are taken out of
    the random ones. That is as accurate as several times the frequencies.
    """
    rows, columns = rows.astype(np.float32), min(rows.shape[1], _MOST_COLUMNS)
    if (count := rows.shape[1]) > columns:
        signs = np.where(_random_bytes(count) < 128, -1, 1).astype(np.float32)
        rows = rows @ csr_rows(signs, np.arange(count) % columns, np.arange(count + 1), columns)
    rows = rows * np.float32((2 * width) ** 0.5)
    angles = dense(rows @ _directions(1 << (columns - 1).bit_length(), frequencies)[:columns])
    envelope = np.exp(squared_norms(rows)[:, None] / np.float32(-2))
    features = np.empty((len(angles), 2 * frequencies + columns + 1), np.float32)
    cosines, sines, linear, constant = np.split(features, [frequencies, 2 * frequencies, -1], 1)
    np.subtract(np.cos(angles), envelope, out=cosines)
    np.subtract(np.sin(angles), envelope * angles, out=sines)
    features[:, : 2 * frequencies] *= np.float32(frequencies**-0.5)
    np.multiply(dense(rows), envelope, out=linear)
    constant[:] = envelope
    return features


@lru_cache(maxsize=8)
def _directions(columns: int, frequencies: int) -> np.ndarray:
    """Return standard normal numbers. They are part of the model file, and never change."""
    quantiles = ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)
    return quantiles[_random_bytes(columns * frequencies)].reshape(columns, frequencies)


def _random_bytes(count: int) -> np.ndarray:
    """Return the start of one fixed stream. NumPy promises that a bit generator's never changes."""
    return np.random.PCG64(0).random_raw(-(-count // 8)).astype("<u8").view(np.uint8)[:count]
