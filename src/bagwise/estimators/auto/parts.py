"""The list of `auto`'s parts."""

from collections.abc import Sequence

import numpy as np

from bagwise.estimators.auto.kernels import Kernels
from bagwise.estimators.auto.matched_filter import MatchedFilter
from bagwise.estimators.auto.network import NetworkPart
from bagwise.estimators.auto.part import Part, Split
from bagwise.estimators.auto.pooled_fields import PooledFields
from bagwise.estimators.auto.witness import WitnessPart

#: In the order in which they are fitted.
PARTS: list[type[Part]] = [
    MatchedFilter,
    NetworkPart,
    Kernels,
    WitnessPart,
    PooledFields,
]


def fit_parts(splits: Sequence[Split]) -> list[list[tuple[Part, np.ndarray]]]:
    """Return for each split the parts that apply to it, each with its held-out scores."""
    fitted: dict[Split, list[tuple[Part, np.ndarray]]] = {split: [] for split in splits}
    for part in PARTS:
        for split in () if part.orients else splits:
            split.orient()
        if suited := [split for split in splits if not split.solved and part.applies(split)]:
            for split, result in zip(suited, part.fit_splits(suited), strict=True):
                fitted[split].append(result)
    return list(fitted.values())
