"""Text cells as people type them: stray spaces, and the many ways to say "missing"."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.credentials import scrub
from bagwise.data.nodes import Text
from bagwise.data.strings import Cells, as_strings, is_text, mask, matches, respelled

_SAMPLE_ROWS = 1000


def _in_any_case(*words: str) -> list[str]:
    return sorted({form for word in words for form in (word, word.upper(), word.title())})


_ALWAYS = ["", "NaN", "nan", "NAN", "NaT", "\\N"]
_ALWAYS += ["#VALUE!", "#DIV/0!", "#NUM!", "#REF!", "#NULL!", "#NAME?"]
_ALWAYS += _in_any_case("n/a", "n.a.", "#n/a", "#na", "<na>", "-nan", "null", "(null)", "?")
_NA = ["NA", "na"]
_DASHES = ["-", "--", "---", "–", "—", "."]

#: Every word for a missing value. Among numbers or dates, each can mean nothing else.
MISSING = (
    *_ALWAYS,
    *_NA,
    *_DASHES,
    "Na",
    "Nan",
    *_in_any_case("none", "nil", "missing", "(blank)"),
)


def find_missing_words(levels: pa.Array | None) -> tuple[str, ...]:
    """Return the words that mean "missing" beside these distinct strings, or beside any.

    NA is Namibia or North America among two-letter codes, and "-" is a result beside "+".
    """
    if levels is None:
        return tuple(_ALWAYS)
    others = without(levels, _ALWAYS + _NA).drop_null()
    among_codes = matches(others[:16], "[A-Z]{2,4}").all() and (
        len(others) > 2 and matches(others, "[A-Z]{2,4}").all() and matches(others, "..").any()
    )
    signed = pc.any(pc.equal(levels, "+")).as_py()
    return (*_ALWAYS, *([] if among_codes else _NA), *([] if signed else _DASHES))


def without(cells: Cells, words: Sequence[str]) -> Cells:
    """Replace these words by null."""
    absent = pc.is_in(cells, pa.array(words, cells.type))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def text_of(cells: Cells, *, literal: bool = False) -> Text:
    """Return trimmed text, coded in order of first appearance. If `literal`, only "" is missing."""

    def clean(levels: pa.Array) -> pa.Array:
        levels = as_strings(levels)
        if not pc.all(pc.string_is_ascii(levels), min_count=0).as_py():
            # A Mac may save é as two characters.
            composed = [unicodedata.normalize("NFC", level) for level in levels.to_pylist()]
            levels = pa.array(composed, levels.type)
        return without(levels, [""] if literal else find_missing_words(levels))

    return respelled(_encode(cells if is_text(cells) else as_strings(cells)), clean)


def _encode(cells: Cells) -> Text:
    """Code the strings. Where they come in runs, as ids do, only each run's first is looked up."""
    if len(cells) <= _SAMPLE_ROWS or 3 * _find_changes(cells[:_SAMPLE_ROWS]).sum() > _SAMPLE_ROWS:
        return Text.of(cells)
    starts = np.append(0, np.flatnonzero(_find_changes(cells)) + 1)
    runs = Text.of(cells.take(starts))
    return Text(np.repeat(runs.codes, np.diff(starts, append=len(cells))), runs.levels)


def _find_changes(cells: Cells) -> np.ndarray:
    return ~mask(pc.equal(cells[1:], cells[:-1]))


def quoted(cell: object) -> str:
    """Return a cell for a message: short, and without credentials."""
    text = str(cell.as_py() if isinstance(cell, pa.Scalar) else cell)
    text = scrub(pa.array([text]))[0].as_py()
    return repr(text if len(text) <= 40 else text[:40] + "…")
