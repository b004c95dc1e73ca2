"""Finding the bags most like a given one."""

from typing import Any, ClassVar

import numpy as np

from bagwise.data.examples import Examples
from bagwise.errors import InputError
from bagwise.estimators.embedding.base import OnEmbedding
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.estimators.params import Constraint, whole
from bagwise.saved import saved


@saved("BagNeighbors")
class BagNeighbors(OnEmbedding):
    """An exact search among the fitted bags, by Euclidean distance between embeddings.

    `ids_[positions]` names the bags that `kneighbors` finds.
    """

    _constraints: ClassVar[dict[str, Constraint]] = OnEmbedding._constraints | {
        "n_neighbors": whole(1)
    }

    embeddings_: np.ndarray
    ids_: np.ndarray

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        embedder: BagEmbedder | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.embedder = embedder
        self.random_state = random_state

    def _fit_embedded(self, examples: Examples, embeddings: np.ndarray, seed: int) -> None:
        self.embeddings_, self.ids_ = embeddings, examples.bags.ids

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and positions of the nearest fitted bags, nearest first: [bags, n_neighbors].

        Without `X`, those of the fitted bags themselves, each leaving itself out.
        """
        self._require_fitted()
        if X is None:
            found = self.neighbors_of(np.arange(len(self.ids_)), n_neighbors)
        else:
            found = nearest(self.embeddings_, self.transform(X), self._count(n_neighbors, spare=0))
        return found if return_distance else found[1]

    def neighbors_of(
        self, positions: Any, n_neighbors: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`kneighbors` for some of the fitted bags, each leaving itself out."""
        self._require_fitted()
        count, positions = self._count(n_neighbors, spare=1), np.asarray(positions)
        distances, found = nearest(self.embeddings_, self.embeddings_[positions], count + 1)
        others = np.argsort(found == positions[:, None], axis=1, kind="stable")[:, :count]
        return np.take_along_axis(distances, others, 1), np.take_along_axis(found, others, 1)

    def _count(self, n_neighbors: int | None, spare: int) -> int:
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        if not whole(1, most := len(self.ids_) - spare).allows(count):
            raise InputError(f"n_neighbors must be from 1 to {most:,} here; got {count!r}.")
        return count


def nearest(known: np.ndarray, new: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and positions of the `count` points of `known` nearest to each new one."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(known).kneighbors(new)
