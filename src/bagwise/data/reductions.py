"""Arithmetic on packed rows, dense or CSR, for the models that need no network."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix, dense
from bagwise.data.source import BagSource

#: Gives, with a row for each instance, the matrices to sum and those to take the maximum of.
Describe = Callable[[Bags], tuple[Sequence[Matrix], Sequence[Matrix]]]

_CHUNK_VALUES = 2**19
_NARROW = 8


def bag_sums(values: Matrix, offsets: np.ndarray) -> Matrix:
    """[bags, columns]

    >>> bag_sums(np.array([[1.0], [2.0], [4.0]]), np.array([0, 2, 2, 3])).ravel()
    array([3., 0., 4.])
    """
    rows = values.shape[0]
    parts = np.ones(rows, values.dtype), np.arange(rows), offsets
    return sparse.csr_array(parts, shape=(len(offsets) - 1, rows)) @ values


def bag_maxima(values: Matrix, offsets: np.ndarray) -> Matrix:
    """[bags, columns]. An empty bag gets zeros. Sparse values must not be negative.

    >>> bag_maxima(np.array([[1.0], [2.0], [-4.0]]), np.array([0, 2, 2, 3])).ravel()
    array([ 2.,  0., -4.])
    """
    sizes = np.diff(offsets)
    if sparse.issparse(values):
        return _sparse_maxima(values, offsets)
    result = np.zeros((len(sizes), values.shape[1]), values.dtype)
    filled = np.flatnonzero(sizes)
    if values.shape[1] <= _NARROW and len(filled):
        result[filled] = np.maximum.reduceat(values, offsets[filled])
    elif values.size >= 1024 * len(filled):
        for bag, start, size in zip(filled, offsets[filled], sizes[filled], strict=True):
            np.maximum.reduce(values[start : start + size], out=result[bag])
    else:
        # `reduceat` is ten times slower on wide rows than a reduction over bags of one size.
        for size in np.unique(sizes[filled]):
            same = np.flatnonzero(sizes == size)
            result[same] = values[offsets[same] + np.arange(size)[:, None]].max(axis=0)
    return result


def _sparse_maxima(values: Matrix, offsets: np.ndarray) -> Matrix:
    count, width = len(offsets) - 1, values.shape[1]
    owners = np.repeat(np.arange(count), np.diff(values.indptr[offsets]))
    cells, places = np.unique(owners * width + values.indices, return_inverse=True)
    peaks = np.zeros(len(cells), values.dtype)
    np.maximum.at(peaks, places, values.data)
    return sparse.csr_array((peaks, np.divmod(cells, width)), shape=(count, width))


def best_rows(scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each bag, none of them empty, the first row that is highest in each column."""
    peaks = np.repeat(bag_maxima(scores, offsets), np.diff(offsets), axis=0)
    rows = np.where(scores == peaks, np.arange(len(scores))[:, None], len(scores))
    return np.minimum.reduceat(rows, offsets[:-1])


def pooled(bags: BagSource, describe: Describe, width: int) -> tuple[list[Matrix], list[Matrix]]:
    """Each bag's means and maxima, read in chunks. `width` is that of the widest matrix."""
    blocks: list[list[Matrix]] = []
    split, unfinished = 0, False
    for chunk in bags.chunks(max(256, _CHUNK_VALUES // max(width, 1))):
        added, compared = describe(chunk.bags)
        split = len(added)
        block = _reduced([*added, *compared], split, chunk.bags.offsets)
        if unfinished:
            both = [stacked(pair) for pair in zip(blocks.pop(), block, strict=True)]
            block = _reduced(both, split, np.array([0, 2]))
        blocks.append(block)
        unfinished = not chunk.last
    whole = [stacked(parts) for parts in zip(*blocks, strict=True)]
    shares = 1 / np.maximum(bags.sizes, 1)
    return [times_rows(total, shares) for total in whole[:split]], whole[split:]


def _reduced(matrices: list[Matrix], split: int, offsets: np.ndarray) -> list[Matrix]:
    return [(bag_sums if at < split else bag_maxima)(m, offsets) for at, m in enumerate(matrices)]


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def with_data(values: Matrix, data: np.ndarray) -> Matrix:
    """A CSR matrix with other numbers in the same cells."""
    return sparse.csr_array((data, values.indices, values.indptr), shape=values.shape)


def times_rows(values: Matrix, factors: np.ndarray) -> Matrix:
    factors = factors.astype(values.dtype, copy=False)
    if sparse.issparse(values):
        return with_data(values, values.data * np.repeat(factors, np.diff(values.indptr)))
    return values * factors[:, None]


def squared_lengths(values: Matrix) -> np.ndarray:
    if sparse.issparse(values):
        return bag_sums(values.data**2, values.indptr)
    return np.einsum("ij,ij->i", values, values)


def unit_rows(values: Matrix) -> Matrix:
    """Each row at length 1, or 0 if it is all zeros."""
    return times_rows(values, 1 / np.sqrt(squared_lengths(values) + 1e-20))


def products(rows: Matrix, others: Matrix) -> np.ndarray:
    """[rows, others], dense."""
    if sparse.issparse(others) and others.shape[0] * others.shape[1] <= 4096 * rows.shape[0]:
        others = others.toarray(order="F")  # few enough to be worth the quicker product
    return np.ascontiguousarray(dense(rows @ others.T))


def squared_distances(rows: Matrix, others: Matrix, dots: Any = None) -> np.ndarray:
    """[rows, others]. `dots` are their `products`, if those are at hand."""
    result = (products(rows, others) if dots is None else dots) * -2
    result += squared_lengths(rows)[:, None]
    result += squared_lengths(others)
    return np.maximum(result, 0, out=result)


def spread_sample(sizes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Rising positions of at most `most` packed rows, drawn about equally from runs of `sizes`."""
    keys = rng.random(sizes.sum()) * np.repeat(sizes, sizes)
    return np.sort(np.argpartition(keys, most)[:most]) if len(keys) > most else np.arange(len(keys))
