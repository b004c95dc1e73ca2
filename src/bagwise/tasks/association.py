"""Tests of whether one feature alone reproduces a label, which is a sign of target leakage."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bagwise.data.nodes import offsets_of
from bagwise.data.segments import group_means

_AGREEMENT = 0.98
_CHANCE = 0.001  # of a report on features that are noise
_SUSPECTS = 8


def rank_columns(features: np.ndarray) -> np.ndarray:
    """Return each column's ranks, centred and of unit length. A missing value ranks last."""
    ranks = pd.DataFrame(features).rank(na_option="bottom").to_numpy() - (len(features) + 1) / 2
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)


def find_monotone(ranks: np.ndarray, values: np.ndarray) -> list[int]:
    """Find the columns that rise or fall with `values`."""
    correlation = np.abs(rank_columns(values[:, None])[:, 0] @ ranks)
    return np.flatnonzero((correlation > 0.995) & (len(values) >= 12)).tolist()


def find_separating(ranks: np.ndarray, label: np.ndarray) -> list[int]:
    """Find the columns in which each class has a range of its own, where chance would not do so."""
    codes = pd.factorize(label)[0]
    counts = np.bincount(codes)
    orders = gammaln(len(codes) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    if len(counts) < 2 or orders < np.log(3 * max(ranks.shape[1], 1) / _CHANCE):
        return []
    centres = group_means(codes, ranks)
    suspects = np.argsort(-(counts @ centres**2))[:_SUSPECTS]
    found = []
    for column in suspects:
        # Lay the classes end to end, in the order of their centres, along the sorted column.
        classes = np.argsort(centres[:, column])
        values = ranks[:, column]
        ordered, cuts = np.sort(values), offsets_of(counts[classes])[1:-1]
        bounds = (ordered[cuts - 1] + ordered[cuts]) / 2
        for side in ("left", "right"):
            right = classes[np.searchsorted(bounds, values, side)] == codes
            if (np.bincount(codes, right) / counts).mean() >= _AGREEMENT:
                found.append(int(column))
    return sorted(set(found))


def category_predicts(values: np.ndarray, label: np.ndarray) -> bool:
    """Return whether a bag's category gives its label, going by the other bags in that category."""
    table = pd.DataFrame({"value": values, "label": label})
    alike = table.groupby(["value", "label"])["label"].transform("size") - 1
    others = table.groupby("value")["label"].transform("size") - 1
    recall = (alike > others / 2).groupby(label).mean()
    return len(label) >= 12 and len(recall) > 1 and recall.mean() >= _AGREEMENT
