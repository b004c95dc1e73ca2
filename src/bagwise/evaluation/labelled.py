"""Setting aside the bags that have no label."""

import numpy as np
import pandas as pd

from bagwise.data.examples import Examples
from bagwise.errors import InputError, listed


def labelled_only(everything: Examples) -> tuple[np.ndarray, Examples, list[str]]:
    """The positions of the bags that have a label, those bags, and a note on any others."""
    labelled = everything.labelled
    if everything.y is None or not labelled.any():
        raise InputError("No bag has a label.")
    kept = np.flatnonzero(labelled)
    if labelled.all():
        return kept, everything, []
    rest = everything.take(kept)
    # Without its gaps, a column of objects may turn out to hold plain numbers.
    y = pd.DataFrame(rest.labels()).infer_objects().to_numpy().reshape(rest.labels().shape)
    note = (
        f"Left out {len(everything) - len(kept):,} of {len(everything):,} bags, which have no "
        f"label: {listed(everything.bags.ids[~labelled])}."
    )
    return kept, Examples(rest.bags, y, rest.groups, rest.weights), [note]
