"""The part of `auto` that learns from trees and mixed tables without a network."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.source import BagSource
from bagwise.estimators.auto.part import Part, Split
from bagwise.estimators.auto.pooled_features import Pooling
from bagwise.estimators.auto.pooled_models import Model, fit_models
from bagwise.estimators.stacking import Blend, cross_blend
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved
from bagwise.training.devices import Device

_FOLDS = 5
_LEAST_SHARE = 0.05


@saved("PooledFields")
@dataclass(frozen=True, eq=False)
class PooledFields(Part):
    """Pools every leaf up to its bag, and blends kernel, linear and tree models on the result.

    Numbers are pooled by mean, maximum and minimum. Categories, text and pairs of values from one
    inner record are counted and weighted as TF-IDF.
    """

    name = "pooled fields"

    pooling: Pooling
    models: list[Model]
    blend: Blend

    @classmethod
    def applies(cls, split: Split) -> bool:
        return split.schema.scaler is None and split.examples.bags.in_memory

    @classmethod
    def fit(cls, split: Split) -> tuple[Self, np.ndarray]:
        bags, targets, rng = split.load_sample(), split.sample[1], np.random.default_rng(split.seed)
        schema = Schema.fit(bags, kinds=split.params["kinds"], fine=True)
        pooling, leaves = Pooling.fit(schema, bags)
        folds = targets.folds(_FOLDS, rng)
        models, held_out = zip(*fit_models(leaves, targets, folds, split.seed), strict=True)
        logits = np.array(held_out, np.float64)
        if not folds.any():  # one group holds every bag
            logits[:] = np.nan
        blend, kept = Blend.fit_pruned(logits, targets, _LEAST_SHARE)
        return cls(pooling, [models[at] for at in kept], blend), cross_blend(logits, targets, rng)

    def scores(self, bags: BagSource, device: Device) -> np.ndarray:
        logits = [
            np.array([model.logits(leaves) for model in self.models], np.float64)
            for leaves in self.pooling.transform(bags)
        ]
        return self.blend.scores(np.concatenate(logits, axis=1))
