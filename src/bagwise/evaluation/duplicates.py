"""Finding bags that hold the same instances, in any order, by hashing."""

import numpy as np
import pandas as pd
from scipy import sparse

from bagwise.data.nodes import Bag, Matrix, Node, Numbers, Text
from bagwise.data.segments import segment_sum
from bagwise.data.source import BagSource, chunk_rows

_FIRST_ROWS = 2  # that are compared before the whole of a bag on disk


def find_duplicates(bags: BagSource) -> np.ndarray:
    """Find for each bag the first that equals it. An empty bag equals no other.

    On disk, a bag is read only if another has the same size and starts alike.
    """
    sizes = bags.sizes
    if bags.in_memory:
        hashes = _hash_rows(bags.load().root)
    else:
        hashes = sizes.astype(np.uint64)
        for rows in (np.minimum(sizes, _FIRST_ROWS), sizes):
            for bag in np.flatnonzero(pd.Series(hashes).duplicated(keep=False)):
                hashes[bag : bag + 1] += _hash_on_disk(bags, int(bag), int(rows[bag]))
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(sizes > 0, first[which], np.arange(len(bags)))


def _hash_on_disk(bags: BagSource, bag: int, rows: int) -> np.ndarray:
    step = chunk_rows(bags.width)
    pieces = (bags.piece(bag, at, min(at + step, rows)) for at in range(0, rows, step))
    return np.array([_hash_rows(piece.root)[0] for piece in pieces], np.uint64).sum()


def _hash_rows(node: Node) -> np.ndarray:
    """Hash each row to 64 bits. Sums wrap around."""
    if isinstance(node, Numbers):
        return _hash_numbers(node.values)
    if isinstance(node, Text):
        return node.codes.astype(np.uint64) + np.uint64(2)
    if isinstance(node, Bag):
        return segment_sum(_mix(_hash_rows(node.child)), node.offsets)
    hashes = _hash_rows(node.numbers)
    for field in node.fields.values():
        hashes = _mix(hashes) + _hash_rows(field)
    return hashes


def _hash_numbers(values: Matrix) -> np.ndarray:
    if sparse.issparse(values):
        return segment_sum(_bits(values.data) * _odd_multipliers(values.indices), values.indptr)
    weights = _odd_multipliers(np.arange(values.shape[1]))
    step = chunk_rows(len(weights), cached=True)
    blocks = [_bits(values[at : at + step]) @ weights for at in range(0, len(values), step)]
    return np.concatenate([np.empty(0, np.uint64), *blocks])


def _bits(values: np.ndarray) -> np.ndarray:
    # Adding zero makes -0.0 and 0.0 alike. A round number's bits are all high ones, which a
    # product would push out.
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    return bits


def _odd_multipliers(columns: np.ndarray) -> np.ndarray:
    return _mix(columns.astype(np.uint64)) | np.uint64(1)


def _mix(bits: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(bits + np.uint64(1), categorize=False)
