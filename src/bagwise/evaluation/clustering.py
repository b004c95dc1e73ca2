"""Measures of an embedding and of a clustering."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bagwise.data.linalg import squared_distances
from bagwise.data.segments import group_means
from bagwise.errors import InputError

if TYPE_CHECKING:
    from bagwise.estimators.embedding.embedder import BagEmbedder

_SILHOUETTE_SAMPLE = 3000


def separation_ratio(embeddings: np.ndarray, y: Any) -> float:
    """The mean distance between class centres, over the classes' mean distance to their centre."""
    codes = pd.factorize(np.asarray(y))[0]
    centres = group_means(codes, embeddings)
    if len(centres) < 2:
        return float("nan")
    between = np.sqrt(squared_distances(centres, centres))[np.triu_indices(len(centres), 1)].mean()
    within = group_means(codes, np.linalg.norm(embeddings - centres[codes], axis=1)[:, None]).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(between / within)


def knn_accuracy(
    train: np.ndarray,
    y_train: Any,
    test: np.ndarray,
    y_test: Any,
    *,
    seeds: int | None = None,
    draws: int = 3,
    random_state: int = 0,
) -> float:
    """3-NN accuracy on `test`, from all of `train` or, on average, from `seeds` of its bags.

    When the three neighbours all differ, the nearest decides.
    """
    from bagwise.estimators.embedding.neighbors import nearest

    y_train, rng = np.asarray(y_train), np.random.default_rng(random_state)
    subsets = [np.arange(len(train))]
    if seeds is not None and seeds < len(train):
        subsets = [rng.choice(len(train), seeds, replace=False) for _ in range(draws)]
    accuracies = []
    for subset in subsets:
        votes = y_train[subset][nearest(train[subset], test, min(3, len(subset)))[1]]
        outvoted = votes[:, 1] == votes[:, 2] if votes.shape[1] == 3 else False
        accuracies.append(
            np.mean(np.where(outvoted, votes[:, -1], votes[:, 0]) == np.asarray(y_test))
        )
    return float(np.mean(accuracies))


def seed_curve(
    train: np.ndarray, y_train: Any, test: np.ndarray, y_test: Any, seeds: Sequence[int] = ()
) -> pd.DataFrame:
    """`knn_accuracy` against the number of labelled seed bags: by default, from 3 to all."""
    counts = seeds or np.unique(np.geomspace(min(3, len(train)), len(train), 8).round().astype(int))
    scores = [knn_accuracy(train, y_train, test, y_test, seeds=int(count)) for count in counts]
    return pd.DataFrame({"seeds": counts, "knn_accuracy": scores})


def training_curve(
    embedder: "BagEmbedder", train: Any, y_train: Any, test: Any, y_test: Any
) -> pd.DataFrame:
    """Both of the paper's measures at each step that `BagEmbedder(track=N)` kept."""
    rows = [
        {
            "step": step,
            "train_separation": separation_ratio(known, y_train),
            "separation": separation_ratio(new, y_test),
            "knn_accuracy": knn_accuracy(known, y_train, new, y_test),
        }
        for (step, known), (_, new) in zip(
            embedder.transform_by_step(train), embedder.transform_by_step(test), strict=True
        )
    ]
    if not rows:
        raise InputError("The embedder kept no steps. Fit it with track=10, say.")
    return pd.DataFrame(rows)


def silhouette(embeddings: np.ndarray, clusters: np.ndarray) -> float:
    """The usual silhouette, without noise, on at most 3,000 bags. NaN where it is undefined."""
    from sklearn.metrics import silhouette_score

    at = np.random.default_rng(0).permutation(np.flatnonzero(clusters >= 0))[:_SILHOUETTE_SAMPLE]
    if not 1 < len(np.unique(clusters[at])) < len(at):
        return float("nan")
    return float(silhouette_score(embeddings[at], clusters[at]))


def agreement(clusters: np.ndarray, y: Any) -> dict[str, float]:
    """The adjusted Rand index and normalised mutual information of clusters and labels."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    codes = pd.factorize(np.asarray(y))[0]
    return {
        "ari": float(adjusted_rand_score(codes, clusters)),
        "nmi": float(normalized_mutual_info_score(codes, clusters)),
    }
