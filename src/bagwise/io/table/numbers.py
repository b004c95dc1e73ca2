"""Which text columns hold numbers, and what those numbers are."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.errors import InputError
from bagwise.io.table.cells import (
    MISSING_NUMBERS,
    Column,
    is_text,
    mask,
    matches,
    quoted,
    strings,
    without,
)
from bagwise.io.table.table import Table

_GAPS = " '’\xa0\u2009\u202f"
_OTHER = {".": ",", ",": "."}
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_CURRENCY = r"(?:[$€£¥₹]|US\$|R\$|USD|EUR|GBP|CHF)"
_TRUTH = "(?i:true|false)"
_SAMPLE_ROWS = 256


def numeral(mark: str) -> str:
    """The pattern of a number with this decimal mark, its thousands grouped or not."""
    group = f"[{_OTHER[mark]}{_GAPS}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    return rf"[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"


@dataclass(frozen=True)
class _Survey:
    """What a text column's cells could be."""

    typed: Column
    #: Without currency and percent signs.
    bare: Column
    #: For each decimal mark, the cells that are numbers under it.
    fits: dict[str, np.ndarray]
    filled: np.ndarray

    @classmethod
    def of(cls, typed: Column) -> Self:
        bare = typed
        if pc.any(pc.match_substring_regex(typed, rf"{_CURRENCY}|[%−)]|\d-$")).as_py():
            bare = pc.replace_substring(bare, "−", "-")
            for pattern, replacement in (
                (r"^\((.*)\)$", r"-\1"),
                (rf"^([-+]?){_CURRENCY}[{_GAPS}]?", r"\1"),
                (rf"[{_GAPS}]?(%|{_CURRENCY})$", ""),
                (r"^([\d.,]+)-$", r"-\1"),
            ):
                bare = pc.replace_substring_regex(bare, pattern, replacement)
        fits = {mark: matches(bare, numeral(mark)) for mark in _OTHER}
        if fits[","].any():
            fits[","] &= ~matches(bare, rf"{_BYTE}(\.{_BYTE}){{3}}")  # an IP address
        return cls(typed, bare, fits, mask(typed.is_valid()))

    @property
    def numbers(self) -> np.ndarray:
        return self.fits["."] | self.fits[","]

    @property
    def numeric(self) -> bool:
        """Whether numbers are at least half of the cells, or most of the distinct values."""
        if 2 * self.numbers.sum() >= self.filled.sum():
            return True
        distinct = len(self.typed.filter(self.numbers).unique())
        return distinct > 2 and distinct > len(
            self.typed.filter(self.filled & ~self.numbers).unique()
        )

    def only(self, mark: str) -> np.ndarray:
        """The cells that are numbers under this mark alone."""
        return self.fits[mark] & ~self.fits[_OTHER[mark]]

    @property
    def marks(self) -> set[str]:
        return {mark for mark in _OTHER if self.only(mark).any()}

    def values(self, mark: str) -> Column:
        digits = pc.replace_substring_regex(self.bare, f"[{_OTHER[mark]}{_GAPS}]", "")
        values = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        return pc.if_else(pc.ends_with(self.typed, "%"), pc.divide(values, 100.0), values)


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some of these cells can only be read with."""
    column = strings(pa.array(list(cells), pa.string()))
    point, comma = (matches(column, numeral(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def read_numbers(table: Table, names: Iterable[str], decimal: str | None) -> None:
    """Turn those of the named columns that hold numbers, or true and false, into such.

    A number like 1,234 is read as the rest of its column is, or else as the rest of the file.
    """
    surveys = {}
    for name in names:
        if not is_text(table.columns[name]) or _only_words(table.columns[name]):
            continue
        typed = without(strings(table.columns[name]), MISSING_NUMBERS)
        if (plain := _plain(typed, decimal)) is not None:
            table.columns[name] = plain
            table.marks |= set() if pa.types.is_boolean(plain.type) else {"."}
        elif (survey := _Survey.of(typed)).numeric:
            _refuse_words(table, name, survey)
            surveys[name] = survey
            table.marks |= survey.marks
    for name, survey in surveys.items():
        table.columns[name] = survey.values(_mark(table, name, survey, decimal))


def _only_words(column: Column) -> bool:
    """Whether no cell can be a number. Few distinct values are quicker to test than all cells."""
    first = without(strings(column[:_SAMPLE_ROWS]), MISSING_NUMBERS).drop_null()
    if not len(first) or matches(first, rf".*\d.*|{_TRUTH}").any():
        return False
    return not matches(column.unique(), r"(?s).*\d.*").any()


def _plain(typed: Column, decimal: str | None) -> Column | None:
    """The values of a column that is plainly true and false, or numbers with decimal points."""
    first = typed[:_SAMPLE_ROWS]
    if matches(first, _TRUTH).any() and matches(typed.drop_null(), _TRUTH).all():
        return pc.equal(pc.utf8_lower(typed), "true")
    if decimal != "," and matches(first, r"-?(0\.\d+|\d*\.(\d\d?|\d{4,}))").any():
        with suppress(pa.ArrowInvalid):
            return typed.cast(pa.float64())
    return None


def _refuse_words(table: Table, name: str, survey: _Survey) -> None:
    if len(rows := np.flatnonzero(survey.filled & ~survey.numbers)):
        more = f" ({len(rows):,} such cells in all)" if len(rows) > 1 else ""
        raise InputError(
            f"{table.place(rows[0])}: column {name!r} holds numbers, but this cell is "
            f"{quoted(survey.typed[int(rows[0])])}{more}. Correct or empty it, read the column as "
            f"categories with --text {name!r}, or leave it out with --drop {name!r}."
        )


def _mark(table: Table, name: str, survey: _Survey, decimal: str | None) -> str:
    def cell(rows: np.ndarray) -> tuple[int, str]:
        row = int(rows.argmax())
        return row, quoted(survey.typed[row])

    if decimal and (wrong := survey.only(_OTHER[decimal])).any():
        row, value = cell(wrong)
        raise InputError(
            f"{table.place(row)}: {value} in column {name!r} is not a number with the decimal "
            f"mark {decimal!r}. Correct it, or leave out --decimal."
        )
    if len(survey.marks) == 2:
        (row, value), (other_row, other) = sorted(cell(survey.only(mark)) for mark in _OTHER)[::-1]
        raise InputError(
            f"{table.place(row)}: column {name!r} has {value}, but {other} on "
            f"{table.line(other_row)}. Use one decimal mark throughout."
        )
    for marks in ({decimal} if decimal else set(), survey.marks, table.marks):
        if len(marks) == 1:
            return next(iter(marks))
    doubtful = matches(survey.bare, ".*,.*" if table.usual_mark and not table.marks else ".*[.,].*")
    if doubtful.any():
        row, value = cell(doubtful)
        raise InputError(
            f"{table.place(row)}: {value} in column {name!r} could have a decimal mark or a "
            "thousands separator, and the rest of the file does not show which. Give the file's "
            "decimal mark: --decimal . or --decimal ,"
        )
    return "."
