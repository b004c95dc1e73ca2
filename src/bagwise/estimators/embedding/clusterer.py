"""Clustering bags."""

import copy
import os
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from bagwise.errors import InputError
from bagwise.estimators.embedding.algorithms import METHODS, fit_anchors
from bagwise.estimators.embedding.base import EMBEDDING_PARAMETERS, EmbeddingEstimator
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.estimators.embedding.neighbors import nearest
from bagwise.estimators.embedding.profiles import describe_clusters
from bagwise.estimators.params import NONE, Constraint, one_of, whole
from bagwise.preprocessing.examples import Examples
from bagwise.saved import saved

_CLUSTERER = Constraint("a scikit-learn clusterer", lambda value: hasattr(value, "fit_predict"))


@saved("BagClusterer")
class BagClusterer(ClusterMixin, EmbeddingEstimator):
    __doc__ = f"""Embed bags, then cluster the embeddings. Clusters are numbered from the largest.

    Parameters
    ----------
    n_clusters : int, default None
        The number of clusters. `None` picks up to 30, from silhouettes or from the spectrum.
    method : str or scikit-learn clusterer, default "kmeans"
        "kmeans", "spectral" (self-tuning), "hdbscan", or your own. The label −1 marks noise.
{EMBEDDING_PARAMETERS}"""

    _constraints: ClassVar[dict[str, Constraint]] = EmbeddingEstimator._constraints | {
        "n_clusters": NONE | whole(1),
        "method": one_of(*METHODS) | _CLUSTERER,
    }

    #: Points in the embedding and their clusters. A new bag joins that of the nearest.
    anchors_: np.ndarray
    anchor_labels_: np.ndarray
    labels_: np.ndarray
    n_clusters_: int
    clusters_: pd.DataFrame

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: Any = "kmeans",
        embedder: BagEmbedder | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.embedder = embedder
        self.random_state = random_state

    def _unfitted_embedder(self) -> BagEmbedder:
        """Turn `sphere` off by default: it would scatter a large cluster at the centre."""
        embedder = super()._unfitted_embedder()
        return embedder.set_params(sphere=False) if embedder.sphere == "auto" else embedder

    def _fit_embedded(self, examples: Examples, embeddings: np.ndarray, seed: int) -> None:
        if (self.n_clusters or 0) > len(examples):
            raise InputError(f"Cannot make {self.n_clusters} clusters of {len(examples)} bags.")
        self.anchors_, found = fit_anchors(self.method, embeddings, self.n_clusters, seed)
        whole_set = len(found) == len(embeddings) and self.method != "kmeans"
        at = np.arange(len(found)) if whole_set else self._nearest_anchor(embeddings)
        sizes = np.bincount(found[at] + 1, minlength=found.max() + 2)[1:]
        rank = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)
        self.anchor_labels_ = rank[found]
        self.labels_ = self.anchor_labels_[at]
        self.n_clusters_ = int(np.count_nonzero(sizes))
        schema = self.embedder_.schema_
        self.clusters_ = describe_clusters(examples.bags, schema, embeddings, self.labels_)

    def _nearest_anchor(self, embeddings: np.ndarray) -> np.ndarray:
        return nearest(self.anchors_, embeddings, 1)[1][:, 0]

    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> np.ndarray:
        return self.fit(X, y, **params).labels_

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of the nearest centre or, without centres, the nearest fitted bag."""
        at = self._nearest_anchor(self.transform(X))
        return self.anchor_labels_[at]

    def describe(self, X: Any = None) -> pd.DataFrame:
        """Return a row for each cluster of the fitted bags, or of `X`.

        `typical` lists the ids of the bags nearest the cluster's centre. `features` lists pairs of
        a name and how far the cluster's mean lies from other bags', in standard deviations.
        """
        self._require_fitted()
        if X is None:
            return self.clusters_.copy()
        bags = self._bags(X)
        embeddings = self.transform(bags)
        labels = self.anchor_labels_[self._nearest_anchor(embeddings)]
        return describe_clusters(bags, self.embedder_.schema_, embeddings, labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file. A scikit-learn `method` is saved by its name alone."""
        model = copy.copy(self)
        model.method = str(self.method)
        EmbeddingEstimator.save(model, path)
