"""A linear model of the instances that make a bag positive."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from bagwise.data.bags import Bags
from bagwise.data.folds import deal
from bagwise.data.nodes import Matrix
from bagwise.data.source import BagSource
from bagwise.data.target import Task
from bagwise.estimators.instances import Instances, polar
from bagwise.estimators.lessons import Lesson
from bagwise.estimators.reductions import bag_sums, pooled, squared_lengths
from bagwise.saved import saved

MEMBERS = 5

_STEPS = 30
_LIMIT = 60.0  # of an instance's log odds, so that their exponentials add up in float32
# The standard deviations of the priors.
_BIAS, _LENGTH, _DIRECTION = 10.0, 3.0, 4.0


@saved("Witness")
@dataclass(frozen=True, eq=False)
class Witness:
    """A bag's odds are the mean of its instances' odds, which one instance can dominate.

    An instance's log odds are linear in its direction and the logarithm of its length.
    """

    task: Task
    instances: Instances
    #: The mean length of an instance.
    usual: float
    #: The columns that training instances used.
    columns: np.ndarray
    #: [1 + columns, outputs]: the length, then the direction.
    weights: np.ndarray
    bias: np.ndarray
    #: The logarithm of a usual bag's size: an instance among that many has a share of the odds.
    dilution: float

    @classmethod
    def fit(
        cls, instances: Instances, bags: Bags, lesson: Lesson, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """The mean of members that each hold out a fold, and their held-out scores."""
        rows = instances.of(bags)
        usual = float(np.sqrt(squared_lengths(rows)).mean()) or 1.0
        columns = np.unique(rows.indices) if instances.is_sparse else np.arange(rows.shape[1])
        lengths, directions = _features(rows, usual, columns)
        centre, spread = lengths.mean(), max(lengths.std(), 0.1)
        fold = deal(len(lesson), MEMBERS, rng, lesson.strata, lesson.groups)
        held = fold[:, None] == np.arange(MEMBERS)
        held &= ~held.all(axis=0)
        shares = ~held * (lesson.weights / lesson.weights.mean())[:, None]
        standard = (lengths - centre) * (_LENGTH / spread)
        weights, logits = _train(standard, directions * _DIRECTION, bags, lesson.targets, shares)
        bias, by_length, by_direction = (
            weights[0] * _BIAS,
            weights[1:2] * _LENGTH / spread,
            weights[2:],
        )
        model = cls(
            lesson.task,
            instances,
            usual,
            columns,
            np.vstack([by_length, by_direction * _DIRECTION]).astype(np.float32),
            bias - centre * by_length[0],
            float(np.log(np.maximum(bags.sizes, 1)).mean()),
        )
        held_out = model._bag_scores(logits[np.arange(len(fold)), fold])
        return model, np.where(held.any(axis=1)[:, None], held_out, np.nan)

    def _logits(self, bags: Bags) -> np.ndarray:
        lengths, directions = _features(self.instances.of(bags), self.usual, self.columns)
        logits = lengths * self.weights[0] + directions @ self.weights[1:] + self.bias
        return logits.clip(-_LIMIT, _LIMIT)

    def _bag_scores(self, logits: np.ndarray) -> np.ndarray:
        scores = expit(logits)
        return scores / scores.sum(axis=1, keepdims=True) if self.task == "multiclass" else scores

    def _scores(self, bags: BagSource) -> np.ndarray:
        (odds,), _ = pooled(bags, lambda part: ([np.exp(self._logits(part))], []), self._width)
        return self._bag_scores(np.log(odds + _EMPTY))

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        chunks = bags.chunks(2**22 // self._width + 1)
        return expit(np.vstack([self._logits(chunk.bags) for chunk in chunks]) - self.dilution)

    @property
    def _width(self) -> int:
        return 32 if self.instances.is_sparse else len(self.columns)


_EMPTY = 1e-6  # the odds of a bag with no instances


def _features(rows: Matrix, usual: float, columns: np.ndarray) -> tuple[np.ndarray, Matrix]:
    lengths, directions = polar(rows, usual)
    return np.log1p(lengths)[:, None], directions[:, columns] if sparse.issparse(
        rows
    ) else directions


def _train(
    lengths: np.ndarray, directions: Matrix, bags: Bags, targets: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Maximum a posteriori, for all members at once. `shares` is [bags, members].

    Gives the members' mean weights, [2 + columns, outputs], with the bias and the length first,
    and their log odds for each bag, [bags, members, outputs].
    """
    outputs = targets.shape[1]
    targets, shares = np.tile(targets, MEMBERS), np.repeat(shares, outputs, axis=1)
    front = np.hstack([np.full_like(lengths, _BIAS), lengths]).astype(np.float32)
    if sparse.issparse(directions):
        design = sparse.hstack([sparse.csr_array(front), directions], format="csr")
    else:
        design = np.hstack([front, directions])
    transposed, sizes = design.T, bags.sizes
    adding = bag_sums(sparse.eye_array(len(front), dtype=np.float32, format="csr"), bags.offsets)
    counts = np.maximum(sizes, 1)[:, None]

    def forward(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = design @ point.reshape(design.shape[1], -1).astype(np.float32)
        odds = np.exp(logits.clip(-_LIMIT, _LIMIT, out=logits), out=logits)
        return odds, adding @ odds / counts + _EMPTY

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        odds, means = forward(point)
        loss = (shares * (np.log1p(means) - targets * np.log(means))).sum()
        slopes = shares * (1 / (1 + means) - targets / means) / counts
        odds *= np.repeat(slopes.astype(np.float32), sizes, axis=0)
        return loss + point @ point / 2, (transposed @ odds).ravel() + point

    start = np.zeros(design.shape[1] * MEMBERS * outputs)
    options = {"maxiter": _STEPS, "maxcor": 5}
    point = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    logits = np.log(forward(point)[1]).reshape(len(sizes), MEMBERS, outputs)
    return point.reshape(-1, MEMBERS, outputs).mean(axis=1), logits
