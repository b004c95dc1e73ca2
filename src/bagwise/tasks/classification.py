"""What the tasks whose labels are classes share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bagwise.errors import InputError, listed
from bagwise.tasks.base import Task
from bagwise.tasks.thresholds import rare_class_lifts

MOST_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """One class for each bag, or several labels."""

    estimator_type = "classifier"
    error_name = "log loss"

    classes: np.ndarray

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def neutral_score(self) -> float:
        return 0.5

    @abstractmethod
    def decide(self, probabilities: np.ndarray, lifts: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the likeliest labels, once the odds of each class are multiplied by `lifts`."""

    @abstractmethod
    def tune_lifts(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Find the `lifts` that keep rare classes in the predictions, from held-out scores."""


class SingleLabel(Classification):
    """One class for each bag."""

    @classmethod
    def fit(cls, y: np.ndarray) -> Self:
        try:
            classes = np.sort(pd.unique(y)).astype(y.dtype)
        except TypeError as error:
            kinds = sorted({type(label).__name__ for label in y})
            raise InputError(
                f"Labels must be all text or all numbers, got {listed(kinds)}. For several labels "
                "a bag, pass a 0/1 matrix."
            ) from error
        if len(classes) < 2:
            raise InputError(
                f"Every training bag has the label {listed(classes)}: a classifier needs at least "
                "two classes."
            )
        fractions = y.dtype.kind == "f" and (classes != np.round(classes)).any()
        if len(classes) > MOST_CLASSES or (fractions and len(classes) > max(2, len(y) // 2)):
            raise InputError(
                f"The labels have {len(classes):,} distinct values, too many to be classes. "
                "To predict a number, use BagRegressor, or --task regression."
            )
        return cls(classes)

    def codes(self, y: np.ndarray) -> np.ndarray:
        """Return each label's position in `classes`, or -1."""
        return pd.Index(self.classes).get_indexer(pd.Index(y))

    def strata(self, y: np.ndarray) -> np.ndarray:
        return pd.factorize(y)[0]

    def class_weights(self, y: np.ndarray, weights: np.ndarray, class_weight: Any) -> np.ndarray:
        codes = self.codes(y)
        if isinstance(class_weight, str):
            return 1 / np.bincount(codes, weights)[codes]
        given = {str(label): weight for label, weight in class_weight.items()}
        named = [str(label) for label in self.classes]
        by_class = np.array([given.get(name, 1.0) for name in named], dtype=float)
        if not given.keys() & set(named) or not (by_class > 0).all():
            raise InputError(
                f"class_weight must give positive weights to some of {listed(named)}; "
                f"got {class_weight!r}."
            )
        return by_class[codes]

    def decide(self, probabilities: np.ndarray, lifts: np.ndarray | float = 1.0) -> np.ndarray:
        return self.classes[(probabilities * lifts).argmax(axis=1)]

    def tune_lifts(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return rare_class_lifts(self.decode(scores), self.decode(targets), weights)
