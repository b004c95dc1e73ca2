"""Fields that hold numbers, booleans and times."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data import strings
from bagwise.data.json_node import LIST
from bagwise.data.nodes import ranges
from bagwise.preprocessing.fields.categories import Vocabulary
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field, one_hot
from bagwise.preprocessing.parsing.dates import parse_dates, unix_seconds
from bagwise.saved import saved

_MOST_CODES = 64
_DAY = 86_400
_CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}


def numbers_of(column: Column, decimal: str | None = None, *, words: bool = False) -> np.ndarray:
    """Return the values as numbers, with NaN for a missing one, and refuse any other value.

    `decimal` is the mark that training had. If `words`, a word too is NaN.
    """
    values = column.numbers(decimal)
    misfits = (column.types >= LIST) | np.isinf(values)
    if not words:
        misfits |= column.words.codes >= 0
    column.refuse(misfits, "a number")
    return values


@saved("NumberField")
@dataclass(frozen=True, eq=False)
class Number(Field):
    #: Whether the values span so many orders of magnitude that their logarithm is taken.
    logarithm: bool
    #: Whole numbers that recur and may be codes, such as ports. Each also has a 0/1 column.
    codes: np.ndarray
    #: The words that training found among the numbers, if it found any.
    words: Vocabulary | None
    #: The decimal mark, if training showed one.
    decimal: str | None

    @classmethod
    def fit(cls, column: Column, *, strict: bool, plain: bool) -> Self:
        """Learn from training values.

        If `strict`, a word is an error and there are no codes. If `plain`, the values are used as
        in a matrix, with neither codes nor a logarithm.
        """
        values = numbers_of(column, words=not strict)
        values = values[~np.isnan(values)]
        sizes = np.abs(values[values != 0]).clip(max=1e300)
        logarithm = not plain and len(sizes) > 0 and sizes.max() > 100 * max(np.median(sizes), 1)
        codes = np.empty(0) if strict or plain else _find_codes(values)
        words = Vocabulary.fit(column.words, column.bags) if len(column.words.levels) else None
        return cls(bool(logarithm), codes, words, column.choose_mark())

    def encode(self, column: Column, out: Features) -> None:
        values = numbers_of(column, self.decimal, words=self.words is not None)
        name = column.path or "value"
        if self.words is not None:
            values = np.where(self.words.find(column.strings) < 0, values, np.nan)
        scaled = np.sign(values) * np.log1p(np.abs(values)) if self.logarithm else values
        out.numbers.append((name, scaled))
        if len(self.codes) and not out.numbers_only:
            at = np.searchsorted(self.codes, values).clip(max=len(self.codes) - 1)
            block = one_hot(np.where(self.codes[at] == values, at, -1), len(self.codes))
            out.blocks.append((lambda: [f"{name} = {code:.0f}" for code in self.codes], block))
        if self.words is not None:
            self.words.add(column.strings, name, out)


def _find_codes(values: np.ndarray) -> np.ndarray:
    """Return the commonest whole numbers, if nearly all values are among them."""
    distinct, counts = np.unique(values, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_CODES]
    common = common[counts[common] >= 3]
    coded = (
        len(distinct) > 2
        and (distinct == np.round(distinct)).all()
        and counts[common].sum() >= 0.9 * len(values)
        and len(values) >= 8 * len(common)
    )
    return np.sort(distinct[common]) if coded else np.empty(0)


@saved("VectorField")
@dataclass(frozen=True, eq=False)
class Vector(Field):
    """A list of numbers of one length, whose positions mean something."""

    length: int

    @classmethod
    def fit(cls, column: Column) -> Self:
        sizes = np.diff(column.items()[0])
        return cls(int(np.bincount(sizes[sizes > 0], minlength=1).argmax()))

    def encode(self, column: Column, out: Features) -> None:
        offsets, items = column.items()
        sizes = np.diff(offsets)
        column.refuse((sizes > 0) & (sizes != self.length), f"a list of {self.length} numbers")
        values = np.full((len(column), self.length), np.nan)
        values.ravel()[ranges(np.arange(len(column)) * self.length, sizes)] = numbers_of(items)
        out.numbers += [(f"{column.path}[{at}]", values[:, at]) for at in range(self.length)]


@saved("TimestampField")
@dataclass(frozen=True, eq=False)
class Timestamp(Field):
    """A moment, and its place in the day, the week and the year, in UTC."""

    #: The order of day and month, "dmy" or "mdy", if training showed one.
    dates: str | None
    #: The cycles that the training data went through, and so can tell something about.
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, column: Column) -> Self:
        order = column.choose_order()
        seconds = _seconds(column, order)
        seconds = seconds[~np.isnan(seconds)]
        span = np.ptp(seconds) if len(seconds) else 0
        return cls(order, tuple(name for name, length in _CYCLES.items() if span >= length / 2))

    def encode(self, column: Column, out: Features) -> None:
        seconds = _seconds(column, self.dates)
        out.numbers.append((column.path, seconds))
        for name in self.cycles:
            angle = np.nan_to_num(seconds) % _CYCLES[name] * (2 * np.pi / _CYCLES[name])
            known = ~np.isnan(seconds)
            out.numbers.append((f"{column.path}, sine of {name}", np.sin(angle) * known))
            out.numbers.append((f"{column.path}, cosine of {name}", np.cos(angle) * known))


def _seconds(column: Column, trained: str | None) -> np.ndarray:
    """Return the seconds since 1970, and refuse a value that is neither a date nor a number."""
    words, worded = column.words, column.words.codes >= 0
    written = parse_dates(words.levels, column.choose_order(trained))
    written = strings.per_row(words, written, np.nan)
    column.refuse((column.types >= LIST) | (worded & np.isnan(written)), "a date or time")
    return np.where(worded, written, unix_seconds(numbers_of(column, words=True)))
