"""Distances from instances to whole bags."""

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix
from bagwise.data.reductions import bag_maxima, products, squared_lengths


def distances_to_bags(bags: Bags, instances: Matrix, offsets: np.ndarray) -> np.ndarray:
    """Squared, from each instance of `bags` to the nearest in each other bag: [instances, others].

    An empty bag stands at the origin.
    """
    rows = bags.values.astype(instances.dtype, copy=False)
    nearness = products(instances, rows)
    nearness -= squared_lengths(instances)[:, None] / 2
    squares = squared_lengths(rows) - 2 * bag_maxima(nearness, offsets)
    return np.maximum(squares, 0).T
