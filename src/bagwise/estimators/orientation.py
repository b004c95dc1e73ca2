"""Which of two classes is the one that single instances give away.

Models that look for witnesses look for those of the second class. With labels such as "cancer" and
"normal" it is the first that has them, and the order of two words must not decide a model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.source import BagSource
from bagwise.estimators.instances import Instances
from bagwise.estimators.stacking import Blend, evidence_of, losses
from bagwise.estimators.targets import Lesson
from bagwise.estimators.witness import Witness
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved

_MOST_ROWS = 256  # of a bag
_MOST_VALUES = 2**22
_CONVENTION = 5.0  # the log odds that, of two numbers or booleans, the larger has the witnesses


@saved("OneOutput")
@dataclass(frozen=True, eq=False)
class OneOutput:
    """Of a model that was fitted to both classes as labels, the half for one."""

    model: Any
    column: int

    @property
    def schema_(self) -> Schema:
        return self.model.schema_

    def _scores(self, bags: BagSource) -> np.ndarray:
        return self.model._scores(bags)[:, [self.column]]

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        return self.model._instance_scores(bags)[:, [self.column]]


def opposite(lesson: Lesson) -> Lesson:
    return replace(lesson, targets=1 - lesson.targets)


def first_is_marked(held_out: np.ndarray, lesson: Lesson, classes: np.ndarray) -> bool:
    """From the held-out scores of a search for each class's witnesses: [bags, 2]."""
    weights, loss = lesson.weights / lesson.weights.mean(), []
    for scores, targets in zip(held_out.T, (1 - lesson.targets, lesson.targets), strict=True):
        evidence = evidence_of(scores[None, :, None], "binary")
        if np.isnan(evidence).any():
            return False
        calibrated = Blend.fit(evidence, targets, weights, "binary").evidence(evidence)
        loss.append(losses(calibrated, targets, "binary") @ weights)
    return bool(loss[1] - loss[0] > (0 if isinstance(classes[0], str) else _CONVENTION))


def first_has_witnesses(
    bags: BagSource, lesson: Lesson, classes: np.ndarray, kinds: Mapping[str, str] | None, seed: int
) -> bool:
    """Whether a witness model, on a sample of the bags, does better for the first class."""
    if bags.sizes.max() <= 1:
        return False
    rng = np.random.default_rng(seed)
    values = np.minimum(bags.sizes, _MOST_ROWS).mean() * np.clip(bags.width, 64, 256)
    chosen = lesson.sample(int(np.clip(_MOST_VALUES / values, 128, 1024)), rng)
    sample, lesson = bags.take(chosen).sample(_MOST_ROWS, rng), lesson.take(chosen)
    if not sample.sizes.any():
        return False
    schema = Schema.fit(sample, kinds=kinds)
    if schema.scaler is None:
        features, names = schema.named_features(sample)
        if not names:
            return False
        sample = Bags(features, sample.offsets)
        schema = Schema.fit(sample)
    instances = Instances.fit(schema, sample)
    held_out = [
        Witness.fit(instances, sample, taught, np.random.default_rng(seed))[1]
        for taught in (opposite(lesson), lesson)
    ]
    return first_is_marked(np.hstack(held_out), lesson, classes)
