"""Text cells as people type them: stray spaces, and the many ways to say "missing"."""

import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.credentials import scrub
from bagwise.data.nodes import Text

Column: TypeAlias = Any  # an Arrow array, chunked or not

_SAMPLE_ROWS = 1000


def _spellings(*words: str) -> list[str]:
    return sorted({form for word in words for form in (word, word.upper(), word.title())})


_ALWAYS = ["", "NaN", "NaT", "\\N", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!", "#NULL!", "#NAME?"]
_ALWAYS += _spellings("n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "(null)", "?")
_NA = _spellings("na")
_DASHES = ["-", "--", "---", "–", "—", "."]
#: Among numbers, more words can only mean "missing" than among names or classes.
MISSING_NUMBERS = _ALWAYS + _NA + _DASHES + _spellings("none", "nil", "missing", "(blank)")


def column_of(values: Any) -> Column:
    """Any sequence as an Arrow array. A mix of types becomes text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, Text):
        return values.strings()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(pd.Series(list(values), dtype=object).astype("string"))


def is_text(column: Column) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def strings(column: Column) -> Column:
    """Any column as trimmed text. A whole number has no decimal point, as in a spreadsheet."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(whole, column, None).cast(pa.int64())
        column = pc.coalesce(integers.cast(pa.string()), column.cast(pa.string()))
    if not is_text(column):
        column = column.cast(pa.large_string())
    return pc.utf8_trim(column, " \t\r\n\xa0\u2009\u202f\u200b\u3000\ufeff")


def without(column: Column, spellings: list[str]) -> Column:
    """Text with null in place of these spellings."""
    absent = pc.is_in(column, pa.array(spellings, column.type))
    return pc.if_else(absent, None, column) if pc.any(absent).as_py() else column


def text_of(column: Column, *, literal: bool = False) -> Text:
    """Trimmed text, coded in order of first appearance. If `literal`, only "" is missing."""
    raw = _coded(column)
    levels = strings(raw.levels)
    if not pc.all(pc.string_is_ascii(levels), min_count=0).as_py():
        # A Mac may save é as two characters.
        composed = [unicodedata.normalize("NFC", level) for level in levels.to_pylist()]
        levels = pa.array(composed, levels.type)
    return relevel(raw, without(levels, [""] if literal else _missing_words(levels)))


def _coded(column: Column) -> Text:
    """Where values come in runs, as bag ids and labels do, only each run's first is looked up."""
    column = column if is_text(column) else strings(column)
    if len(column) <= _SAMPLE_ROWS or 3 * _changes(column[:_SAMPLE_ROWS]).sum() > _SAMPLE_ROWS:
        return Text.of(column)
    starts = np.append(0, np.flatnonzero(_changes(column)) + 1)
    runs = Text.of(column.take(starts))
    return Text(np.repeat(runs.codes, np.diff(starts, append=len(column))), runs.levels)


def _changes(column: Column) -> np.ndarray:
    return ~mask(pc.equal(column[1:], column[:-1]))


def relevel(text: Text, levels: pa.Array) -> Text:
    """`text` with each level replaced by the one in its position. Equal levels merge."""
    if levels.equals(text.levels):
        return text
    merged = Text.of(levels)
    return Text(np.append(merged.codes, -1)[text.codes], merged.levels)


def _missing_words(levels: pa.Array) -> list[str]:
    """NA is Namibia or North America among two-letter codes, and "-" is a result beside "+"."""
    if not pc.any(pc.is_in(levels, pa.array(_NA + _DASHES, levels.type))).as_py():
        return _ALWAYS
    others = without(levels, _ALWAYS + _NA).drop_null()
    codes = pc.match_substring_regex(others, "^[A-Z]{2,4}$")
    pairs = pc.equal(pc.utf8_length(others), 2)
    among_codes = len(others) > 2 and pc.all(codes).as_py() and pc.any(pairs).as_py()
    signed = pc.any(pc.equal(levels, "+")).as_py()
    return _ALWAYS + ([] if among_codes else _NA) + ([] if signed else _DASHES)


def mask(condition: Column) -> np.ndarray:
    """An Arrow condition as a NumPy mask, false where it is null."""
    return np.asarray(condition.fill_null(False), dtype=bool)


def matches(column: Column, pattern: str) -> np.ndarray:
    """Which cells match a regular expression from end to end."""
    return mask(pc.match_substring_regex(column, f"^(?:{pattern})$"))


def quoted(cell: Any) -> str:
    """A cell for a message: short, and without credentials."""
    text = str(cell.as_py() if isinstance(cell, pa.Scalar) else cell)
    text = scrub(pa.array([text]))[0].as_py()
    return repr(text if len(text) <= 40 else text[:40] + "…")
