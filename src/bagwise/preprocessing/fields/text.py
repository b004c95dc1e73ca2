"""Fields that hold free text."""

from dataclasses import dataclass
from string import ascii_uppercase, digits, punctuation
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.linalg import csr_rows
from bagwise.data.nodes import Matrix, Text
from bagwise.data.strings import per_row
from bagwise.preprocessing import hashing
from bagwise.preprocessing.fields.categories import Vocabulary, plain_text
from bagwise.preprocessing.fields.column import Column
from bagwise.preprocessing.fields.features import Features, Field
from bagwise.saved import saved

_KINDS_OF_BYTE = {"upper case": ascii_uppercase, "digits": digits, "punctuation": punctuation}
#: For each byte, the number of its kind, from 1; 0 for any other.
_CLASSES = np.zeros(256, np.int32)
for _number, _characters in enumerate(_KINDS_OF_BYTE.values(), 1):
    _CLASSES[list(_characters.encode())] = _number


def add_character_shares(text: Text, levels: pa.Array, name: str, out: Features) -> None:
    """Add the length of a string for each level, and how much of it is digits and the like."""
    content, offsets = hashing.bytes_of(levels)
    names = ["length", *_KINDS_OF_BYTE]
    ones = np.ones(len(content), np.float32)
    counts = csr_rows(ones, _CLASSES.take(content), offsets, len(names)).toarray()
    lengths = counts.sum(axis=1, keepdims=True)
    table = per_row(text, np.hstack([np.log1p(lengths), counts[:, 1:] / lengths.clip(1)]), 0)
    out.numbers += [(f"{name}, {what}", table[:, at]) for at, what in enumerate(names)]


def rows_of_levels(text: Text, of_levels: Matrix) -> Matrix:
    """Return for each row its level's sparse row, or an empty one where it has no value."""
    if np.array_equal(text.codes, np.arange(len(text.levels))):
        return of_levels
    offsets = np.append(of_levels.indptr, of_levels.indptr[-1])
    padded = csr_rows(of_levels.data, of_levels.indices, offsets, of_levels.shape[1])
    return padded[text.codes]


@saved("TextField")
@dataclass(frozen=True, eq=False)
class FreeText(Field):
    #: The values that recur, such as the names of ingredients. Fine slots make them needless.
    vocabulary: Vocabulary
    fine: bool

    @classmethod
    def fit(cls, column: Column, fine: bool) -> Self:
        if fine:
            return cls(Vocabulary((), cased=False), fine)
        return cls(Vocabulary.fit(column.text, column.bags, fewest_bags=3, most=1024), fine)

    def encode(self, column: Column, out: Features) -> None:
        text = plain_text(column, "text")
        add_character_shares(text, text.levels, column.path or "value", out)
        if out.numbers_only:
            return
        self.vocabulary.add(text, column.path, out)
        lower = pc.utf8_lower(text.levels)
        if self.fine:
            content = hashing.bytes_of(lower)
            blocks = [hashing.fine_trigrams(*content), hashing.words(*content)]
        else:
            blocks = [hashing.trigrams(lower)]
        out.blocks += [(None, rows_of_levels(text, block)) for block in blocks]
