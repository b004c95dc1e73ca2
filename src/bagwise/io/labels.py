"""Label cells as values of their natural type."""

import numpy as np
import pandas as pd
import pyarrow as pa

from bagwise.data.strings import Cells, is_text, matches
from bagwise.errors import InputError, listed
from bagwise.preprocessing.parsing.cells import text_of
from bagwise.preprocessing.parsing.numbers import BOOLEAN, NUMBER, parse_plain
from bagwise.tasks.labels import matching_classes, named_positive, polarity

# Leading zeros, more digits than a float holds, or what only looks like an exponent or infinity.
_CODE = r"[-+]?(0\d|\d{16}|.*[eE][-+]?\d{3}|[iI]).*"


def coded(column: Cells) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each cell's code or -1, the distinct labels, and notes on merged spellings.

    Labels that differ only in letter case or spacing are one, under their commonest spelling.
    """
    if not is_text(column):
        if pa.types.is_nested(column.type):
            raise InputError("A label must be one value, not a list or a record.")
        cells = column.to_pandas(integer_object_nulls=True)
        codes, values = pd.factorize(cells)
        return codes, _whole(np.array(values.tolist())), []
    text = text_of(column)
    levels = np.array(text.levels.to_pylist(), dtype=object)
    keys = np.array([" ".join(level.split()).casefold() for level in levels], dtype=object)
    if matches(text.levels, NUMBER).all() and not matches(text.levels, _CODE).any():
        levels = keys = _whole(parse_plain(text.levels))
    elif matches(text.levels, BOOLEAN).all():
        levels = keys = keys == "true"
    merged = pd.factorize(keys)[0]
    counts = np.bincount(text.codes[text.codes >= 0], minlength=len(levels))
    commonest_first = np.lexsort((-counts, merged))
    values = levels[commonest_first[np.diff(merged[commonest_first], prepend=-1) > 0]]
    respelt = [
        f"{level!r} as {value!r}"
        for level, value in zip(levels, values[merged], strict=True)
        if level != value
    ]
    notes = [f"Read {', '.join(respelt[:5])}: they differ only in case."] if respelt else []
    return np.append(merged, -1)[text.codes], values, notes


def decode(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the values at `codes`. Where a code is -1: NaN among fractions, else `None`."""
    if (codes >= 0).all():
        return values[codes]
    if values.dtype.kind == "f":
        return np.append(values, np.nan)[codes]
    return np.array([*values.tolist(), None], dtype=object)[codes]


def _whole(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and (values % 1 == 0).all():
        return values.astype(np.int64)
    return values


def positives(values: np.ndarray, positive: str | None) -> np.ndarray | None:
    """Mark the positive one of the distinct labels. `None` if the user has to name it."""
    if positive is not None:
        return matching_classes(positive, values)
    # Numbers other than these are more likely codes or amounts than a yes and a no.
    if len(values) > 2 or (values.dtype.kind in "iuf" and not np.isin(values, (-1, 0, 1)).all()):
        return None
    if len(values) == 2:
        named = named_positive(values)
        return None if named is None or values[named] == 0 else np.arange(2) == named
    signs = np.array([polarity(value) for value in values.tolist()])
    return signs > 0 if signs.all() else None


def indicator(codes: np.ndarray, values: np.ndarray, name: str, file: str) -> np.ndarray:
    """Return one of several label columns as 1, 0 and NaN."""
    if (positive := positives(values, None)) is None:
        raise InputError(
            f"{file}: with several labels, each column must hold 0 and 1, or yes and no, but "
            f"{name!r} holds {listed(values)}."
        )
    return np.append(positive, np.nan)[codes]
