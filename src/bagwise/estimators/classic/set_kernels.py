"""Kernels that add up an instance kernel over all pairs from two bags."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.linalg import squared_distances
from bagwise.data.nodes import Matrix
from bagwise.data.segments import segment_matrix, segment_mean, segment_sum
from bagwise.estimators.classic.base import KernelClassifier, mean_squared_distance
from bagwise.estimators.params import POSITIVE, Constraint, several
from bagwise.estimators.targets import Targets
from bagwise.saved import saved

_ROWS = 256


@saved("MIKernel")
class MIKernel(KernelClassifier):
    """MI-Kernel (Gärtner, Flach, Kowalczyk and Smola 2002): the normalised RBF set kernel.

    Parameters
    ----------
    gamma : float or list of floats, default (1.5, 5)
        The kernel's inverse width, in units of the mean squared distance between instances. Of
        several, the best on held-out training bags is used.
    """

    _constraints: ClassVar[dict[str, Constraint]] = KernelClassifier._constraints | {
        "gamma": POSITIVE | several(POSITIVE)
    }
    _most_instances = 50_000

    instances_: Matrix
    #: [training bags, instances]: each instance's weight in its bag.
    members_: Matrix
    gamma_: float

    def __init__(self, *, gamma: float | Sequence[float] = (1.5, 5), scale: str = "auto") -> None:
        self.gamma = gamma
        self.scale = scale

    def _weights(self, bags: Bags) -> np.ndarray:
        """Return each instance's weight in its bag."""
        return np.ones(len(bags.root.child))

    def _learn(self, bags: Bags, targets: Targets, rng: np.random.Generator) -> None:
        gammas = (np.atleast_1d(self.gamma) / mean_squared_distance(bags.values)).tolist()
        self.instances_, members = (
            bags.values,
            segment_matrix(bags.offsets, self._weights(bags).astype(np.float32)),
        )
        self.members_ = members
        kernels = self._sums(bags, members, gammas)
        factors = [1 / np.sqrt(kernel.diagonal() + 1e-12) for kernel in kernels]
        best = self._solve(
            [k * f * f[:, None] for k, f in zip(kernels, factors, strict=True)], targets
        )
        self.gamma_ = gammas[best]
        self.coefficients_ *= factors[best][:, None]

    def _sums(self, bags: Bags, members: Matrix, gammas: list[float]) -> np.ndarray:
        """Return the weighted sums against each training bag: [gammas, bags, training bags]."""
        sums = np.zeros((len(gammas), len(bags), self.members_.shape[0]))
        owners = bags.root.owners
        for at in range(0, len(owners), _ROWS):
            run = slice(at, at + _ROWS)
            held = slice(owners[run][0], owners[run][-1] + 1)
            distances = squared_distances(self.instances_, bags.values[run])
            for total, gamma in zip(sums, gammas, strict=True):
                total[held] += members[held, run] @ (self.members_ @ _rbf(distances, gamma)).T
        return sums

    def _kernel(self, bags: Bags) -> np.ndarray:
        weights = self._weights(bags)
        own = weights**2
        for bag, rows, distances in _within(bags):
            own[rows] = weights[rows] * (_rbf(distances, self.gamma_) @ weights[bag])
        lengths = np.sqrt(segment_sum(own, bags.offsets) + 1e-12)
        return (
            self._sums(
                bags, segment_matrix(bags.offsets, weights.astype(np.float32)), [self.gamma_]
            )[0]
            / lengths[:, None]
        )


@saved("MIGraph")
class MIGraph(MIKernel):
    """miGraph (Zhou, Sun and Li 2009): an instance weighs less the more are like it in its bag.

    Two are alike if they are closer than the bag's mean distance.
    """

    def _weights(self, bags: Bags) -> np.ndarray:
        totals, alike = np.zeros(len(bags.root.child)), np.ones(len(bags.root.child))
        for _, rows, distances in _within(bags):
            totals[rows] = np.sqrt(distances).mean(axis=1)
        means = segment_mean(totals, bags.offsets).repeat(bags.sizes)
        for _, rows, distances in _within(bags):
            alike[rows] = (distances <= means[rows, None] ** 2 + 1e-9).sum(axis=1).clip(min=1)
        return 1 / alike


def _rbf(distances: np.ndarray, gamma: float) -> np.ndarray:
    exponents = distances * -gamma
    return np.exp(np.maximum(exponents, -60, out=exponents), out=exponents)


def _within(bags: Bags) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yield a bag's rows, a run of them, and the squared distances from that run to the bag."""
    values = bags.values.astype(np.float64)
    for start, stop in pairwise(bags.offsets):
        if stop - start > 1:
            bag = values[start:stop]
            if sparse.issparse(bag) and bag.shape[0] * bag.nnz < 2**22:
                bag = bag[:, np.unique(bag.indices)].toarray()
            for at in range(0, stop - start, _ROWS):
                rows = slice(start + at, min(start + at + _ROWS, stop))
                yield slice(start, stop), rows, squared_distances(bag[at : at + _ROWS], bag)
