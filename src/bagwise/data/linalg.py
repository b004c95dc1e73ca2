"""Row-wise linear algebra on matrices that are dense or CSR."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bagwise.data.nodes import Matrix, dense


def csr_rows(values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int) -> Matrix:
    """Build a CSR array whose indices are as narrow as they can be."""
    index = np.int32 if max(len(values), width) < 2**31 else np.int64
    parts = (values, columns.astype(index, copy=False), offsets.astype(index))
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))


def with_data(values: Matrix, data: np.ndarray) -> Matrix:
    """Return a CSR matrix with other numbers in the same cells."""
    return sparse.csr_array((data, values.indices, values.indptr), shape=values.shape)


def vstack(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks one below another. They are all dense or all sparse."""
    if len(blocks) == 1:
        return blocks[0]
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def hstack(blocks: Sequence[Matrix]) -> Matrix:
    """Join blocks side by side. The result is dense if every block is."""
    if len(blocks) == 1:
        return blocks[0]
    if not any(sparse.issparse(block) for block in blocks):
        return np.hstack(blocks)
    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")


def scale_rows(values: Matrix, factors: np.ndarray) -> Matrix:
    """Multiply each row by its factor."""
    factors = factors.astype(values.dtype, copy=False)
    if sparse.issparse(values):
        return with_data(values, values.data * np.repeat(factors, np.diff(values.indptr)))
    return values * factors[:, None]


def squared_norms(values: Matrix) -> np.ndarray:
    """Return each row's squared length."""
    if sparse.issparse(values):
        return with_data(values, values.data**2).sum(axis=1)
    return np.einsum("ij,ij->i", values, values)


def unit_rows(values: Matrix) -> Matrix:
    """Scale each row to length 1. A row of zeros stays so."""
    return scale_rows(values, 1 / np.sqrt(squared_norms(values) + 1e-20))


def dot_products(rows: Matrix, others: Matrix) -> np.ndarray:
    """Return the dot product of every pair, as a dense array of [rows, others]."""
    if sparse.issparse(others) and others.shape[0] * others.shape[1] <= 4096 * rows.shape[0]:
        others = others.toarray(order="F")  # few enough to be worth the quicker product
    return np.ascontiguousarray(dense(rows @ others.T))


def squared_distances(rows: Matrix, others: Matrix, dots: np.ndarray | None = None) -> np.ndarray:
    """Return [rows, others] squared distances, from their `dot_products` if those are at hand."""
    result = (dot_products(rows, others) if dots is None else dots) * -2
    result += squared_norms(rows)[:, None]
    result += squared_norms(others)
    return np.maximum(result, 0, out=result)
