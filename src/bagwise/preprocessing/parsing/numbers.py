"""Which strings spell numbers, and what those numbers are."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.hints import Hint
from bagwise.data.strings import Cells, contains, mask, matches
from bagwise.preprocessing.parsing.ambiguity import Describe, Evidence

_GAPS = " '’\xa0\u2009\u202f"
_NINES = 10.0 ** np.arange(3, 16) - 1
_OTHER = {".": ",", ",": "."}
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CURRENCY = r"(?:[$€£¥₹]|US\$|R\$|USD|EUR|GBP|CHF)"
_SIGNS = rf"[-+−({_GAPS}]*"
#: A quick test that every number passes, with its signs.
_CANDIDATE = (
    rf"{_SIGNS}({_CURRENCY}{_SIGNS})?[\d.,{_GAPS}]+([eE][-+−]?\d+)?(-|%|{_CURRENCY})?\)?"
    r"|[-+]?(?i:inf|infinity)"
)
_UNSIGN = (
    ("−", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([-+]?){_CURRENCY}[{_GAPS}]?", r"\1"),
    (rf"[{_GAPS}]?(%|{_CURRENCY})$", ""),
    (r"^([\d.,]+)-$", r"-\1"),
)

BOOLEAN = "(?i:true|false)"
#: A number that shows its decimal point, since no group of thousands is written so.
WITH_POINT = r"-?(0\.\d+|\d*\.(\d\d?|\d{4,}))"
#: Digits that are a code, such as a postal code, since no number is written so.
ZERO_PADDED = r"0\d{3,}"


def number_pattern(mark: str = ".", *, grouped: bool = False) -> str:
    """Return the pattern of a number with this decimal mark; if `grouped`, also of 1,234,567."""
    gap = f"[{_OTHER[mark]}{_GAPS}]"
    groups = rf"|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}}" if grouped else ""
    return rf"[-+]?(((\d+{groups})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"


#: A number as programs write it.
NUMBER = number_pattern()
_TYPED = {mark: number_pattern(mark, grouped=True) for mark in _OTHER}
_ANY_NUMBER = re.compile("|".join(_TYPED.values()), re.ASCII)


def is_number(cell: str) -> bool:
    """Return whether one cell is a number, with either decimal mark."""
    return bool(_ANY_NUMBER.fullmatch(cell.strip()))


def parse_plain(cells: Cells) -> np.ndarray:
    """Return the numbers among strings that a program wrote, and NaN for the rest."""
    numbers = pc.if_else(matches(cells, NUMBER), cells, None)
    return np.asarray(numbers.cast(pa.float64())).copy()


@dataclass(frozen=True)
class Numerals:
    """Some trimmed strings, and the ways in which each can be read as a number."""

    cells: Cells
    #: The cells without currency signs, percent signs and accountants' brackets.
    bare: Cells
    #: For each decimal mark, the cells that are numbers with it.
    fits: dict[str, np.ndarray]
    #: The cells that are true or false.
    booleans: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """Examine strings, of which the missing ones are null."""
        digits = mask(pc.ascii_is_decimal(cells))
        if digits.sum() + cells.null_count == len(cells):
            return cls(cells, cells, dict.fromkeys(_OTHER, digits), np.zeros_like(digits))
        if not (candidates := matches(cells, _CANDIDATE)).any():
            return cls(cells, cells, dict.fromkeys(_OTHER, candidates), matches(cells, BOOLEAN))
        bare = cells if candidates.all() else pc.if_else(candidates, cells, None)
        if contains(bare, rf"{_CURRENCY}|[%−)]|-$").any():
            for pattern, replacement in _UNSIGN:
                bare = pc.replace_substring_regex(bare, pattern, replacement)
        fits = {mark: matches(bare, pattern) for mark, pattern in _TYPED.items()}
        if (fits[","] & ~fits["."]).any():
            fits[","] &= ~matches(bare, rf"{_BYTE}(\.{_BYTE}){{3}}")  # an IP address
        return cls(cells, bare, fits, matches(cells, BOOLEAN))

    @cached_property
    def numeric(self) -> np.ndarray:
        """The cells that are numbers."""
        return self.fits["."] | self.fits[","]

    @cached_property
    def words(self) -> np.ndarray:
        """The cells that are neither numbers, booleans nor missing."""
        return mask(self.cells.is_valid()) & ~self.numeric & ~self.booleans

    @cached_property
    def evidence(self) -> Evidence:
        only = {mark: self.fits[mark] & ~self.fits[other] for mark, other in _OTHER.items()}
        both = self.fits["."] & self.fits[","]
        return Evidence("decimal", only, both & contains(self.bare, "[.,]"))

    def choose_mark(self, describe: Describe, hint: Hint) -> str | None:
        """Return the decimal mark, or `None` if the cells neither show nor need one."""
        # 1.234 is usually a fraction. Nothing can be assumed of 1,234.
        commas = contains(self.bare.filter(self.evidence.ambiguous), ",").any()
        usual = None if commas else hint.usual_mark
        return self.evidence.choose(describe, hint.decimal, hint.marks, usual)

    def parse_as_trained(
        self, describe: Describe, hint: Hint, trained: str | None, small: bool
    ) -> np.ndarray:
        """Return the numbers of new data. No cell's value depends on another cell.

        `trained` is the decimal mark that training showed, and `small` says that it had no number
        as large as 1,000, so that nothing suggests a thousands separator.
        """
        evidence = self.evidence
        if hint.decimal:
            return self.parse(evidence.choose(describe, hint.decimal))
        doubtful = evidence.ambiguous
        if trained:
            evidence.refuse_others(trained, describe)
            if small and doubtful.any():
                grouped = contains(self.bare, f"[{_OTHER[trained]}]")
                evidence.refuse_ambiguous(doubtful & grouped, describe)
            return self.parse(trained)
        if doubtful.any() and (small or (hint.usual_mark and "," not in evidence.shown)):
            doubtful = doubtful & contains(self.bare, ",")  # 1.234 is then a fraction
        evidence.refuse_ambiguous(doubtful, describe)
        return self.approximate()

    def parse(self, mark: str | None) -> np.ndarray:
        """Return the numbers, with 1 for true, 0 for false and NaN for any other cell.

        >>> Numerals.of(pa.array(["1.204,5", "(€3)", "25%", "True", "few"])).parse(",").tolist()
        [1204.5, -3.0, 0.25, 1.0, nan]
        """
        mark = mark or "."
        digits = pc.if_else(self.fits[mark], self.bare, None)
        if not pc.all(pc.ascii_is_decimal(digits), min_count=0).as_py():
            digits = pc.replace_substring_regex(digits, f"[{_OTHER[mark]}{_GAPS}]", "")
        values = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64())).copy()
        values[mask(pc.match_substring(self.cells, "%"))] /= 100
        if self.booleans.any():
            values[self.booleans] = matches(self.cells.filter(self.booleans), "[tT].*")
        return values

    def approximate(self) -> np.ndarray:
        """Return the numbers with the likelier mark, which is enough to tell a column's kind."""
        if not self.evidence.only[","].any():
            return self.parse(".")
        return np.where(self.fits["."], self.parse("."), self.parse(","))


def is_numeric_column(numbers: np.ndarray, words: int, distinct_words: int) -> bool:
    """Return whether a column with these numbers, and so many words beside them, holds numbers.

    A few recurring whole numbers beside many words, such as grades, are categories.
    """
    if len(numbers) >= 4 * words:
        return len(numbers) > 0
    distinct = len(np.unique(numbers))
    measured = distinct == len(numbers) > 2 or (numbers != np.round(numbers)).any()
    return bool(measured and len(numbers) >= words) or distinct > max(8, 2 * distinct_words)


def find_sentinels(values: np.ndarray) -> np.ndarray:
    """Mark the numbers that programs write for "no value": a run of nines, or 1e20 and beyond.

    >>> find_sentinels(np.array([-9999, 99999999, 1e20, 99, 1000])).tolist()
    [True, True, True, False, False]
    """
    sizes = np.abs(values)
    return (sizes >= 1e20) | np.isin(sizes, _NINES)


def explain_words(cell: str, name: str, count: int) -> str:
    """Return the message for the first of `count` words in a column of numbers."""
    more = f" ({count:,} such cells in all)" if count > 1 else ""
    return (
        f"column {name!r} holds numbers, but this cell is {cell}{more}. Correct or empty it, read "
        f"the column as categories with --text {name!r}, use its words beside its numbers with "
        f"--keep {name!r}, or leave it out with --drop {name!r}."
    )
