"""Finding the bags most like a given one."""

from typing import Any, ClassVar

import numpy as np

from bagwise.errors import InputError
from bagwise.estimators.embedding.base import EMBEDDING_PARAMETERS, EmbeddingEstimator
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.estimators.params import Constraint, whole
from bagwise.preprocessing.examples import Examples
from bagwise.saved import saved


@saved("BagNeighbors")
class BagNeighbors(EmbeddingEstimator):
    __doc__ = f"""Search the fitted bags exactly, by Euclidean distance between embeddings.

    Parameters
    ----------
    n_neighbors : int, default 5
        How many bags `kneighbors` finds. `ids_[positions]` names them.
{EMBEDDING_PARAMETERS}"""

    _constraints: ClassVar[dict[str, Constraint]] = EmbeddingEstimator._constraints | {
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
        """Return the nearest fitted bags' distances and positions, nearest first: [bags, count].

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
        """Return `kneighbors` for some of the fitted bags, each leaving itself out."""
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
    """Return the distances and positions of the `count` known points nearest to each new one."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(known).kneighbors(new)
