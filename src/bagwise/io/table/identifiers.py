"""Columns that would let a model read the label off a row's name or its place in the file."""

import re

import numpy as np
import pyarrow as pa

from bagwise.data.credentials import is_secret
from bagwise.data.nodes import Text
from bagwise.io.annotate import SIDES
from bagwise.io.table.cells import MISSING_NUMBERS, Column, is_text, matches, strings, without
from bagwise.io.table.names import is_unnamed, words
from bagwise.preprocessing.identifiers import is_opaque, names_an_id

ROW_COUNTER = "counts the file's rows"
_INDEX = re.compile(r"(row |df )?(index|idx)|level 0|row ?(number|num|no|nr|id|names?)")
_MEASURES = {"year", "yr", "dose", "port", "age", "day", "week", "month", "hour"}
_HELD_OUT = {*SIDES, "val", "valid", "validation", "dev", "holdout"}
_FIRST = 32
_FEWEST_ROWS = 8  # fewer values are 1, 2, 3 by chance too often


def leak_by_name(name: str, column: Column) -> str | None:
    if is_unnamed(name):
        return "has no name, like a saved index"
    # Numbers under such a name are counts, as in n_token.
    if is_secret(name) and is_text(column):
        counts = matches(without(strings(column), MISSING_NUMBERS).drop_null(), r"[-+.,\d]+").all()
        return None if counts else "holds credentials"
    return None


def leak_in_text(name: str, text: Text, owners: np.ndarray) -> str | None:
    sides = {level.casefold() for level in text.levels[:10].to_pylist()}
    if len(sides) > 1 and sides & {"train", "training"} and sides <= _HELD_OUT:
        return "says which rows train and which test; give it as --split to use it"
    if _is_index(name) and 2 * len(text.levels) > len(text):
        return "is named as an index"
    if is_opaque(text, name) or is_opaque(text, name, owners):
        return "holds near-unique names"
    return None


def leak_in_numbers(name: str, column: Column, owners: np.ndarray) -> str | None:
    if pa.types.is_boolean(column.type) or not is_whole(np.asarray(column[:_FIRST])):
        return None
    named = _is_index(name) or names_an_id(name)
    if not named and not may_count(np.asarray(column[:_FIRST]), owners[:_FIRST]):
        return None
    values = np.asarray(column).astype(np.float64)
    if _is_index(name) and is_whole(values):
        return "is named as an index"
    if counts_rows(values, name):
        return ROW_COUNTER
    per_bag = np.zeros(owners.max() + 1)
    per_bag[owners] = values
    if (per_bag[owners] == values).all():
        values = per_bag
        if counts_rows(values, name):
            return "counts the file's bags"
    # A word such as "index" may end the name of a measurement: body mass index.
    if named and "index" not in words(name) and len(np.unique(values)) >= max(3, 0.9 * len(values)):
        return "holds near-unique ids"
    return None


def counts_rows(values: np.ndarray, name: str = "") -> bool:
    """Whether these are row numbers, though rows may have been removed or shuffled since.

    >>> counts_rows(np.arange(1.0, 9)), counts_rows(np.arange(2001.0, 2009))
    (True, False)
    """
    if len(values) < _FEWEST_ROWS or np.isnan(values).any() or not is_whole(values):
        return False
    if _MEASURES & {word.removesuffix("s") for word in words(name)}:
        return False
    if values.min() >= 1800 and values.max() <= 2200:
        return False
    steps = np.diff(values)
    if (steps == 1).all():
        return True
    if len(values) < 20:
        return False
    gaps = np.diff(np.sort(values))
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(gaps.min() == 1 and (gaps == 1).mean() >= (0.5 if in_order else 0.9))


def may_count(first: np.ndarray, owners: np.ndarray) -> bool:
    """Whether a column that starts so could count rows or bags. Spares reading most columns."""
    return len(set(first.tolist())) in (len(first), len(set(owners.tolist())))


def is_whole(values: np.ndarray) -> bool:
    values = values.astype(np.float64)
    return bool(((values == np.floor(values)) | np.isnan(values)).all())


def _is_index(name: str) -> bool:
    return name == "#" or bool(_INDEX.fullmatch(" ".join(words(name))))
