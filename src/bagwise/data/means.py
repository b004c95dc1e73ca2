"""Each bag's mean instance, a chunk at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.nodes import Bag, Matrix, Node, Numbers, Record, dense
from bagwise.data.source import BagSource

_CHUNK_VALUES = 2**22


def bag_means(bags: BagSource, features: Callable[[Bags], Matrix]) -> np.ndarray:
    """[bags, features], from a function that gives [instances, features]. Zero for an empty bag."""
    means = None
    for start, part in partial_means(bags, features):
        if means is None:
            means = np.zeros((len(bags), part.shape[1]), np.float32)
        means[start : start + part.shape[0]] += dense(part)
    assert means is not None
    return means


def partial_means(
    bags: BagSource, features: Callable[[Bags], Matrix]
) -> Iterator[tuple[int, Matrix]]:
    """For each chunk, its first bag's position and what it adds to its bags' means."""
    sizes = bags.sizes
    for chunk in bags.chunks(max(1024, _CHUNK_VALUES // max(bags.width, 64))):
        whole = sizes[chunk.start : chunk.start + len(chunk.bags)]
        yield chunk.start, _averaging(chunk.bags.root, whole) @ features(chunk.bags)


def mean_instances(bags: Bags) -> Matrix:
    """The instances of transformed bags as rows of numbers, with their inner lists averaged."""
    return _flattened(bags.root.child)


def _flattened(node: Node) -> Matrix:
    if isinstance(node, Bag):
        return _averaging(node, node.sizes) @ _flattened(node.child)
    if isinstance(node, Record):
        parts = [_flattened(part) for part in (node.numbers, *node.fields.values())]
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    assert isinstance(node, Numbers)
    return node.values


def _averaging(bag: Bag, sizes: np.ndarray) -> Matrix:
    shares = (1 / np.maximum(sizes, 1)).repeat(bag.sizes)
    return sparse.csr_array((shares, np.arange(len(shares)), bag.offsets), (len(bag), len(shares)))
