"""Ensembles of decision trees, grown by scikit-learn and kept as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.nodes import offsets_of
from bagwise.estimators.targets import Targets
from bagwise.saved import saved

BOOSTING = {
    "learning_rate": 0.15,
    "max_iter": 60,
    "max_depth": 5,
    "l2_regularization": 5.0,
    "early_stopping": False,
}

_BLOCK_CELLS = 2**16

#: One tree: each node's feature, threshold, left and right child (0 or less in a leaf), values.
_Tree = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@saved("Trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Predicts the sum of some trees' leaves, and of `base`."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    #: Node n's children are at 2n and 2n + 1. A leaf is its own child.
    children: np.ndarray
    #: [nodes, outputs]
    values: np.ndarray
    base: np.ndarray

    @classmethod
    def of(cls, trees: list[_Tree], base: np.ndarray) -> Self:
        sizes = [len(tree[0]) for tree in trees]
        roots = offsets_of(sizes)[:-1]
        features, thresholds, left, right, values = map(np.concatenate, zip(*trees, strict=True))
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        leaves = np.flatnonzero(left <= 0)
        children[leaves], features[leaves] = leaves[:, None], 0
        # Rounded down, a threshold parts float32 values as it did in float64.
        rounded = thresholds.astype(np.float32)
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        return cls(
            roots, features.astype(int), rounded, children.ravel(), values.astype("f4"), base
        )

    def predict(self, rows: np.ndarray) -> np.ndarray:
        step = max(_BLOCK_CELLS // len(self.roots), 1)
        blocks = [self._block(rows[at : at + step]) for at in range(0, max(len(rows), 1), step)]
        return np.vstack(blocks) + self.base

    def _block(self, rows: np.ndarray) -> np.ndarray:
        cells, starts = rows.ravel(), np.arange(len(rows)) * rows.shape[1]
        nodes = np.repeat(self.roots[:, None], len(rows), axis=1)
        for _ in range(len(self.features)):
            goes_right = cells.take(self.features.take(nodes) + starts) > self.thresholds.take(
                nodes
            )
            nodes, before = self.children.take(2 * nodes + goes_right), nodes
            if np.array_equal(nodes, before):
                break
        return self.values.take(nodes, axis=0).sum(axis=0, dtype=np.float64)


def extra_trees(rows: np.ndarray, targets: Targets, count: int, seed: int) -> list[_Tree]:
    """Grow extremely randomised trees, each of which predicts scores."""
    from sklearn.ensemble import ExtraTreesRegressor

    outputs = targets.values.shape[1]
    forest = ExtraTreesRegressor(
        count,
        max_features=min(rows.shape[1], max(rows.shape[1] // 3, 4), 64),
        min_samples_leaf=max(1, len(rows) * outputs // 4000),
        random_state=seed,
    ).fit(rows, targets.values if outputs > 1 else targets.values[:, 0], targets.weights)
    trees = (grown.tree_ for grown in forest.estimators_)
    return [
        (t.feature, t.threshold, t.children_left, t.children_right, t.value[..., 0]) for t in trees
    ]


def forest(trees: list[_Tree]) -> Trees:
    """Average trees."""
    return Trees.of([(*tree[:4], tree[4] / len(trees)) for tree in trees], np.zeros(1))


def boosted_trees(rows: np.ndarray, targets: Targets, seed: int) -> Trees:
    """Boost trees that predict values, or each output's log odds."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    regression = not targets.loss.has_classes
    outputs = targets.values.shape[1]
    trees: list[_Tree] = []
    base = np.zeros(outputs)
    for output, target in enumerate(targets.values.T):
        if np.ptp(target) == 0:
            base[output] = target[0] if regression else (2 * target[0] - 1) * np.log(len(rows))
            continue
        kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        booster = kind(**BOOSTING, random_state=seed)
        booster.fit(rows, target, sample_weight=targets.unit_weights)
        # scikit-learn has no public view of these trees, and the boosters that have one are many
        # times slower. A test compares the predictions.
        base[output] = booster._baseline_prediction.item()
        for (predictor,) in booster._predictors:
            parts = [
                predictor.nodes[key] for key in ("feature_idx", "num_threshold", "left", "right")
            ]
            values = np.outer(predictor.nodes["value"], np.arange(outputs) == output)
            trees.append((parts[0], parts[1], parts[2].astype(int), parts[3].astype(int), values))
    stump = np.zeros(1, int)
    return Trees.of(trees or [(stump, np.zeros(1), stump, stump, np.zeros((1, outputs)))], base)
