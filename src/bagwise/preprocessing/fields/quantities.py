"""Fields that hold numbers, booleans and times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data import strings
from bagwise.data.json_node import LIST
from bagwise.data.nodes import Text, ranges
from bagwise.errors import InputError
from bagwise.preprocessing.fields.categories import Vocabulary
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field, one_hot
from bagwise.preprocessing.timestamps import day_comes_first, seconds_in
from bagwise.saved import saved

_MOST_CODES = 64
_DAY = 86_400
_CYCLES = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}


def numbers_of(column: Column, *, allow_words: bool = False) -> np.ndarray:
    """The values as numbers, with NaN for a missing one. Any other value is an error."""
    misfits = column.types >= LIST
    if not allow_words:
        misfits |= column.words.codes >= 0
    if misfits.any():
        column.refuse(misfits, "a number")
    return column.numbers


@saved("NumberField")
@dataclass(frozen=True, eq=False)
class Number(Field):
    #: Whether the values span so many orders of magnitude that their logarithm is taken.
    logarithm: bool
    #: Whole numbers that recur and may be codes, such as ports. Each also has a 0/1 column.
    codes: np.ndarray
    #: The words that training found among the numbers, if it found any.
    words: Vocabulary | None

    @classmethod
    def fit(cls, column: Column, *, strict: bool = False) -> Self:
        """If `strict`, the field is a plain quantity: it has no codes, and a word is an error."""
        values = numbers_of(column, allow_words=not strict)
        values = values[~np.isnan(values)]
        distinct, counts = np.unique(values, return_counts=True)
        sizes = np.abs(values[values != 0]).clip(max=1e300)
        logarithm = len(sizes) > 0 and sizes.max() > 100 * max(np.median(sizes), 1)
        common = np.argsort(-counts, kind="stable")[:_MOST_CODES]
        common = common[counts[common] >= 3]
        coded = (
            not strict
            and len(distinct) > 2
            and (distinct == np.round(distinct)).all()
            and counts[common].sum() >= 0.9 * len(values)
            and len(values) >= 8 * len(common)
        )
        words = Vocabulary.fit(column.words, column.bags) if len(column.words.levels) else None
        return cls(bool(logarithm), np.sort(distinct[common]) if coded else np.empty(0), words)

    def encode(self, column: Column, out: Features) -> None:
        values = numbers_of(column, allow_words=self.words is not None)
        name = column.path or "value"
        scaled = np.sign(values) * np.log1p(np.abs(values)) if self.logarithm else values
        out.measures.append((name, scaled))
        if len(self.codes) and not out.measuring:
            at = np.searchsorted(self.codes, values).clip(max=len(self.codes) - 1)
            block = one_hot(np.where(self.codes[at] == values, at, -1), len(self.codes))
            out.blocks.append((lambda: [f"{name} = {code:.0f}" for code in self.codes], block))
        if self.words is not None:
            self.words.add(column.words, name, out)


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
        if (misfits := (sizes > 0) & (sizes != self.length)).any():
            column.refuse(misfits, f"a list of {self.length} numbers")
        values = np.full((len(column), self.length), np.nan)
        values.ravel()[ranges(np.arange(len(column)) * self.length, sizes)] = numbers_of(items)
        out.measures += [(f"{column.path}[{at}]", values[:, at]) for at in range(self.length)]


@saved("TimestampField")
@dataclass(frozen=True, eq=False)
class Timestamp(Field):
    """A moment, and its place in the day, the week and the year, in UTC."""

    day_first: bool
    #: The cycles that the training data went through, and so can tell something about.
    cycles: tuple[str, ...]

    @classmethod
    def fit(cls, column: Column) -> Self:
        day_first = day_comes_first(column.words.levels)
        if day_first is None:
            raise InputError(
                f"{column.example(column.words.codes >= 0)}, and no date there tells whether the "
                "day or the month comes first. Write the dates as 2024-01-31."
            )
        seconds = _seconds(column, day_first)
        seconds = seconds[~np.isnan(seconds)]
        span = np.ptp(seconds) if len(seconds) else 0
        cycles = [name for name, length in _CYCLES.items() if span >= length / 2]
        return cls(day_first, tuple(cycles))

    def encode(self, column: Column, out: Features) -> None:
        seconds = _seconds(column, self.day_first)
        out.measures.append((column.path, seconds))
        for name in self.cycles:
            angle = np.nan_to_num(seconds) % _CYCLES[name] * (2 * np.pi / _CYCLES[name])
            known = ~np.isnan(seconds)
            out.measures.append((f"{column.path}, sine of {name}", np.sin(angle) * known))
            out.measures.append((f"{column.path}, cosine of {name}", np.cos(angle) * known))


def _seconds(column: Column, day_first: bool) -> np.ndarray:
    """Since 1970. A number counts seconds or, if too large for that, milliseconds."""
    words: Text = column.words
    written = strings.per_row(words, seconds_in(words.levels, day_first), np.nan)
    if (misfits := (column.types >= LIST) | ((words.codes >= 0) & np.isnan(written))).any():
        column.refuse(misfits, "a date or time")
    counted = np.where(np.abs(column.numbers) > 1e11, column.numbers / 1000, column.numbers)
    return np.where(words.codes >= 0, written, counted)
