"""The base of estimators that work on an embedding of the bags."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from bagwise.data.source import BagSource
from bagwise.estimators.base import BagEstimator
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.estimators.params import NONE, Constraint, instance_of
from bagwise.preprocessing.check.findings import Findings
from bagwise.preprocessing.examples import Examples

#: The end of the list of parameters in the docstring of each `EmbeddingEstimator`.
EMBEDDING_PARAMETERS = """\
    embedder : BagEmbedder, default None
        Embeds the bags; a copy is fitted. `None` is `BagEmbedder()`, which uses no labels.
    random_state : int or RandomState, default None
        The seed, which also serves an embedder that has none.
"""


class EmbeddingEstimator(BagEstimator):
    """Fits a copy of `embedder`, then calls `_fit_embedded`."""

    _constraints: ClassVar[dict[str, Constraint]] = BagEstimator._constraints | {
        "embedder": NONE | instance_of(BagEmbedder, "a BagEmbedder")
    }

    embedder: BagEmbedder | None
    embedder_: BagEmbedder

    def _fit_many(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        seed = self._seed()
        embedder = self._unfitted_embedder()
        if embedder.random_state is None:
            embedder.set_params(random_state=seed)
        models = []
        for fitted, train in zip(embedder.fit_splits(examples, trains), trains, strict=True):
            model, own = clone(self), examples.take(train)
            model.embedder_ = fitted
            model._fit_embedded(own, fitted.embed(own.bags), seed)
            models.append(model)
        return models

    def _unfitted_embedder(self) -> BagEmbedder:
        return BagEmbedder() if self.embedder is None else clone(self.embedder)

    def _fit_embedded(self, examples: Examples, embeddings: np.ndarray, seed: int) -> None:
        raise NotImplementedError

    def examine(self, bags: BagSource, *, marks: bool = True) -> Findings:
        return self.embedder_.examine(bags, marks=marks)

    def transform(self, X: Any) -> np.ndarray:
        """Return the bags' embeddings."""
        self._require_fitted()
        return np.asarray(self.embedder_.transform(X))
