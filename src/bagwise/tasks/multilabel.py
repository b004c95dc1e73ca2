"""Several labels a bag."""

from typing import Self

import numpy as np

from bagwise.errors import InputError
from bagwise.saved import saved
from bagwise.tasks.binary import LogisticLoss
from bagwise.tasks.classification import Classification
from bagwise.tasks.thresholds import rare_class_lifts


@saved("Multilabel")
class Multilabel(Classification):
    """Labels are a 0/1 matrix, and the scores are the probabilities of its columns."""

    name = "multilabel"
    loss = LogisticLoss()

    @classmethod
    def accepts(cls, y: np.ndarray) -> bool:
        return y.ndim == 2

    @classmethod
    def fit(cls, y: np.ndarray) -> Self:
        if not np.isin(y, (0, 1)).all():
            raise InputError("A matrix of labels must hold only 0 and 1, a column per label.")
        return cls(np.arange(y.shape[1]))

    def encode(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.float32)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return scores.astype(np.float64)

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return each bag's rarest label, or -1 if it has none."""
        present = y.astype(bool)
        rarest = np.where(present, present.sum(axis=0), len(y) + 1).argmin(axis=1)
        return np.where(present.any(axis=1), rarest, -1)

    def decide(self, probabilities: np.ndarray, lifts: np.ndarray | float = 1.0) -> np.ndarray:
        return (probabilities * lifts > 1 - probabilities).astype(np.int64)

    def tune_lifts(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        pairs = zip(scores.T, targets.T, strict=True)
        each = [rare_class_lifts(np.c_[1 - p, p], np.c_[1 - t, t], weights) for p, t in pairs]
        return np.array([present / absent for absent, present in each])
