"""Points that stand for clusters in a saved model, none of which is one bag's embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.kmeans import microaggregate
from bagwise.data.linalg import squared_distances
from bagwise.data.segments import group_means
from bagwise.estimators.embedding.neighbors import nearest
from bagwise.saved import saved

_LEAST_BAGS = 5
_SAMPLE = 5000  # grouping takes quadratic time
_PASSES = 3


def choose_group_size(labels: np.ndarray) -> int:
    """Return the fewest bags whose mean a model may keep: 5, or down to 2 if clusters are tiny."""
    return int(np.clip(len(labels) // len(np.unique(labels)), 2, _LEAST_BAGS))


@saved("Anchors")
@dataclass(frozen=True, eq=False)
class Anchors:
    """Means of several bags' embeddings. A bag gets the label of the nearest."""

    means: np.ndarray
    labels: np.ndarray
    #: Added to the squared distance to each mean, which moves the borders between clusters.
    offsets: np.ndarray

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        labels: np.ndarray,
        centres: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Self:
        """Stand for each cluster by its row of `centres`, or else by means of small groups.

        A cluster that is smaller than a group is averaged with the points nearest to it.
        """
        clusters, least = np.unique(labels), choose_group_size(labels)
        if len(clusters) == 1:
            return cls(np.zeros_like(points[:1]), clusters, np.zeros(1))
        parts, sample = [], []
        for cluster in clusters:
            rows = rng.permutation(np.flatnonzero(labels == cluster))
            sample.append(rows[: max(10 * least, len(rows) * _SAMPLE // len(points))])
            inside = points[sample[-1]]
            if len(rows) < least:
                gaps = squared_distances(points, inside.mean(axis=0, keepdims=True))[:, 0]
                order = np.lexsort((gaps, labels != cluster))
                parts.append(points[order[:least]].mean(axis=0, keepdims=True))
            elif centres is not None:
                parts.append(centres[[cluster]])
            else:
                parts.append(group_means(microaggregate(inside, least, rng), inside))
        means, rows = np.vstack(parts).astype(points.dtype), np.concatenate(sample)
        anchors = cls(means, clusters.repeat(list(map(len, parts))), np.zeros(len(means)))
        points, labels = points[rows].astype(np.float64), labels[rows]
        anchors._fit_offsets(points, labels)
        return anchors._add_for_strays(points, labels, least)

    def assign(self, points: np.ndarray) -> np.ndarray:
        """Return the label of each point's nearest anchor."""
        return self.labels[self._find_nearest(points)]

    def _find_nearest(self, points: np.ndarray) -> np.ndarray:
        # An offset is the square of a height above the space of the points.
        heights = np.sqrt(self.offsets - self.offsets.min())
        raised = np.column_stack([self.means, heights]).astype(points.dtype)
        return nearest(raised, np.pad(points, ((0, 0), (0, 1))), 1)[1][:, 0]

    def _add_for_strays(self, points: np.ndarray, labels: np.ndarray, size: int) -> Self:
        """Add the mean of the `size` points around each one that is still given a wrong label.

        Noise needs this, as it lies on all sides of the clusters.
        """
        winner, costs = self._find_winners(points)
        strays = np.flatnonzero(self.labels[winner] != labels)[: len(points) // size]
        if not len(strays):
            return self
        means = points[nearest(points, points[strays], size)[1]].mean(axis=1)
        more = type(self)(
            np.vstack([self.means, means.astype(self.means.dtype)]),
            np.append(self.labels, labels[strays]),
            np.append(self.offsets, np.full(len(strays), costs.max())),  # winning nothing at first
        )
        more._fit_offsets(points, labels, range(len(self.means), len(more.means)))
        used = np.unique(more._find_nearest(points))
        return type(self)(more.means[used], more.labels[used], more.offsets[used])

    def _find_winners(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's nearest anchor, and its squared distance with the offset."""
        winner = self._find_nearest(points)
        return winner, np.square(points - self.means[winner]).sum(axis=1) + self.offsets[winner]

    def _fit_offsets(self, points: np.ndarray, labels: np.ndarray, new: Sequence[int] = ()) -> None:
        """Tune in turn the `new` anchors, and those that win a point wrongly or should win it."""
        winner, least = self._find_winners(points)
        for _ in range(_PASSES):
            wrong = np.flatnonzero(self.labels[winner] != labels)
            costs = self._measure(points[wrong])
            rightful = np.where(self.labels == labels[wrong, None], costs, np.inf).argmin(axis=1)
            for at in dict.fromkeys([*new, *winner[wrong], *rightful]):
                held = winner == at
                costs = self._measure(points[held])
                costs[:, at] = np.inf
                winner[held], least[held] = costs.argmin(axis=1), costs.min(axis=1)
                own = np.square(points - self.means[at]).sum(axis=1)
                gains = (self.labels[at] == labels).astype(int) - (self.labels[winner] == labels)
                self.offsets[at] = _choose_threshold(least - own, gains, self.offsets[at])
                won = own + self.offsets[at] < least
                winner[won], least[won] = at, own[won] + self.offsets[at]

    def _measure(self, points: np.ndarray) -> np.ndarray:
        return squared_distances(points, self.means.astype(points.dtype)) + self.offsets


def _choose_threshold(margins: np.ndarray, gains: np.ndarray, current: float) -> float:
    """Return the threshold, nearest `current`, that leaves the most gain in margins above it."""
    values, codes = np.unique(margins[gains != 0], return_inverse=True)
    if not len(values):
        return current
    totals = np.append(np.bincount(codes, gains[gains != 0])[::-1].cumsum()[::-1], 0)
    if totals.max() <= gains[margins > current].sum():
        return current
    reach = np.abs(values - current).min()
    edges = np.concatenate([values[:1] - reach, values, values[-1:] + reach])
    middles = ((edges[:-1] + edges[1:]) / 2)[totals == totals.max()]
    return float(middles[np.abs(middles - current).argmin()])
