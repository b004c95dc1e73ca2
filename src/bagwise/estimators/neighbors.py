"""Finding the bags most like a given one."""

from typing import Any, ClassVar

import numpy as np

from bagwise.data.examples import Examples
from bagwise.errors import InputError
from bagwise.estimators.embedded import OnEmbedding
from bagwise.estimators.embedder import BagEmbedder
from bagwise.estimators.rules import Rule, whole
from bagwise.saved import saved


@saved("BagNeighbors")
class BagNeighbors(OnEmbedding):
    """An exact search among the fitted bags, by Euclidean distance between embeddings.

    `ids_[positions]` names the bags that `kneighbors` finds.
    """

    _rules: ClassVar[dict[str, Rule]] = OnEmbedding._rules | {"n_neighbors": whole(1)}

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
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        most = len(self.embeddings_) - (X is None)
        if not whole(1, most).allows(count):
            raise InputError(f"n_neighbors must be from 1 to {most:,} here; got {count!r}.")
        found = nearest(self.embeddings_, None if X is None else self.transform(X), count)
        return found if return_distance else found[1]


def nearest(known: np.ndarray, new: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and positions of the `count` points of `known` nearest to each new one."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(known).kneighbors(new)
