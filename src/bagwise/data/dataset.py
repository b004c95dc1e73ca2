"""Bags together with everything else that was read about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagwise.data.source import BagSource


@dataclass
class Dataset:
    """What `read` and `datasets.load` return. Whatever the source does not give is `None`."""

    bags: BagSource
    #: A label for each bag, or a 0/1 matrix of [bags, labels]. `None` or NaN where a bag has none.
    y: np.ndarray | None = None
    #: For each bag, the group (a patient, say) that must stay on one side of every split.
    groups: np.ndarray | None = None
    #: True labels, one array for each bag: 1, 0, or NaN where unknown, with a column per label
    #: if there are several. Used for scoring only.
    instance_labels: list[np.ndarray] | None = None
    #: For each bag, "train" or "test", or the name of the fold that tests it.
    split: np.ndarray | None = None
    #: For each bag, the times of its first and last instances: [bags, 2]. Dates are seconds
    #: since 1970.
    times: np.ndarray | None = None
    #: The name of the label, or of each column of a label matrix.
    label_names: tuple[str, ...] = ()
    #: Where no label was named, the columns that look like one, the likeliest first.
    likely_labels: tuple[str, ...] = ()
    #: For each instance, in packed order, its position among the rows of the source.
    rows: np.ndarray | None = None
    #: For each bag, the position of each instance on its slide: [instances, 2].
    coords: Sequence[np.ndarray] | None = None
    #: Where a bag joins several slides, each one's name and number of instances, in order.
    parts: list[list[tuple[str, int]]] | None = None
    #: The format that the source was recognised as.
    format: str = ""
    #: The columns that are not features, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    #: Sentences on rows, bags or labels that were skipped or merged.
    notes: list[str] = field(default_factory=list)
    #: The options of `read` that give new data the same layout. A model remembers them.
    options: dict[str, Any] = field(default_factory=dict)
