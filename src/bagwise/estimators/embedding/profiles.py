"""Describing each cluster by its size, its typical bags and the features that set it apart."""

import numpy as np
import pandas as pd

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix, dense
from bagwise.data.segments import group_means, pool_bags
from bagwise.data.source import BagSource, chunk_rows
from bagwise.preprocessing.schema import Schema

_SHOWN = 5
_LEAST_DIFFERENCE = 0.2


def describe_clusters(
    bags: BagSource, schema: Schema, embeddings: np.ndarray, labels: np.ndarray, least: int = 0
) -> pd.DataFrame:
    """Return the table of `BagClusterer.describe`.

    A cluster gets no `features` if it, or all the rest, has fewer than `least` bags: those figures
    would be a summary of so few.
    """
    clusters, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centres = group_means(codes, embeddings)
    differences, names = _compare_means(bags, schema, codes, sizes)
    differences[np.minimum(sizes, len(labels) - sizes) < least] = 0
    typical, features = [], []
    for code, difference in enumerate(differences):
        inside = np.flatnonzero(codes == code)
        gaps = np.square(embeddings[inside] - centres[code].astype(np.float32)).sum(axis=1)
        typical.append(bags.ids[inside[np.argsort(gaps, kind="stable")[:_SHOWN]]].tolist())
        largest = np.argsort(-np.abs(difference), kind="stable")[:_SHOWN]
        largest = largest[np.abs(difference[largest]) >= _LEAST_DIFFERENCE]
        features.append([(names[at], float(difference[at])) for at in largest])
    return pd.DataFrame(
        {"cluster": clusters, "size": sizes, "typical": typical, "features": features}
    )


def _compare_means(
    bags: BagSource, schema: Schema, codes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return each cluster's mean less the other bags', in standard deviations of bags' means."""
    names: list[str] = []

    def describe(part: Bags) -> tuple[list[Matrix], list[Matrix]]:
        matrix, names[:] = schema.named_features(part)
        return [matrix], []

    means = pool_bags(bags, describe, chunk_rows(max(bags.width, 64)))[0][0].astype(np.float64)
    totals = dense(group_means(codes, means)) * sizes[:, None]
    overall = totals.sum(axis=0) / len(codes)
    spread = np.sqrt(np.maximum((means * means).sum(axis=0) / len(codes) - overall**2, 1e-12))
    others = len(codes) - sizes[:, None]
    gaps = totals / sizes[:, None] - (totals.sum(axis=0) - totals) / np.maximum(others, 1)
    return gaps / spread * (others > 0), names
