"""Metrics of an embedding and of a clustering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

from bagwise.data.linalg import squared_distances
from bagwise.data.segments import group_means
from bagwise.errors import InputError

SILHOUETTE_BAGS = 3000


def separation_ratio(embeddings: np.ndarray, y: Any) -> float:
    """Divide the mean distance between class centres by the classes' mean distance to theirs.

    Parameters
    ----------
    embeddings : array of [bags, width]
        The output of `transform`.
    y : array of [bags]
        The classes.
    """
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
    """Return the 3-NN accuracy on `test`. When the neighbours all differ, the nearest decides.

    Parameters
    ----------
    train, test : arrays of [bags, width]
        The embeddings of the bags that vote, and of those that are scored.
    y_train, y_test : arrays of [bags]
        Their classes.
    seeds : int, default None
        How many random bags of `train` vote. By default, all.
    draws : int, default 3
        How many sets of `seeds` bags to average over.
    random_state : int, default 0
        The seed of those draws.
    """
    from bagwise.estimators.embedding.neighbors import nearest  # which imports PyTorch

    y_train, rng = np.asarray(y_train), np.random.default_rng(random_state)
    subsets = [np.arange(len(train))]
    if seeds is not None and seeds < len(train):
        subsets = [rng.choice(len(train), seeds, replace=False) for _ in range(draws)]
    accuracies = []
    for subset in subsets:
        votes = y_train[subset][nearest(train[subset], test, min(3, len(subset)))[1]]
        outvoted = votes[:, 1] == votes[:, 2] if votes.shape[1] == 3 else False
        predicted = np.where(outvoted, votes[:, -1], votes[:, 0])
        accuracies.append(np.mean(predicted == np.asarray(y_test)))
    return float(np.mean(accuracies))


def seed_curve(
    train: np.ndarray, y_train: Any, test: np.ndarray, y_test: Any, seeds: Sequence[int] = ()
) -> pd.DataFrame:
    """Tabulate `knn_accuracy` against the number of labelled seed bags.

    Parameters
    ----------
    train, test : arrays of [bags, width]
        The embeddings of the bags that vote, and of those that are scored.
    y_train, y_test : arrays of [bags]
        Their classes.
    seeds : sequence of int, default ()
        The numbers to try. By default, eight from 3 to all.
    """
    counts = seeds or np.unique(np.geomspace(min(3, len(train)), len(train), 8).round().astype(int))
    scores = [knn_accuracy(train, y_train, test, y_test, seeds=int(count)) for count in counts]
    return pd.DataFrame({"seeds": counts, "knn_accuracy": scores})


def training_curve(embedder: Any, train: Any, y_train: Any, test: Any, y_test: Any) -> pd.DataFrame:
    """Tabulate `separation_ratio` and `knn_accuracy` against the step of training.

    Parameters
    ----------
    embedder : BagEmbedder
        Fitted with `track=N`, so that it kept N steps.
    train, test : bags
        Those that vote, and those that are scored.
    y_train, y_test : arrays of [bags]
        Their classes.
    """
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
    """Return the mean silhouette of at most 3,000 bags, or NaN where it is undefined.

    Parameters
    ----------
    embeddings : array of [bags, width]
        The output of `transform`.
    clusters : array of [bags]
        Cluster numbers. Noise, numbered −1, is left out.
    """
    at = np.random.default_rng(0).permutation(np.flatnonzero(clusters >= 0))[:SILHOUETTE_BAGS]
    if not 1 < len(np.unique(clusters[at])) < len(at):
        return float("nan")
    return float(silhouette_score(embeddings[at], clusters[at]))


def agreement(clusters: np.ndarray, y: Any) -> dict[str, float]:
    """Return the adjusted Rand index, "ari", and the normalised mutual information, "nmi".

    Parameters
    ----------
    clusters, y : arrays of [bags]
        Each bag's cluster number, and its class.
    """
    codes = pd.factorize(np.asarray(y))[0]
    return {
        "ari": float(adjusted_rand_score(codes, clusters)),
        "nmi": float(normalized_mutual_info_score(codes, clusters)),
    }
