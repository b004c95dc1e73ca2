"""The clustering methods of `BagClusterer`. Each costs time linear in the bags."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.base import clone

from bagwise.data.kmeans import lloyd, spectral_clusters
from bagwise.data.linalg import squared_distances
from bagwise.data.segments import group_means
from bagwise.errors import InputError
from bagwise.estimators.embedding.anchors import Anchors
from bagwise.estimators.embedding.neighbors import nearest

METHODS = ("kmeans", "spectral", "hdbscan")

_MOST_CLUSTERS = 30  # when their number is not given
_SAMPLES = {"kmeans": 20_000, "spectral": 2000, "hdbscan": 5000}


def fit_clusters(
    method: Any, points: np.ndarray, count: int | None, seed: int
) -> tuple[np.ndarray, Anchors]:
    """Return each point's cluster, and the anchors that give new points theirs.

    A named method sees a sample. Any other point joins the cluster of its nearest anchor.
    """
    rng, centres, rows = np.random.default_rng(seed), None, np.arange(len(points))
    if isinstance(method, str):
        rows = _sample(rows, max(_SAMPLES[method], 2 * (count or 0)), rng)
    sample, most = points[rows], int(np.clip(len(rows) // 4, 2, _MOST_CLUSTERS))
    if method == "kmeans":
        centres = _fit_kmeans(sample, count, most, rng)
        found = nearest(centres, sample, 1)[1][:, 0]
    elif method == "spectral":
        found = spectral_clusters(sample, count, most, rng, least=2)
    elif method == "hdbscan":
        found = _fit_hdbscan(sample, count)
    else:
        found = _fit_custom(method, sample, count, seed)
    anchors = Anchors.fit(sample, found, centres, rng)
    labels = anchors.assign(points)
    labels[rows] = found
    return labels, anchors


def _fit_kmeans(
    points: np.ndarray, count: int | None, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the centres of k-means, started from a cut of Ward's tree over a sample.

    Random starts often put two centres in a large cluster and none in a small one. Given `count`,
    two of them are tried as well, since they also see what the sample missed.
    """
    from sklearn.cluster import KMeans

    models = []
    if count is not None or len(points) < 3:
        count = min(count or 1, len(np.unique(points @ rng.random(points.shape[1]))))
        models.append(KMeans(count, n_init=2, random_state=int(rng.integers(2**31))))
    if count != 1:
        sample = _sample(points, 750 if count else 1500, rng).astype(np.float64)
        start = _choose_centres(sample, [count] if count else range(2, most + 1))
        if count in (None, len(start)):
            models.append(KMeans(len(start), init=start, random_state=0))
    return min((model.fit(points) for model in models), key=lambda m: m.inertia_).cluster_centers_


def _sample(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return points[np.sort(rng.permutation(len(points))[:most])]


def _choose_centres(points: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Refine Ward's cut for each of `counts`, one or all from 2 up; return the best centres."""
    distances = np.sqrt(squared_distances(points, points))
    np.fill_diagonal(distances, 0)
    tree = linkage(squareform(distances, checks=False), "ward")
    runs = [lloyd(points, group_means(fcluster(tree, k, "maxclust"), points)) for k in counts]
    if len(runs) == 1:
        return runs[0]
    scores = np.array([_silhouette(points, distances, centres) for centres in runs])
    # The best silhouette alone may absorb a small cluster into a large one, or split every cluster
    # into its parts. So among good counts, look for one after which both the silhouette and the
    # height of Ward's next split fall sharply. A near tie goes to more clusters.
    heights = np.maximum(tree[::-1, 2][: len(runs) + 1], 1e-6 * tree[-1, 2] + 1e-30)
    following = np.maximum(np.append(scores[1:], scores[-1]), 0.01)
    falls = np.maximum(heights[:-1] / heights[1:] * scores / following - 1, 0)
    falls[scores < 0.75 * scores.max()] = -1
    return runs[np.flatnonzero(falls >= 0.7 * falls.max()).max(initial=0)]


def _silhouette(points: np.ndarray, distances: np.ndarray, centres: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score

    labels = squared_distances(points, centres).argmin(axis=1)
    return silhouette_score(distances, labels, metric="precomputed") if np.ptp(labels) else -1


def _fit_hdbscan(points: np.ndarray, count: int | None) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    if count is not None:
        raise InputError("HDBSCAN finds the number of clusters itself: leave n_clusters out.")
    least = min(len(points), max(5, len(points) // 100))
    if least < 2:
        return np.zeros(len(points), np.int64)
    model = HDBSCAN(least, min_samples=min(least, 10), algorithm="brute", copy=True)
    return model.fit_predict(points)


def _fit_custom(method: Any, points: np.ndarray, count: int | None, seed: int) -> np.ndarray:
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
