"""The ways in which `BagClusterer` divides embeddings. Each costs time linear in the bags."""

from typing import Any

import numpy as np
from sklearn.base import clone

from bagwise.data.kmeans import lloyd, spectral_clusters
from bagwise.data.linalg import squared_distances
from bagwise.errors import InputError

METHODS = ("kmeans", "spectral", "hdbscan")

MOST_FOUND = 30  # clusters, when their number is not given
_TIE = 0.02  # of the silhouette, which favours merging clusters that overlap
_SAMPLES = {"silhouette": 1500, "kmeans": 20_000, "spectral": 2000, "hdbscan": 5000}


def anchors_of(
    method: Any, points: np.ndarray, count: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Labelled points, such that any point belongs to the cluster of the nearest one."""
    if not isinstance(method, str):
        return points, _own_labels(method, points, count, seed)
    rng = np.random.default_rng(seed)
    points = _sample(points, max(_SAMPLES[method], 2 * (count or 0)), rng)
    if method == "spectral":
        return points, spectral_clusters(points, count, _most(points), rng, least=2)
    if method == "hdbscan":
        return points, _hdbscan(points, count)
    from sklearn.cluster import KMeans

    count = min(
        count or _best_count(points, rng), len(np.unique(points @ rng.random(points.shape[1])))
    )
    centres = KMeans(count, n_init=4, random_state=seed).fit(points).cluster_centers_
    return centres, np.arange(count)


def _sample(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return points[np.sort(rng.permutation(len(points))[:most])]


def _most(points: np.ndarray) -> int:
    return int(np.clip(len(points) // 4, 2, MOST_FOUND))


def _best_count(points: np.ndarray, rng: np.random.Generator) -> int:
    """The most k-means clusters whose silhouette, on a sample, ties with the best."""
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import silhouette_score

    points = _sample(points, _SAMPLES["silhouette"], rng).astype(np.float64)
    distances = np.sqrt(squared_distances(points, points))
    np.fill_diagonal(distances, 0)
    most = min(_most(points), len(points) - 1)
    scores = {1: -np.inf}
    # Greedy k-means++ picks centres one after another, so one run starts every count.
    starts, _ = kmeans_plusplus(
        points, max(most, 1), n_local_trials=16, random_state=int(rng.integers(2**31))
    )
    for count in range(2, most + 1):
        labels = squared_distances(points, lloyd(points, starts[:count])).argmin(axis=1)
        if (found := len(np.unique(labels))) > 1:
            scores[found] = silhouette_score(distances, labels, metric="precomputed")
    return max(count for count, score in scores.items() if score >= max(scores.values()) - _TIE)


def _hdbscan(points: np.ndarray, count: int | None) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    if count is not None:
        raise InputError("HDBSCAN finds the number of clusters itself: leave n_clusters out.")
    least = min(len(points), max(5, len(points) // 100))
    if least < 2:
        return np.zeros(len(points), np.int64)
    return HDBSCAN(least, min_samples=min(least, 10), algorithm="brute", copy=True).fit_predict(
        points
    )


def _own_labels(method: Any, points: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    clusterer = clone(method)
    params = clusterer.get_params()
    if count is not None:
        name = next((name for name in ("n_clusters", "n_components") if name in params), None)
        if name is None:
            raise InputError(f"{type(method).__name__} takes no n_clusters: leave it out.")
        clusterer.set_params(**{name: count})
    if params.get("random_state", 0) is None:
        clusterer.set_params(random_state=seed)
    return np.asarray(clusterer.fit_predict(points))
