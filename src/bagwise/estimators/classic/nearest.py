"""Distances from instances to whole bags."""

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.linalg import dot_products, squared_norms
from bagwise.data.nodes import Matrix
from bagwise.data.segments import segment_max


def distances_to_bags(bags: Bags, instances: Matrix, offsets: np.ndarray) -> np.ndarray:
    """Return each instance's squared distance to the nearest in each bag: [instances, others].

    An empty bag stands at the origin.
    """
    rows = bags.values.astype(instances.dtype, copy=False)
    nearness = dot_products(instances, rows)
    nearness -= squared_norms(instances)[:, None] / 2
    squares = squared_norms(rows) - 2 * segment_max(nearness, offsets)
    return np.maximum(squares, 0).T
