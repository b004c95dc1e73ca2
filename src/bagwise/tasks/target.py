"""From the user's labels to the numbers that models fit, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from bagwise.errors import InputError, listed
from bagwise.saved import saved

Task = Literal["binary", "multiclass", "multilabel", "regression"]

MOST_CLASSES = 10_000


@saved("Target")
@dataclass(frozen=True, eq=False)
class Target:
    """The task that a set of training labels poses.

    Models fit and predict *scores*, [bags, outputs]: the probability of the second class, of each
    class, or of each label, or the standardised value.
    """

    task: Task
    classes: np.ndarray
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of_classes(cls, y: np.ndarray) -> Self:
        if y.ndim == 2:
            if not np.isin(y, (0, 1)).all():
                raise InputError("A matrix of labels must hold only 0 and 1, a column per label.")
            return cls("multilabel", np.arange(y.shape[1]))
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
        return cls("binary" if len(classes) == 2 else "multiclass", classes)

    @classmethod
    def of_values(cls, y: np.ndarray) -> Self:
        try:
            values = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"Regression needs labels that are numbers: {error}.") from error
        if values.ndim != 1 or not np.isfinite(values).all():
            raise InputError("Regression needs one finite number for each bag.")
        return cls("regression", np.empty(0), float(values.mean()), float(values.std()) or 1.0)

    @property
    def outputs(self) -> int:
        return 1 if self.task in ("binary", "regression") else len(self.classes)

    def codes(self, y: np.ndarray) -> np.ndarray:
        """Each label's position in `classes`, or -1."""
        return pd.Index(self.classes).get_indexer(pd.Index(y))

    def encode(self, y: np.ndarray) -> np.ndarray:
        """The scores of a perfect model, in float32. A class not seen in training is all zeros."""
        if self.task == "regression":
            return ((y.astype(np.float64) - self.centre) / self.spread)[:, None].astype(np.float32)
        if self.task == "multilabel":
            return y.astype(np.float32)
        columns = np.arange(len(self.classes))[-self.outputs :]
        return (self.codes(y)[:, None] == columns).astype(np.float32)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        """Scores as users see them: a probability for each of `classes`, or the value."""
        scores = scores.astype(np.float64)
        if self.task == "regression":
            return scores[:, 0] * self.spread + self.centre
        if self.task == "binary":
            return np.hstack([1 - scores, scores])
        if self.task == "multilabel":
            return scores
        # An instance may show no class at all. Sharing out what is left over keeps its scores
        # low, where rescaling them would make one of them large.
        total = scores.sum(axis=1, keepdims=True)
        return scores / np.maximum(total, 1) + np.maximum(1 - total, 0) / self.outputs
