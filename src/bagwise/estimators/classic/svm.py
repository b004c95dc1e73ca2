"""Support vector machines on instances, whose labels are found while they train."""

from typing import ClassVar

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.linalg import squared_distances
from bagwise.data.nodes import Matrix
from bagwise.data.segments import (
    pool_bags,
    segment_argmax,
    segment_mean,
    segment_sample,
)
from bagwise.data.source import chunk_rows
from bagwise.estimators.classic.base import ClassicClassifier, mean_squared_distance
from bagwise.estimators.kernel_ridge import nystrom_whitening
from bagwise.estimators.params import POSITIVE, Constraint, whole
from bagwise.estimators.targets import Targets
from bagwise.saved import saved

_ROUNDS = 10
_NEWTON_STEPS = 8
_SLOPE = 3.0  # the log odds at the margin


class _InstanceSVM(ClassicClassifier):
    """An RBF kernel on landmark instances (Nyström). A bag scores as its best instance.

    Parameters
    ----------
    C : float, default 3.0
        The cost of a bag's errors.
    gamma : float, default 1.0
        The kernel's inverse width, in units of the mean squared distance between instances.
    landmarks : int, default 256
        The number of training instances that the kernel is measured against.
    """

    _constraints: ClassVar[dict[str, Constraint]] = ClassicClassifier._constraints | {
        "C": POSITIVE,
        "gamma": POSITIVE,
        "landmarks": whole(1, 4096),
    }
    _most_instances = 250_000
    _one_sided = True

    landmarks_: Matrix
    gamma_: float
    coefficients_: np.ndarray
    intercept_: np.ndarray

    def __init__(
        self,
        *,
        C: float = 3.0,
        gamma: float = 1.0,
        landmarks: int = 256,
        scale: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.landmarks = landmarks
        self.scale = scale
        self.random_state = random_state

    def _train(
        self, features: np.ndarray, bags: Bags, positive: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """Return the weights for one class. `positive` and `costs` have an entry for each bag."""
        raise NotImplementedError

    def _similarities(self, rows: Matrix) -> np.ndarray:
        return np.exp(np.maximum(squared_distances(rows, self.landmarks_) * -self.gamma_, -30))

    def _learn(self, bags: Bags, targets: Targets, rng: np.random.Generator) -> None:
        filled = np.flatnonzero(bags.sizes)
        bags, targets = bags.take(filled), targets.take(filled)
        self.landmarks_ = bags.values[segment_sample(bags.sizes, self.landmarks, rng)]
        self.gamma_ = self.gamma / mean_squared_distance(bags.values)
        whitening = nystrom_whitening(self._similarities(self.landmarks_)).astype(np.float32)
        features = self._similarities(bags.values) @ whitening
        features = np.hstack([features, np.ones_like(features, shape=(len(features), 1))])
        costs = self.C * targets.unit_weights
        weights = np.column_stack(
            [self._train(features, bags, y > 0, costs) for y in targets.values.T]
        )
        self.coefficients_, self.intercept_ = whitening @ weights[:-1], weights[-1]

    def _logits(self, bags: Bags) -> np.ndarray:
        def describe(chunk: Bags) -> tuple[list[Matrix], list[Matrix]]:
            return [], [self._similarities(chunk.values) @ self.coefficients_ + self.intercept_]

        _, (margins,) = pool_bags(bags, describe, chunk_rows(len(self.coefficients_), cached=True))
        return _SLOPE * np.where(bags.sizes[:, None] > 0, margins, -1)


@saved("InstanceSVM")
class InstanceSVM(_InstanceSVM):
    """mi-SVM (Andrews, Tsochantaridis and Hofmann 2002).

    The instances of positive bags start positive. In each round they take the labels that the
    machine gives them, except that each such bag keeps its best instance positive.
    """

    def _train(
        self, features: np.ndarray, bags: Bags, positive: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        labels = eligible = positive.repeat(bags.sizes)
        weights = np.zeros(features.shape[1])
        for _ in range(_ROUNDS):
            weights = _fit_svm(features, labels, costs.repeat(bags.sizes), weights)
            margins = features @ weights.astype(np.float32)
            before, labels = labels, eligible & (margins > 0)
            labels[segment_argmax(margins[:, None], bags.offsets)[positive, 0]] = True
            if (labels != before).mean() < 0.005:
                break
        return weights


@saved("WitnessSVM")
class WitnessSVM(_InstanceSVM):
    """MI-SVM (Andrews, Tsochantaridis and Hofmann 2002).

    Each positive bag is stood for by its mean at first, and then by its best instance, against all
    the instances of negative bags.
    """

    def _train(
        self, features: np.ndarray, bags: Bags, positive: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        means = segment_mean(features, bags.offsets)
        rows = np.vstack([means[positive], features[~positive.repeat(bags.sizes)]])
        labels = np.arange(len(rows)) < positive.sum()
        # A negative bag's instances share some of its cost, or they would drown the witnesses.
        shared = (costs / np.sqrt(bags.sizes))[~positive].repeat(bags.sizes[~positive])
        costs = np.concatenate([costs[positive], shared])
        weights, witnesses = np.zeros(features.shape[1]), np.empty(0)
        for _ in range(_ROUNDS):
            weights = _fit_svm(rows, labels, costs, weights)
            margins = features @ weights.astype(np.float32)
            before, witnesses = (
                witnesses,
                segment_argmax(margins[:, None], bags.offsets)[positive, 0],
            )
            if np.array_equal(witnesses, before):
                break
            rows[labels] = features[witnesses]
        return weights


def _fit_svm(
    features: np.ndarray, labels: np.ndarray, costs: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Minimise ‖w‖²/2 + Σ cost · max(0, 1 - y w·x)², by Newton's method from `weights`.

    On these few dense columns, `LinearSVC` and conjugate gradients both take two to four times as
    long, since the first cannot start from the last round and the second converges slowly.
    """
    signs = np.where(labels, 1.0, -1.0)

    def slacks_at(point: np.ndarray) -> tuple[np.ndarray, float]:
        slacks = np.maximum(1 - signs * (features @ point.astype(np.float32)), 0)
        return slacks, point @ point / 2 + costs @ slacks**2

    slacks, value = slacks_at(weights)
    for _ in range(_NEWTON_STEPS):
        active = slacks > 0
        roots = np.sqrt(2 * costs[active]).astype(np.float32)
        scaled = features[active] * roots[:, None]
        gradient = weights - (roots * signs[active] * slacks[active]).astype(np.float32) @ scaled
        step = np.linalg.solve(scaled.T @ scaled + np.eye(len(weights)), gradient)
        if step @ gradient < 0.01 * value:
            return weights - step
        before = value
        for length in 0.5 ** np.arange(10):
            slacks, value = slacks_at(weights - length * step)
            if value < before:
                break
        weights = weights - length * step
    return weights
