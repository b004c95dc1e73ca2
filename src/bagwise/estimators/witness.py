"""A linear model of the instances that make a bag positive."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from bagwise.data.bags import Bags
from bagwise.data.folds import assign_folds
from bagwise.data.linalg import squared_norms, with_data
from bagwise.data.nodes import Matrix
from bagwise.data.segments import pool_bags, segment_sum
from bagwise.data.source import BagSource, chunk_rows
from bagwise.estimators.instances import Instances, polar, usage
from bagwise.estimators.targets import Lesson
from bagwise.saved import saved
from bagwise.tasks.target import Task

MEMBERS = 5

_STEPS = 30
_LIMIT = 60.0  # of an instance's log odds, so that their exponentials add up in float32
_EMPTY = 1e-6  # the odds of a bag with no instances
# The standard deviations of the priors on the weights.
_BIAS, _LENGTH, _RARITY, _DIRECTION, _PRESENCE = 10.0, 3.0, 4.0, 4.0, 4.0


@saved("WitnessFeatures")
@dataclass(frozen=True, eq=False)
class Features:
    """An instance's log length and direction; if sparse, also its columns and how rare they are.

    Each is scaled by its prior, so that all weights have a standard normal one.
    """

    instances: Instances
    #: For sparse data, the columns in use, and the share of the training `bags` that use each.
    columns: np.ndarray | None
    shares: np.ndarray
    bags: int
    #: For each of `_amounts`, its mean, and the mean and spread of its logarithm.
    usual: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    #: The mean length of a sparse instance whose values are all set to 1.
    usual_presence: float = 1.0

    @classmethod
    def fit(cls, instances: Instances, rows: Matrix, offsets: np.ndarray) -> Self:
        bags, blank = len(offsets) - 1, np.zeros(0)
        columns, counts = usage(rows, offsets) if instances.is_sparse else (None, blank)
        fitted = cls(instances, columns, (counts / bags).astype("f4"), bags, blank, blank, blank)
        amounts = fitted._amounts(rows)
        usual = amounts.mean(axis=0).clip(min=1e-3)
        logs = np.log1p(amounts / usual)
        if instances.is_sparse:
            fitted = replace(
                fitted, usual_presence=float(np.sqrt(np.diff(rows.indptr)).mean()) or 1.0
            )
        return replace(
            fitted, usual=usual, centre=logs.mean(axis=0), spread=logs.std(axis=0).clip(min=0.1)
        )

    def _amounts(self, rows: Matrix) -> np.ndarray:
        """Each row's length; if sparse, also its values and its columns, added up by rarity."""
        amounts = [np.sqrt(squared_norms(rows))]
        if self.columns is not None:
            values, marks = abs(rows), _marks(rows)
            unseen, seen = np.log1p(self.bags), np.log1p(self.shares * self.bags)
            known = values[:, self.columns]
            amounts += [
                values.sum(axis=1) - known @ self.shares,
                values.sum(axis=1) * unseen - known @ seen,
                marks.sum(axis=1) * unseen - _marks(known) @ seen,
            ]
        return np.column_stack(amounts).clip(min=0)

    def of(self, rows: Matrix) -> Matrix:
        logs = (np.log1p(self._amounts(rows) / self.usual) - self.centre) / self.spread
        logs[:, 0] *= _LENGTH
        front = np.column_stack([np.full(len(logs), _BIAS), logs]).astype(np.float32)
        _, directions = polar(rows, float(self.usual[0]))
        if self.columns is None:
            return np.hstack([front, directions * _DIRECTION])
        known = directions[:, self.columns]
        rarity = abs(directions).sum(axis=1) / 2 - abs(known) @ self.shares
        _, present = polar(_marks(rows), self.usual_presence)
        front = sparse.csr_array(np.column_stack([front, rarity * _RARITY]))
        blocks = [front, known * (_DIRECTION / 2), present[:, self.columns] * _PRESENCE]
        return sparse.hstack(blocks, format="csr")


def _marks(rows: Matrix) -> Matrix:
    return with_data(rows, np.ones_like(rows.data))


@saved("Witness")
@dataclass(frozen=True, eq=False)
class Witness:
    """A bag's odds are the mean of its instances' odds, which one instance can dominate."""

    task: Task
    features: Features
    #: [features, outputs]: an instance's log odds.
    weights: np.ndarray
    #: The logarithm of a usual bag's size: an instance among that many has a share of the odds.
    dilution: float

    @classmethod
    def fit(
        cls, instances: Instances, bags: Bags, lesson: Lesson, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """The mean of members that each hold out a fold, and their held-out scores."""
        rows = instances.of(bags)
        features = Features.fit(instances, rows, bags.offsets)
        fold = assign_folds(len(lesson), MEMBERS, rng, lesson.strata, lesson.groups)
        held = fold[:, None] == np.arange(MEMBERS)
        held &= ~held.all(axis=0)
        shares = ~held * (lesson.weights / lesson.weights.mean())[:, None]
        weights, logits = _train(features.of(rows), bags, lesson.targets, shares)
        dilution = float(np.log(np.maximum(bags.sizes, 1)).mean())
        model = cls(lesson.task, features, weights, dilution)
        held_out = model._bag_scores(logits[np.arange(len(fold)), fold])
        return model, np.where(held.any(axis=1)[:, None], held_out, np.nan)

    def _logits(self, bags: Bags) -> np.ndarray:
        design = self.features.of(self.features.instances.of(bags))
        return (design @ self.weights).clip(-_LIMIT, _LIMIT)

    def _bag_scores(self, logits: np.ndarray) -> np.ndarray:
        logits = logits.astype(np.float64)
        return softmax(log_expit(logits), axis=1) if self.task == "multiclass" else expit(logits)

    def _scores(self, bags: BagSource) -> np.ndarray:
        (odds,), _ = pool_bags(
            bags,
            lambda part: ([np.exp(self._logits(part))], []),
            chunk_rows(self._width, cached=True),
        )
        return self._bag_scores(np.log(odds + _EMPTY))

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        chunks = bags.chunks(2**20 // self._width + 1)
        logits = np.vstack([self._logits(chunk.bags) for chunk in chunks])
        return expit(logits.astype(np.float64) - self.dilution)

    @property
    def _width(self) -> int:
        return 32 if self.features.instances.is_sparse else len(self.weights)


def _train(
    design: Matrix, bags: Bags, targets: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Maximum a posteriori, for all members at once. `shares` is [bags, members].

    Gives the members' mean weights, and their log odds for each bag, [bags, members, outputs].
    """
    outputs, (rows, width) = targets.shape[1], design.shape
    targets, shares = np.tile(targets, MEMBERS), np.repeat(shares, outputs, axis=1)
    transposed, sizes = design.T, bags.sizes
    adding = segment_sum(sparse.eye_array(rows, dtype=np.float32, format="csr"), bags.offsets)
    counts = np.maximum(sizes, 1)[:, None]

    def forward(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = design @ point.reshape(width, -1).astype(np.float32)
        odds = np.exp(logits.clip(-_LIMIT, _LIMIT, out=logits), out=logits)
        return odds, adding @ odds / counts + _EMPTY

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        odds, means = forward(point)
        loss = (shares * (np.log1p(means) - targets * np.log(means))).sum()
        slopes = shares * (1 / (1 + means) - targets / means) / counts
        odds *= np.repeat(slopes.astype(np.float32), sizes, axis=0)
        return loss + point @ point / 2, (transposed @ odds).ravel() + point

    start, options = np.zeros(width * MEMBERS * outputs), {"maxiter": _STEPS, "maxcor": 5}
    point = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    logits = np.log(forward(point)[1]).reshape(len(sizes), MEMBERS, outputs)
    return point.reshape(width, MEMBERS, outputs).mean(axis=1).astype(np.float32), logits
