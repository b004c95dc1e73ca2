"""Bags as vectors of dissimilarities."""

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix
from bagwise.data.segments import pool_bags
from bagwise.data.source import chunk_rows
from bagwise.estimators.classic.base import VectorClassifier, mean_squared_distance
from bagwise.estimators.classic.nearest import distances_to_bags
from bagwise.saved import saved


@saved("MInD")
class MInD(VectorClassifier):
    """MInD (Cheplygina, Tax and Loog 2015): a linear model of the distance to each training bag.

    That distance is the mean, over a bag's instances, of the distance to the other's nearest.
    """

    _most_instances = 50_000

    instances_: Matrix
    offsets_: np.ndarray
    floor_: float

    def __init__(self, *, scale: str = "auto") -> None:
        self.scale = scale

    def _prepare(self, bags: Bags, rng: np.random.Generator) -> None:
        self.instances_, self.offsets_ = bags.values, bags.offsets
        # Under the root, this keeps a distance near zero from magnifying its rounding.
        self.floor_ = mean_squared_distance(bags.values) / 100

    def _vectors(self, bags: Bags) -> np.ndarray:
        def describe(chunk: Bags) -> tuple[list[Matrix], list[Matrix]]:
            squares = distances_to_bags(chunk, self.instances_, self.offsets_)
            return [np.sqrt(squares + self.floor_)], []

        return pool_bags(bags, describe, chunk_rows(self.instances_.shape[0], cached=True))[0][0]
