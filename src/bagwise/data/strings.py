"""Columns of strings, as Arrow arrays and as `Text`. What they mean is decided in preprocessing."""

import re
from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any, Literal, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.nodes import Text

Cells: TypeAlias = Any  # an Arrow array, chunked or not

_SPACES = " \t\r\n\v\f\xa0\u2009\u202f\u200b\u3000\ufeff"
_POWER = re.compile(r"[\d.,]+⁻?[⁰¹²³⁴-⁹]+")  # which NFKC would turn from 10² into 102


def cells_of(values: Any) -> Cells:
    """Convert any sequence to an Arrow array. A mix of types becomes text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, Text):
        return values.strings()
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(values, from_pandas=True)
        # Arrow would take a number among dates for days or microseconds since 1970.
        if not (pa.types.is_temporal(cells.type) and find_typed_numbers(values)):
            return cells
    given, numbers = list(values), find_typed_numbers(values)
    # A space tells the string "7" from the number 7 until `as_strings` trims it.
    given = [f"{one} " if isinstance(one, str) and one in numbers else one for one in given]
    return pa.array(pd.Series(given, dtype=object).astype("string"))


def find_typed_numbers(values: Any) -> frozenset[str]:
    """Return the numbers in a sequence of mixed types, spelt as `cells_of` spells them."""
    dtype = getattr(values, "dtype", np.dtype(object))
    if isinstance(dtype, pd.CategoricalDtype):
        return find_typed_numbers(dtype.categories)
    if isinstance(values, pa.Array | pa.ChunkedArray) or dtype != np.dtype(object):
        return frozenset()
    kinds = {kind for kind in set(map(type, values)) if issubclass(kind, Real)}
    kinds -= {bool, np.timedelta64}
    numbers = (one for one in values if type(one) in kinds) if kinds else ()
    return frozenset(str(one) for one in numbers if abs(one) < np.inf)


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def is_numeric(cells: Cells) -> bool:
    kind = cells.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def as_strings(cells: Cells) -> Cells:
    """Convert any cells to trimmed text. A whole number has no decimal point: 7.0 is "7"."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells.cast(pa.float64()))
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        integers = pc.if_else(whole, cells, None).cast(pa.int64())
        cells = pc.coalesce(integers.cast(pa.large_string()), cells.cast(pa.large_string()))
    return pc.utf8_trim(cells if is_text(cells) else cells.cast(pa.large_string()), _SPACES)


def normalise(strings: pa.Array, form: Literal["NFC", "NFKC"] = "NFKC") -> pa.Array:
    """Trim strings, and bring them to one Unicode form.

    >>> normalise(pa.array([" cafe\\u0301", "a\\xa0b"])).to_pylist() == ["caf\\xe9", "a b"]
    True
    """
    if (foreign := pc.invert(pc.string_is_ascii(strings))).true_count:
        given = strings.filter(foreign).to_pylist()
        normal = [one if _POWER.fullmatch(one) else normalize(form, one) for one in given]
        strings = pc.replace_with_mask(strings, foreign, pa.array(normal, strings.type))
    return as_strings(strings)


def narrow_digits(cells: Cells) -> Cells:
    """Normalise a column of text that has full-width digits, so that they spell numbers."""
    if not is_text(cells) or pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    if not contains(cells, r"[\x{FF10}-\x{FF19}]").any():
        return cells
    return respelled(Text.of(cells), normalise).strings()


def mask(condition: Cells) -> np.ndarray:
    """Convert an Arrow condition to a NumPy mask, false where it is null."""
    return np.asarray(condition.fill_null(False), dtype=bool)


def contains(cells: Cells, pattern: str) -> np.ndarray:
    """Mark the cells in which a regular expression is found."""
    if not len(cells):  # Arrow would compile the pattern all the same
        return np.zeros(0, dtype=bool)
    return mask(pc.match_substring_regex(cells, pattern))


def matches(cells: Cells, pattern: str) -> np.ndarray:
    """Mark the cells that match a regular expression from end to end."""
    return contains(cells, f"^(?:{pattern})$")


def share(text: Text, pattern: str) -> float:
    """Return the share of the filled rows in which a regular expression is found."""
    found = contains(text.levels, pattern)[text.codes[text.codes >= 0]]
    return float(found.mean()) if len(found) else 0.0


def in_use(text: Text) -> Text:
    """Return the same column, with only the levels that its rows use."""
    if len(text) < len(text.levels) // 16:
        used = np.unique(text.codes[text.codes >= 0])
        codes = np.where(text.codes < 0, -1, np.searchsorted(used, text.codes))
        return Text(codes, text.levels.take(used))
    seen = np.zeros(len(text.levels) + 1, dtype=bool)
    seen[text.codes] = True
    if seen[:-1].all():
        return text
    renumbered = np.append(np.cumsum(seen[:-1]) - 1, -1)
    return Text(renumbered[text.codes], text.levels.filter(seen[:-1]))


def respelled(text: Text, change: Callable[[pa.Array], pa.Array]) -> Text:
    """Change each level. Levels that become equal merge, and one that becomes null is missing."""
    levels = change(text.levels)
    if levels is text.levels or levels.equals(text.levels):
        return text
    merged = Text.of(levels)
    return Text(per_row(text, merged.codes, -1), merged.levels)


def per_row(text: Text, of_levels: np.ndarray, missing: float) -> np.ndarray:
    """Return for each row its level's entry in `of_levels`."""
    last = np.full((1, *of_levels.shape[1:]), missing, of_levels.dtype)
    return np.concatenate([of_levels, last])[text.codes]


def count_bags(text: Text, bags: np.ndarray) -> np.ndarray:
    """Count for each level the bags that hold it. `bags` gives each row's bag."""
    filled = np.flatnonzero(text.codes >= 0)
    codes, owners = text.codes[filled], bags[filled]
    if not (owners[1:] > owners[:-1]).all():
        pairs = np.sort(owners.astype(np.int64) * len(text.levels) + codes)
        codes = pairs[np.diff(pairs, prepend=-1) > 0] % len(text.levels)
    return np.bincount(codes, minlength=len(text.levels))
