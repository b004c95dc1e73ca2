"""A point that every positive bag comes near, and no negative bag does."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from bagwise.data.bags import Bags
from bagwise.data.nodes import Matrix
from bagwise.data.segments import pool_bags, segment_argmax, segment_sample
from bagwise.data.source import chunk_rows
from bagwise.estimators.classic.base import ClassicClassifier, mean_squared_distance
from bagwise.estimators.params import Constraint, whole
from bagwise.estimators.stacking import Blend
from bagwise.estimators.targets import Targets
from bagwise.saved import saved

_ROUNDS = 4
_STEPS = 10
_FLOOR = 1e-3  # of a distance, so that a negative bag is never infinitely unlikely


@saved("EMDD")
class EMDD(ClassicClassifier):
    """EM-DD (Zhang and Goldman 2001). An instance is positive with probability exp(-‖s (x - h)‖²).

    From each of `starts` instances of positive bags, it picks every bag's likeliest instance, moves
    the point h and the scales s to fit those, and repeats. The likelier half of the results vote.

    Parameters
    ----------
    starts : int, default 10
        The number of starting points.
    """

    _constraints: ClassVar[dict[str, Constraint]] = ClassicClassifier._constraints | {
        "starts": whole(1, 1024)
    }
    _most_bags = 10_000
    _dense = True
    _one_sided = True

    #: For each output, the points and then their scales: [2, points, columns].
    concepts_: list[np.ndarray]
    blend_: Blend

    def __init__(
        self,
        *,
        starts: int = 10,
        scale: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.starts = starts
        self.scale = scale
        self.random_state = random_state

    def _learn(self, bags: Bags, targets: Targets, rng: np.random.Generator) -> None:
        filled = np.flatnonzero(bags.sizes)
        bags, targets = bags.take(filled), targets.take(filled)
        weights = targets.unit_weights
        found = [_fit_concepts(bags, y > 0, weights, self.starts, rng) for y in targets.values.T]
        self.concepts_ = found
        self.blend_ = Blend.fit(self._votes(bags), replace(targets, loss=targets.loss.one_vs_rest))

    def _votes(self, bags: Bags) -> np.ndarray:
        def describe(chunk: Bags) -> tuple[list[Matrix], list[Matrix]]:
            rows = chunk.values.astype(np.float64)
            return [], [np.exp(-_distances(rows, *concept)) for concept in self.concepts_]

        peaks = pool_bags(bags, describe, chunk_rows(bags.width, cached=True))[1]
        return 8 * (np.column_stack([peak.mean(axis=1) for peak in peaks])[None] - 0.5)

    def _logits(self, bags: Bags) -> np.ndarray:
        return self.blend_.logits(self._votes(bags))


def _distances(rows: np.ndarray, points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the scaled squared distances, [rows, points]."""
    weights = scales**2
    squares = rows**2 @ weights.T - 2 * rows @ (weights * points).T
    return np.maximum(squares + (weights * points**2).sum(axis=1), 0)


def _fit_concepts(
    bags: Bags, positive: np.ndarray, weights: np.ndarray, starts: int, rng: np.random.Generator
) -> np.ndarray:
    rows, unit = bags.values, mean_squared_distance(bags.values) ** -0.5
    source = bags.take(np.flatnonzero(positive)) if positive.any() else bags
    points = source.values[segment_sample(source.sizes, starts, rng)]
    state = np.stack([points, np.ones_like(points)])  # scales in multiples of `unit`

    def neg_log_likelihoods(distances: np.ndarray) -> np.ndarray:
        return np.where(positive, distances, -np.log(-np.expm1(-distances))) @ weights

    def objective(flat: np.ndarray, chosen: np.ndarray) -> tuple[float, np.ndarray]:
        points, scales = flat.reshape(state.shape).astype(np.float32)
        offsets = chosen - points[:, None]
        squares = offsets**2
        distances = (squares @ (scales * unit)[..., None] ** 2)[..., 0].clip(max=60) + _FLOOR
        slopes = (np.where(positive, 1, -1 / np.expm1(distances)) * weights).astype(np.float32)
        slopes = slopes[:, None] * (2 * unit**2)
        gradient = -(slopes @ offsets)[:, 0] * scales**2, (slopes @ squares)[:, 0] * scales
        return neg_log_likelihoods(distances).sum(), np.ravel(gradient).astype(np.float64)

    def likeliest() -> tuple[np.ndarray, np.ndarray]:
        distances = _distances(rows, state[0], state[1] * unit)
        nearest = segment_argmax(-distances, bags.offsets)
        return nearest.T, np.take_along_axis(distances, nearest, axis=0).T + _FLOOR

    for _ in range(_ROUNDS):
        chosen, options = rows[likeliest()[0]], {"maxiter": _STEPS, "maxcor": 4}
        found = minimize(objective, state.ravel(), chosen, "L-BFGS-B", jac=True, options=options)
        state = found.x.reshape(state.shape).astype(np.float32)
    best = np.argsort(neg_log_likelihoods(likeliest()[1]))[: (len(points) + 1) // 2]
    return np.stack([state[0, best], state[1, best] * unit]).astype(np.float64)
