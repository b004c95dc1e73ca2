"""What classifiers and regressors add to an estimator."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags

from bagwise.data.source import BagSource, chunk_rows, gathered
from bagwise.estimators.base import BagEstimator
from bagwise.estimators.explain.contributions import explain
from bagwise.preprocessing.check.forcing import forcing
from bagwise.preprocessing.examples import Examples
from bagwise.tasks.base import Task
from bagwise.tasks.classification import Classification
from bagwise.tasks.registry import fit_task
from bagwise.training.threads import one_blas_thread
from bagwise.training.workers import by_blocks


class Predictor(BagEstimator):
    """An estimator that predicts a label. A subclass sets `task_` and gives `_scores`."""

    task_: Task

    def _fit_task(self, y: np.ndarray) -> Task:
        return fit_task(y, get_tags(self).estimator_type)

    def fit_splits(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        """Fit a copy to each array of training positions, leaving out bags of weight zero."""
        examples.labels()
        return super().fit_splits(examples, [at[examples.weights[at] > 0] for at in trains])

    def _scores(self, bags: BagSource) -> np.ndarray:
        """Score bags: [bags, outputs], as `Task` defines them."""
        raise NotImplementedError

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        """Score instances: [instances, outputs]. Unless overridden, each as a bag of one."""
        chunks = bags.chunks(max(1024, chunk_rows(bags.width)))
        parts = (self._scores(part.bags.singletons()) for part in chunks if part.bags.sizes.any())
        return gathered(chain([np.empty((0, self.task_.outputs))], parts), bags.sizes.sum())

    def outputs(self, X: Any) -> np.ndarray:
        """Return what users see of each bag: a probability for each class, or the value."""
        bags = self._bags(X)
        return self.task_.decode(by_blocks(self._scores, bags))

    def predict_instances(self, X: Any) -> list[np.ndarray]:
        """Return each bag's instance probabilities, [instances, classes], or instance values."""
        bags = self._bags(X)
        scores = self.task_.decode(by_blocks(self._instance_scores, bags))
        return np.split(scores, np.cumsum(bags.sizes)[:-1])

    def explain(self, X: Any) -> pd.DataFrame:
        """Return each instance's signed contribution to each class of its bag's prediction."""
        with one_blas_thread():
            return explain(self, self._bags(X))


class Classifier(ClassifierMixin, Predictor):
    """Two or more classes, or several labels a bag."""

    task_: Classification

    @property
    def classes_(self) -> np.ndarray:
        return self.task_.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities, [bags, classes], with columns in the order of `classes_`."""
        return self.outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each bag's label, as given to `fit`; for several labels a bag, a 0/1 matrix."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the labels that `predict` gives for the output of `predict_proba`."""
        return self.task_.decide(probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on all of the bags, those that `check` lists included."""
        given = Examples.of(X, y, "none", sample_weight)
        with forcing():
            return super().score(given.bags, given.y, given.weights)


class Regressor(RegressorMixin, Predictor):
    """One number a bag."""

    def predict(self, X: Any) -> np.ndarray:
        """Return each bag's value."""
        return self.outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on all of the bags, those that `check` lists included."""
        given = Examples.of(X, y, "none", sample_weight)
        with forcing():
            return super().score(given.bags, given.y, given.weights)
