"""From format 1 to format 2: networks and their settings."""

from dataclasses import replace
from functools import partial
from typing import Any

from bagwise.persistence.codec import Stored, rewrite


def _rename(old: Stored, **names: str) -> Stored:
    return replace(old, fields={names.get(k, k): v for k, v in old.fields.items()})


_estimator = partial(_rename, recipe_="train_config_")

BY_TAG: dict[str, Any] = {
    **dict.fromkeys(("RIEClassifier", "RIERegressor", "BagEmbedder"), _estimator),
    # The network inside these has already been given another tag.
    **dict.fromkeys(("BagClassifier", "BagRegressor"), partial(rewrite, change=_estimator)),
    "FittedNetwork": partial(_rename, design="config"),
    "Recipe": partial(_rename, init="init_std"),
}
