"""Finding the bags that hold no usable value."""

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.json_node import LIST
from bagwise.data.nodes import Matrix
from bagwise.data.source import BagSource
from bagwise.preprocessing.check.inputs import NumberBlock, read_inputs
from bagwise.preprocessing.check.summaries import rows_at_a_time, thin
from bagwise.preprocessing.schema import Schema

#: What a bag holds. The greatest of these that is true of any of its rows is true of the bag.
NO_ROWS, MISSING, EMPTY_LISTS, ZEROS, VALUES = range(5)
REASONS = {
    NO_ROWS: "it has no rows",
    MISSING: "all of the model's columns are missing",
    EMPTY_LISTS: "it has only empty lists",
    ZEROS: "all of its values are zero",
}
#: With fewer columns, a row of zeros is a value like any other.
FEWEST_ZEROS = 4


def classify_rows(values: Matrix) -> np.ndarray:
    """Return `MISSING`, `ZEROS` or `VALUES` for each row of numbers."""
    width, missing = values.shape[1], (values != values).sum(axis=1)
    only_zeros = ((values != 0).sum(axis=1) == missing) & (width - missing >= FEWEST_ZEROS)
    return np.where(missing == width, MISSING, np.where(only_zeros, ZEROS, VALUES))


def classify_bags(schema: Schema, bags: BagSource, index: np.ndarray) -> np.ndarray:
    """Return what each bag at `index` holds in the model's columns, from `NO_ROWS` to `VALUES`.

    One row of a bag nearly always tells, and slides know since their files were examined.
    """
    if hasattr(bags, "contents"):
        return bags.contents[index]
    sizes, step = bags.sizes[index], rows_at_a_time(bags)
    found, filled = np.full(len(index), NO_ROWS), np.flatnonzero(sizes)
    for start in range(0, len(filled), step):
        run = filled[start : start + step]
        found[run] = _classify_loaded(schema, thin(bags, index[run], 1))
    if len(unknown := np.flatnonzero((found < VALUES) & (sizes > 1))):
        for chunk in bags.take(index[unknown]).chunks(step):
            run = unknown[chunk.start : chunk.start + len(chunk.bags)]
            found[run] = np.maximum(found[run], _classify_loaded(schema, chunk.bags))
    return found


def _classify_loaded(schema: Schema, bags: Bags) -> np.ndarray:
    found = np.full(len(bags), MISSING)
    for one in read_inputs(schema, bags):
        if isinstance(one, NumberBlock):
            np.maximum.at(found, one.bags, classify_rows(one.values))
        elif one.slot.kind == "list":
            np.maximum.at(found, one.column.bags[one.column.types == LIST], EMPTY_LISTS)
        else:
            found[one.column.bags[one.filled]] = VALUES
        if found.min() == VALUES:
            break
    return found
