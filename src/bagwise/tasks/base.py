"""What every kind of label must say about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from bagwise.errors import InputError
from bagwise.tasks.loss import Loss


class Task(ABC):
    """A kind of label, fitted to the training labels. Nothing outside `tasks/` asks which it is.

    Models fit and predict *scores*, [bags, outputs]: the probability of the positive class, of each
    class or of each label, or the standardised value. Users see *outputs*: a probability for each
    of `classes`, or the value.
    """

    name: ClassVar[str]
    #: As scikit-learn's tags give it: "classifier" or "regressor".
    estimator_type: ClassVar[str]
    loss: ClassVar[Loss]
    #: What `mean_error` measures, for people.
    error_name: ClassVar[str]

    #: Empty where labels are not classes.
    classes: np.ndarray

    @classmethod
    def accepts(cls, y: np.ndarray) -> bool:
        """Return whether labels of this shape are for this task. `fit` says what is wrong."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, y: np.ndarray) -> Self:
        """Learn the encoding from the training labels."""

    @property
    def outputs(self) -> int:
        """The number of scores for each bag."""
        return 1

    @property
    @abstractmethod
    def neutral_score(self) -> float:
        """The score of a model that has seen nothing."""

    @abstractmethod
    def encode(self, y: np.ndarray) -> np.ndarray:
        """Turn labels into the targets of `loss`, in float32."""

    @abstractmethod
    def decode(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores into outputs, in float64."""

    def decode_changes(self, changes: np.ndarray) -> np.ndarray:
        """Turn changes in `sorted_scores` into changes in each class's output, or in the value."""
        return changes

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return for each bag what folds and samples should balance."""

    def mean_error(self, mean_loss: float) -> float:
        """Express a mean loss as `error_name`."""
        return mean_loss

    def class_weights(self, y: np.ndarray, weights: np.ndarray, class_weight: Any) -> np.ndarray:
        """Return the factor that `class_weight` gives each bag."""
        raise InputError("class_weight needs one class for each bag. Use sample_weight.")

    @property
    def positive(self) -> Any:
        """The positive one of two classes; `None` for any other task."""
        return None

    def with_positive(
        self, given: Any, evidence: Callable[[], float], trust: float = np.inf
    ) -> Self:
        """Choose the positive class, where there is one, by `labels.positive_class`."""
        return self

    def sorted_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return scores as they would be if the positive class were the one that sorts last."""
        return scores
