"""What classifiers and regressors add to an estimator."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from bagwise.data.examples import Examples
from bagwise.data.source import BagSource, gathered
from bagwise.estimators.base import BagEstimator
from bagwise.tasks.target import Target
from bagwise.training.threads import one_blas_thread
from bagwise.training.workers import by_blocks

_CHUNK_VALUES = 2**24


class Predictor(BagEstimator):
    """An estimator that predicts a label. A subclass sets `target_` and gives `_scores`."""

    target_: Target

    def _target(self, y: np.ndarray) -> Target:
        raise NotImplementedError

    def fit_splits(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        """As for any estimator. A bag of weight zero is left out altogether."""
        examples.labels()
        return super().fit_splits(examples, [at[examples.weights[at] > 0] for at in trains])

    def _scores(self, bags: BagSource) -> np.ndarray:
        """[bags, outputs], as `Target` defines them."""
        raise NotImplementedError

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        """[instances, outputs]. Unless overridden, each instance is scored as a bag of one."""
        chunks = bags.chunks(max(1024, _CHUNK_VALUES // max(bags.width, 1)))
        parts = (self._scores(part.bags.singletons()) for part in chunks if part.bags.sizes.any())
        return gathered(chain([np.empty((0, self.target_.outputs))], parts), bags.sizes.sum())

    def predict_instances(self, X: Any) -> list[np.ndarray]:
        """For each bag, its instances' probabilities, [instances, classes], or their values."""
        bags = self._bags(X)
        scores = self.target_.decode(by_blocks(self._instance_scores, bags))
        return np.split(scores, np.cumsum(bags.sizes)[:-1])

    def explain(self, X: Any) -> pd.DataFrame:
        """Each instance's signed contribution to each class of its bag's prediction."""
        from bagwise.estimators.explain.contributions import explain

        with one_blas_thread():
            return explain(self, self._bags(X))


class Classifier(ClassifierMixin, Predictor):
    """Two or more classes, or several labels a bag."""

    def _target(self, y: np.ndarray) -> Target:
        return Target.of_classes(y)

    @property
    def classes_(self) -> np.ndarray:
        return self.target_.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """[bags, classes], with columns in the order of `classes_`."""
        bags = self._bags(X)
        return self.target_.decode(by_blocks(self._scores, bags))

    def predict(self, X: Any) -> np.ndarray:
        """Each bag's label, as given to `fit`; for several labels a bag, a 0/1 matrix."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The labels that `predict` gives for the output of `predict_proba`."""
        if self.target_.task == "multilabel":
            return (probabilities > 0.5).astype(np.int64)
        return self.classes_[probabilities.argmax(axis=1)]


class Regressor(RegressorMixin, Predictor):
    """One number a bag."""

    def _target(self, y: np.ndarray) -> Target:
        return Target.of_values(y)

    def predict(self, X: Any) -> np.ndarray:
        """Each bag's value."""
        bags = self._bags(X)
        return self.target_.decode(by_blocks(self._scores, bags))
