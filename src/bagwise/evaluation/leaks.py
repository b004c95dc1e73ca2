"""Signs that a score is too good: a feature that gives the label away, and repeated bags."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.source import BagSource
from bagwise.errors import listed
from bagwise.evaluation.duplicates import twins
from bagwise.evaluation.leakage import leaking_features
from bagwise.evaluation.splits import Split
from bagwise.tasks.base import Task


def find_leaks(
    bags: BagSource,
    truth: np.ndarray,
    target: Task,
    splits: Sequence[Split],
    kinds: Mapping[str, str] | None = None,
) -> list[str]:
    """A sentence for each sign. The features of bags on disk are not searched."""
    leaks = []
    if isinstance(bags, Bags) and (names := leaking_features(bags, truth, target, kinds)):
        subject = "The feature" if len(names) == 1 else "Each of the features"
        label = "one of the labels" if target.name == "multilabel" else "the label"
        leaks.append(
            f"{subject} {listed(names)} alone reproduces {label}. If it will not be known for new "
            "bags, leave it out with --drop."
        )
    if not splits:
        return leaks
    first = twins(bags)
    seen = np.zeros(len(bags), bool)
    if (first != np.arange(len(bags))).any():
        for train, test in splits:
            seen[test] |= np.isin(first[test], first[train])
    if seen.any():
        pair = np.flatnonzero(first == first[seen.argmax()])[:2]
        leaks.append(
            f"Identical bags are on both sides of a split: {seen.sum():,} of the test bags had a "
            f"copy in training, such as {listed(bags.ids[pair])}. Remove the copies, or give them "
            "one group."
        )
    return leaks
