"""Setting aside the bags that have no label."""

import numpy as np
import pandas as pd

from bagwise.errors import InputError, listed
from bagwise.preprocessing.examples import Examples


def drop_unlabelled(everything: Examples) -> tuple[np.ndarray, Examples, list[str]]:
    """Return the positions of the labelled bags, those bags, and a note on any others."""
    labelled = everything.labelled
    if everything.y is None or not labelled.any():
        raise InputError("No bag has a label.")
    kept = np.flatnonzero(labelled)
    if labelled.all():
        return kept, everything, []
    rest = everything.take(kept)
    y = rest.labels()
    if y.dtype == object:  # without its gaps, it may turn out to hold plain numbers
        y = pd.DataFrame(y).infer_objects().to_numpy().reshape(y.shape)
    note = (
        f"Left out {len(everything) - len(kept):,} of {len(everything):,} bags, which have no "
        f"label: {listed(everything.bags.ids[~labelled])}."
    )
    return kept, Examples(rest.bags, y, rest.groups, rest.weights), [note]
