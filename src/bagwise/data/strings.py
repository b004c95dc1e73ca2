"""What strings spell, worked out once for each distinct string."""

from collections.abc import Callable
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.nodes import Text

NUMERAL = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?$"
BLANK = r"(?i)^(?:|na|n/a|#n/a|nan|null|none|nil|-+|\?)$"
TRUTH = r"(?i)^(?:true|false)$"


def in_use(text: Text) -> Text:
    """The same column, with only the levels that its rows use."""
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


def respelled(text: Text, respell: Callable[[pa.Array], pa.Array]) -> Text:
    """The column after a change to each level. Levels that become equal are merged."""
    levels = respell(text.levels)
    if levels is text.levels or levels.equals(text.levels):
        return text
    merged = Text.of(levels)
    return Text(per_row(text, merged.codes, -1), merged.levels)


def tidied(strings: pa.Array) -> pa.Array:
    """
    >>> tidied(pa.array([" cafe\\u0301", "a\\xa0b"])).to_pylist() == ["caf\\xe9", "a b"]
    True
    """
    if (foreign := pc.invert(pc.string_is_ascii(strings))).true_count:
        normal = [normalize("NFKC", string) for string in strings.filter(foreign).to_pylist()]
        strings = pc.replace_with_mask(strings, foreign, pa.array(normal, strings.type))
    return pc.utf8_trim_whitespace(strings)


def per_row(text: Text, of_levels: np.ndarray, missing: float) -> np.ndarray:
    """For each row, its level's entry in `of_levels`."""
    last = np.full((1, *of_levels.shape[1:]), missing, of_levels.dtype)
    return np.concatenate([of_levels, last])[text.codes]


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)


def share(text: Text, pattern: str) -> float:
    """The share of the filled rows that match."""
    found = matches(text.levels, pattern)[text.codes[text.codes >= 0]]
    return float(found.mean()) if len(found) else 0.0


def bag_counts(text: Text, bags: np.ndarray) -> np.ndarray:
    """For each level, the number of bags that hold it. `bags` gives each row's, and never falls."""
    filled = np.flatnonzero(text.codes >= 0)
    codes, owners = text.codes[filled], bags[filled]
    if not (owners[1:] > owners[:-1]).all():
        pairs = np.sort(owners.astype(np.int64) * len(text.levels) + codes)
        codes = pairs[np.diff(pairs, prepend=-1) > 0] % len(text.levels)
    return np.bincount(codes, minlength=len(text.levels))


def numbers_in(strings: pa.Array) -> np.ndarray:
    """The number that each string spells, or NaN. True is 1 and false is 0."""
    values = np.full(len(strings), np.nan)
    numeric = matches(strings, NUMERAL)
    values[numeric] = strings.filter(numeric).cast(pa.float64()).to_numpy()
    if not numeric.all() and (truths := matches(strings, TRUTH)).any():
        values[truths] = matches(strings.filter(truths), "^[tT]")
    return values.clip(-1e300, 1e300)


def spelled(values: np.ndarray) -> pa.Array:
    """Numbers as strings: 7.0 is "7"."""
    whole = (values == np.round(values)) & (np.abs(values) < 2**53)
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.large_string())
    return pc.if_else(whole, integers, pa.array(values).cast(pa.large_string()))
