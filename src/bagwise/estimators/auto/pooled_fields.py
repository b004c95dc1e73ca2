"""The part of `auto` that learns from trees and mixed tables without a network."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwise.data.examples import Examples
from bagwise.data.folds import assign_folds, strata_of
from bagwise.data.source import BagSource
from bagwise.estimators.auto.pooled_features import Pooling
from bagwise.estimators.auto.pooled_models import Part, fit_parts
from bagwise.estimators.predictor import Classifier, Predictor, Regressor
from bagwise.estimators.stacking import Blend
from bagwise.estimators.targets import Lesson
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved

_FOLDS = 5
_LEAST_SHARE = 0.05


class PooledLeaves(Predictor):
    """Pools every leaf up to its bag, and blends kernel, linear and tree models on the result.

    Numbers are pooled by mean, maximum and minimum. Categories, text and pairs of values from one
    inner record are counted and weighted as TF-IDF.
    """

    schema_: Schema
    pooling_: Pooling
    parts_: list[Part]
    blend_: Blend
    #: Scores of the training bags from models that did not see them; NaN where there are none.
    held_out_: np.ndarray

    def __init__(self, *, kinds: Mapping[str, str] | None = None, random_state: Any = None) -> None:
        self.kinds = kinds
        self.random_state = random_state

    def _fit(self, examples: Examples) -> None:
        y, bags, seed = examples.labels(), examples.bags.load(), self._seed()
        self.target_ = target = self._target(y)
        self.schema_ = Schema.fit(bags, kinds=self.kinds, fine=True)
        self.pooling_, leaves = Pooling.fit(self.schema_, bags)
        strata = strata_of(y, regression=target.task == "regression")
        lesson = Lesson(target.task, target.encode(y), examples.weights, examples.groups, strata)
        folds = assign_folds(
            len(bags), _FOLDS, np.random.default_rng(seed), strata, examples.groups
        )
        parts, held_out = zip(*fit_parts(leaves, lesson, folds, seed), strict=True)
        evidence = np.array(held_out, np.float64)
        if not folds.any():  # one group holds every bag
            evidence[:] = np.nan
        self.blend_, kept = Blend.fit_pruned(
            evidence, lesson.targets, lesson.weights, target.task, _LEAST_SHARE
        )
        self.parts_ = [parts[at] for at in kept]
        self.held_out_ = self.blend_.scores(evidence[kept])

    def _scores(self, bags: BagSource) -> np.ndarray:
        evidence = [
            np.array([part.evidence(leaves) for part in self.parts_], np.float64)
            for leaves in self.pooling_.runs(bags)
        ]
        return self.blend_.scores(np.concatenate(evidence, axis=1))


@saved("PooledClassifier")
class PooledClassifier(PooledLeaves, Classifier):
    pass


@saved("PooledRegressor")
class PooledRegressor(PooledLeaves, Regressor):
    pass
