"""Finding the features that alone reproduce the label.

A sample of the bags is enough to tell: a leak holds for all of them. A column of numbers counts
if its mean, least or greatest value in a bag sorts the bags by label, and a category if its
value names the label.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix, dense, offsets_of
from bagwise.data.segments import group_means, pool_bags
from bagwise.data.source import chunk_rows
from bagwise.preprocessing.schema import Schema
from bagwise.tasks.base import Task

_SAMPLE_BAGS = 1000
_MOST_SPARSE_COLUMNS = 2048
_MOST_LABELS = 32
_MOST_TREE_ROWS = 50_000
_AGREEMENT = 0.98
_CHANCE = 0.001  # of a report on features that are noise
_SUSPECTS = 8


def leaking_features(
    bags: Bags, truth: np.ndarray, task: Task, kinds: Mapping[str, str] | None = None
) -> list[str]:
    """The names of such fields. `truth` holds class numbers, a boolean matrix or values."""
    sample = _sample(truth, task)
    bags, truth = (bags, truth) if len(sample) == len(bags) else (bags.take(sample), truth[sample])
    labels = truth.T[:_MOST_LABELS].astype(int) if task.name == "multilabel" else [truth]
    if not bags.sizes.any():
        return []
    names: Sequence[str] | None
    if bags.flat and not kinds:
        values, names = bags.values, bags.columns
    else:
        # Only what a model would use can leak.
        bags = bags.sample(max(16, _MOST_TREE_ROWS // len(bags)), np.random.default_rng(0))
        values, names = Schema.fit(bags, kinds=kinds).named_features(bags)
    columns, views = _pooled(values, bags.offsets)
    fields = np.array([names[at].split(" = ")[0] if names else f"x{at}" for at in columns], object)
    test = _follows if task.name == "regression" else _sorts
    found = []
    for ranks in map(_ranks, views):
        found += [fields[at] for label in labels for at in test(ranks, label)]
    # A category is a 0/1 column for each of its values, under one field's name.
    for field in (
        pd.unique(fields[pd.Index(fields).duplicated()]) if task.name != "regression" else ()
    ):
        shares = np.nan_to_num(views[0][:, fields == field])
        commonest = np.where(shares.any(axis=1), shares.argmax(axis=1), -1)
        found += [field for label in labels if _names(commonest, label)]
    return list(dict.fromkeys(name.removesuffix(" is missing") for name in found))


def _sample(truth: np.ndarray, task: Task) -> np.ndarray:
    """Taken from each stratum in turn, so that a rare class is well represented."""
    order = np.random.default_rng(0).permutation(len(truth))
    strata = task.strata(truth)[order]
    turn = pd.Series(strata).groupby(strata).cumcount().to_numpy()
    return np.sort(order[np.argsort(turn, kind="stable")[:_SAMPLE_BAGS]])


def _pooled(values: Matrix, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns, and their mean, least and greatest values, [3, bags, columns]."""
    columns = np.arange(values.shape[1])
    if sparse.issparse(values):
        columns, uses = np.unique(values.indices, return_counts=True)
        columns = np.sort(columns[np.argsort(-uses)[:_MOST_SPARSE_COLUMNS]])
        values = values[:, columns]

    def describe(chunk: Bags) -> tuple[list[Matrix], list[Matrix]]:
        rows = dense(chunk.values).astype(np.float64)
        return [rows], [np.fmax(-rows, -np.inf), np.fmax(rows, -np.inf)]

    bags = Bags(values, offsets)
    (mean,), (least, most) = pool_bags(bags, describe, chunk_rows(len(columns)))
    # Rounding would give a constant column a mean that depends on the bag's size.
    pooled = np.stack([np.clip(mean, -least, most), -least, most])
    pooled[np.isinf(pooled) | (bags.sizes == 0)[:, None]] = np.nan
    return columns, pooled[:1] if bags.sizes.max() == 1 else pooled


def _ranks(view: np.ndarray) -> np.ndarray:
    """Centred columns of unit length. A missing value ranks last."""
    ranks = pd.DataFrame(view).rank(na_option="bottom").to_numpy() - (len(view) + 1) / 2
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)


def _follows(ranks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The columns that rise or fall with `values`."""
    correlation = np.abs(_ranks(values[:, None])[:, 0] @ ranks)
    return np.flatnonzero((correlation > 0.995) & (len(values) >= 12))


def _sorts(ranks: np.ndarray, label: np.ndarray) -> list[int]:
    """The columns in which each class has a range of its own, where chance would not do that."""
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


def _names(values: np.ndarray, label: np.ndarray) -> bool:
    """Whether a bag's value predicts its label, going by the other bags with that value."""
    table = pd.DataFrame({"value": values, "label": label})
    alike = table.groupby(["value", "label"])["label"].transform("size") - 1
    others = table.groupby("value")["label"].transform("size") - 1
    recall = (alike > others / 2).groupby(label).mean()
    return len(label) >= 12 and len(recall) > 1 and recall.mean() >= _AGREEMENT
