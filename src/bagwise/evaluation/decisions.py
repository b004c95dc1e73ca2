"""From a model's output to the labels and tables that users see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bagwise.errors import InputError
from bagwise.tasks import metrics
from bagwise.tasks.registry import fit_task


@dataclass(frozen=True, eq=False)
class Decision:
    """How outputs become answers.

    *Outputs* are probabilities, [bags, classes], or values, [bags]. *Answers* are class numbers,
    a boolean matrix of [bags, labels], or values.
    """

    target: Any
    #: The positive class of a binary task, else `None`.
    positive: Any = None
    threshold: float | None = None

    @classmethod
    def for_labels(
        cls, y: np.ndarray, regression: bool, positive: Any = None, threshold: float | None = None
    ) -> Self:
        target = fit_task(y, "regressor" if regression else "classifier")
        return cls.of(target, y, positive, threshold)

    @classmethod
    def of(
        cls, target: Any, y: np.ndarray, positive: Any = None, threshold: float | None = None
    ) -> Self:
        """Check the user's choices against the task. `y` suggests the positive class."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is a probability, from 0 to 1; got {threshold}.")
        if threshold is not None and target.name not in ("binary", "multilabel"):
            raise InputError(
                f"A threshold needs two classes or several labels a bag; this is {target.name}."
            )
        if target.name == "binary":
            rarer = lambda: float(np.sum(y == target.classes[0]) - np.sum(y == target.classes[1]))  # noqa: E731
            return cls(target, target.with_positive(positive, rarer).positive, threshold)
        if positive is not None:
            raise InputError(f"A positive class needs two classes; this task is {target.name}.")
        return cls(target, None, threshold)

    @property
    def column(self) -> int:
        """The positive class's number."""
        return self.target.classes.tolist().index(self.positive)

    def truth(self, y: np.ndarray) -> np.ndarray:
        """Labels as answers."""
        if self.target.name == "regression":
            return y.astype(np.float64)
        return y.astype(bool) if self.target.name == "multilabel" else self.target.codes(y)

    def answers(self, outputs: np.ndarray, model: Any = None) -> np.ndarray:
        """By the threshold if there is one, else by the model's own rule, else the likeliest."""
        if self.target.name == "regression":
            return outputs
        if self.threshold is not None and self.target.name == "binary":
            return np.where(outputs[:, self.column] >= self.threshold, self.column, 1 - self.column)
        if self.threshold is not None:
            return outputs >= self.threshold
        if model is not None:
            return self.truth(model.decide(outputs[:, self.columns_of(model)]))
        return outputs > 0.5 if self.target.name == "multilabel" else outputs.argmax(axis=1)

    def columns_of(self, model: Any) -> np.ndarray:
        """Where a model's classes stand among all: its training bags may have lacked some."""
        if self.target.name == "multilabel":
            return self.target.classes
        return self.target.codes(np.asarray(model.classes_))

    def measures(
        self, truth: np.ndarray, answers: np.ndarray, outputs: np.ndarray
    ) -> dict[str, float]:
        if self.target.name == "binary":
            at = self.column
            return metrics.binary_measures(truth == at, answers == at, outputs[:, at])
        if self.target.name == "multiclass":
            return metrics.multiclass_measures(truth, answers, outputs)
        if self.target.name == "multilabel":
            return metrics.multilabel_measures(truth, answers, outputs)
        return metrics.regression_measures(truth, answers)

    def measure_names(self) -> list[str]:
        classes = len(self.target.classes)
        outputs = np.zeros((1, classes) if classes else 1)
        answers = self.answers(outputs)
        return list(self.measures(answers, answers, outputs))

    def names(self, label_names: Sequence[str] = ()) -> list[str]:
        """What each class, or each of several labels, is called in the name of a column."""
        if self.target.name == "multilabel" and len(label_names) == len(self.target.classes):
            return list(label_names)
        return [str(label) for label in self.target.classes.tolist()]

    def label_columns(
        self, title: str, answers: np.ndarray, label_names: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """Answers as the user's own labels: a column `title`, or `title_NAME` for each label."""
        if self.target.name == "multilabel":
            return self.columns(title, answers.astype(np.int64), label_names)
        return {title: self.target.classes[answers] if len(self.target.classes) else answers}

    def columns(
        self, title: str, outputs: np.ndarray, label_names: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """A column `title_NAME` for each class. Values have no classes, and give none."""
        return {
            f"{title}_{name}": outputs[:, at] for at, name in enumerate(self.names(label_names))
        }
