"""Finding bags that hold the same instances, in any order, by hashing."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.nodes import Bag, Matrix, Node, Numbers, Text
from bagwise.data.segments import segment_sum
from bagwise.data.source import BagSource, chunk_rows

_BLOCK_VALUES = 2**16
_GLANCE_ROWS = 2


def twins(bags: BagSource) -> np.ndarray:
    """For each bag, the position of the first that equals it. An empty bag equals no other.

    On disk, a bag is read only if another has the same size and starts alike.
    """
    sizes = bags.sizes
    if isinstance(bags, Bags):
        prints = _hashes(bags.root)
    else:
        prints = sizes.astype(np.uint64)
        for rows in (np.minimum(sizes, _GLANCE_ROWS), sizes):
            for bag in np.flatnonzero(pd.Series(prints).duplicated(keep=False)):
                prints[bag : bag + 1] += _hash_on_disk(bags, int(bag), int(rows[bag]))
    _, first, which = np.unique(prints, return_index=True, return_inverse=True)
    return np.where(sizes > 0, first[which], np.arange(len(bags)))


def _hash_on_disk(bags: BagSource, bag: int, rows: int) -> np.ndarray:
    step = chunk_rows(bags.width)
    pieces = (bags.piece(bag, at, min(at + step, rows)) for at in range(0, rows, step))
    return np.array([_hashes(piece.root)[0] for piece in pieces], np.uint64).sum()


def _hashes(node: Node) -> np.ndarray:
    """64 bits for each row. Sums wrap around."""
    if isinstance(node, Numbers):
        return _number_hashes(node.values)
    if isinstance(node, Text):
        return node.codes.astype(np.uint64) + np.uint64(2)
    if isinstance(node, Bag):
        return segment_sum(_mixed(_hashes(node.child)), node.offsets)
    hashes = _hashes(node.numbers)
    for field in node.fields.values():
        hashes = _mixed(hashes) + _hashes(field)
    return hashes


def _number_hashes(values: Matrix) -> np.ndarray:
    if sparse.issparse(values):
        return segment_sum(_bits(values.data) * _odd(values.indices), values.indptr)
    weights = _odd(np.arange(values.shape[1]))
    step = max(1, _BLOCK_VALUES // max(len(weights), 1))
    blocks = [_bits(values[at : at + step]) @ weights for at in range(0, len(values), step)]
    return np.concatenate([np.empty(0, np.uint64), *blocks])


def _bits(values: np.ndarray) -> np.ndarray:
    # Adding zero makes -0.0 and 0.0 alike. A round number's bits are all high ones, which a
    # product would push out.
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    return bits


def _odd(columns: np.ndarray) -> np.ndarray:
    return _mixed(columns.astype(np.uint64)) | np.uint64(1)


def _mixed(bits: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(bits + np.uint64(1), categorize=False)
