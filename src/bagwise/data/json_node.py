"""JSON values as a node of the tree, whatever their shapes."""

from __future__ import annotations

from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from bagwise.data.nodes import Bag, Numbers, Record, Rows, Text

#: The types of values. `ABSENT` stands for a key that a record lacks, and is never stored.
ABSENT, NULL, BOOLEAN, NUMBER, STRING, LIST, OBJECT = range(7)

_NO_LEVELS = pa.array([], pa.large_string())


def no_text(rows: int) -> Text:
    return Text(np.full(rows, -1, np.int32), _NO_LEVELS)


class Json(Record):
    """All the values at one depth of some records: each one's type, key, content and members.

    The layout is the same whatever keys and types the records have. So its size is linear in the
    input even where keys are data, and no record changes how another one is held.
    """

    @classmethod
    def of(
        cls,
        types: np.ndarray,
        number: np.ndarray,
        text: Text,
        keys: Text | None = None,
        members: Bag | None = None,
    ) -> Self:
        parts = {"text": text, "key": no_text(len(types)) if keys is None else keys}
        numbers = Numbers(np.column_stack([types, number]), ("type", "number"))
        return cls(numbers, {**parts} if members is None else {**parts, "members": members})

    @classmethod
    def of_text(cls, text: Text) -> Self:
        return cls.of(np.where(text.codes < 0, NULL, STRING), np.full(len(text), np.nan), text)

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        types = np.where(np.isnan(values), NULL, NUMBER)
        return cls.of(types, values.astype(np.float64), no_text(len(values)))

    @property
    def types(self) -> np.ndarray:
        return self.numbers.values[:, 0]

    @property
    def number(self) -> np.ndarray:
        """Numbers and booleans; NaN for other types."""
        return self.numbers.values[:, 1]

    @property
    def text(self) -> Text:
        """Strings, and the digits of integers that a float would round."""
        return cast(Text, self.fields["text"])

    @property
    def keys(self) -> Text:
        """Each value's key in the object that holds it; missing for the items of a list."""
        return cast(Text, self.fields["key"])

    @property
    def members(self) -> tuple[np.ndarray, Json]:
        """The offsets of each list's items or object's values, and the next depth that has them."""
        if "members" not in self.fields:
            return np.zeros(len(self) + 1, np.int64), Json.of_numbers(np.empty(0))
        members = cast(Bag, self.fields["members"])
        return members.offsets, cast(Json, members.child)

    def key_names(self) -> tuple[str, ...]:
        """Return the keys of the objects at this depth."""
        keys = self.members[1].keys
        return tuple(keys.levels.take(np.unique(keys.codes[keys.codes >= 0])).to_pylist())

    def take(self, rows: Rows) -> Json:
        record = super().take(rows)
        return Json(record.numbers, record.fields)

    def followed_by(self, other: Json) -> Json:
        """Return these rows, then those of `other`."""
        if not len(self) or not len(other):
            return self if len(self) else other
        (first, child), (second, more) = self.members, other.members
        return Json.of(
            np.append(self.types, other.types),
            np.append(self.number, other.number),
            Text.of(pa.concat_arrays([self.text.strings(), other.text.strings()])),
            Text.of(pa.concat_arrays([self.keys.strings(), other.keys.strings()])),
            Bag(np.append(first, first[-1] + second[1:]), child.followed_by(more)),
        )

    def to_python(self) -> list[Any]:
        if not len(self):
            return []
        offsets, child = self.members
        members, keys = child.to_python(), child.keys.to_python()
        values = self.text.to_python()
        for row, (kind, number) in enumerate(self.numbers.values.tolist()):
            run = slice(offsets[row], offsets[row + 1])
            if kind == OBJECT:
                values[row] = dict(zip(keys[run], members[run], strict=True))
            elif kind == LIST:
                values[row] = members[run]
            elif kind == BOOLEAN:
                values[row] = bool(number)
            elif kind == NUMBER:
                whole = values[row] or (number.is_integer() and abs(number) <= 2**53)
                values[row] = int(values[row] or number) if whole else number
        return values
