"""The part of `auto` that is an ensemble of RIE networks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.source import BagSource
from bagwise.estimators.auto.part import Part, Split
from bagwise.estimators.neural.rie import RIEPredictor
from bagwise.saved import saved
from bagwise.training.devices import Device


@saved("NetworkPart")
@dataclass(frozen=True, eq=False)
class NetworkPart(Part):
    """RIE at its defaults. Each member holds out a slice of the training bags."""

    name = "network"

    model: RIEPredictor

    @classmethod
    def applies(cls, split: Split) -> bool:
        return True

    @classmethod
    def fit_splits(cls, splits: Sequence[Split]) -> list[tuple[Self, np.ndarray]]:
        network = RIEPredictor(hold_out=True, **splits[0].params)
        problems = [(split.train, split.task, split.targets, split.schema) for split in splits]
        fitted = network.fit_stacked(splits[0].examples, problems, splits[0].seed)
        return [
            (cls(model), held_out[split.sample[0]])
            for split, (model, held_out) in zip(splits, fitted, strict=True)
        ]

    def scores(self, bags: BagSource, device: Device) -> np.ndarray:
        self.model.device = device
        return self.model._scores(bags)

    def instance_scores(self, bags: BagSource, device: Device) -> np.ndarray:
        self.model.device = device
        return self.model._instance_scores(bags)

    def instance_weight(self, shares: Mapping[str, float], split: Split) -> float:
        """Return 0 on sparse data where a witness model can do without it: it is most of a file."""
        scaler = split.schema.scaler
        spare = scaler is not None and scaler.is_sparse and shares.get("witness")
        return 0.0 if spare and not shares[self.name] else super().instance_weight(shares, split)
