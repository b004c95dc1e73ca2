"""From format 1 to format 2: networks, their settings, and the clusterer."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bagwise.persistence.codec import Stored, rewrite


def _rename(old: Stored, **names: str) -> Stored:
    return replace(old, fields={names.get(k, k): v for k, v in old.fields.items()})


def _gather_anchors(old: Stored) -> Stored:
    fields = dict(old.fields)
    means, labels = fields.pop("anchors_"), fields.pop("anchor_labels_")
    anchors = {"means": means, "labels": labels, "offsets": np.zeros(len(means))}
    return replace(old, fields=fields | {"anchors_": Stored("Anchors", anchors)})


_estimator = partial(_rename, recipe_="train_config_")

BY_TAG: dict[str, Any] = {
    **dict.fromkeys(("RIEClassifier", "RIERegressor", "BagEmbedder"), _estimator),
    # The network inside these has already been given another tag.
    **dict.fromkeys(("BagClassifier", "BagRegressor"), partial(rewrite, change=_estimator)),
    "BagClusterer": _gather_anchors,
    "FittedNetwork": partial(_rename, design="config"),
    "Recipe": partial(_rename, init="init_std"),
}
