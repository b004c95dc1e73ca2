"""From a DataFrame to a tree."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bagwise.data.bags import Bags
from bagwise.data.credentials import scrubbed
from bagwise.data.nodes import Bag, Node, Numbers, Record, Text, offsets_of
from bagwise.errors import InputError, did_you_mean, listed


def node_from_frame(frame: pd.DataFrame) -> Numbers | Record:
    """A row of the tree for each row of the table. Columns that are not numeric become text."""
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is called {listed(repeated)}. Rename them.")
    frame = frame.set_axis(names, axis=1).infer_objects()
    numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind in "biuf"]
    block = frame if len(numeric) == len(names) else frame[numeric]
    precision = np.float32 if (block.dtypes == np.float32).all() else np.float64
    values = np.ascontiguousarray(block.to_numpy(precision, na_value=np.nan))
    numbers = Numbers(values, tuple(map(str, numeric)))
    if block is frame:
        return numbers
    others = frame.drop(columns=numeric).astype("string")
    fields: dict[str, Node] = {str(name): scrubbed(Text.of(text)) for name, text in others.items()}
    return Record(numbers, fields)


def group_rows(keys: Sequence[np.ndarray]) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """Nest rows by several keys, outermost first, each in order of first appearance.

    Each key gives every row a code from 0 up, in order of first appearance, as `pandas.factorize`
    does. Returns the order of rows that makes groups contiguous (`None` if they already are) and
    the offsets of each level, outermost first.
    """
    codes = [keys[0]]
    for key in keys[1:]:
        codes.append(pd.factorize(codes[-1].astype(np.int64) * (key.max(initial=0) + 1) + key)[0])
    in_order = all((code[1:] >= code[:-1]).all() for code in codes)
    order = None if in_order else np.lexsort(codes[::-1])
    starts = [
        np.flatnonzero(np.diff(code if order is None else code[order], prepend=-1, append=-1))
        if len(code)
        else offsets_of([])
        for code in codes
    ]
    outer = [np.searchsorted(inner, level) for level, inner in pairwise(starts)]
    return order, [*outer, starts[-1]]


def nest(rows: Node, levels: Sequence[np.ndarray]) -> Bag:
    """Wrap rows in the levels of bags that `group_rows` found."""
    bag = Bag(levels[-1], rows)
    for offsets in reversed(levels[:-1]):
        bag = Bag(offsets, bag)
    return bag


def bags_from_table(frame: pd.DataFrame, columns: list[str]) -> Bags:
    """See `Bags.from_table`."""
    for column in columns:
        if column not in frame.columns:
            raise InputError(f"There is no column {column!r}. {did_you_mean(str(column), frame)}")
        if (missing := frame[column].isna().to_numpy()).any():
            raise InputError(
                f"Column {column!r} has no bag id in rows {listed(frame.index[missing])}. "
                "Fill those in or leave the rows out."
            )
    keys = [pd.factorize(frame[column]) for column in columns]
    order, levels = group_rows([codes for codes, _ in keys])
    rows = node_from_frame(frame.drop(columns=columns))
    return Bags.of(nest(rows if order is None else rows.take(order), levels), keys[0][1])
