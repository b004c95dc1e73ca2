"""The values that a model reads from bags, field by field and before any scaling."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.json_node import LIST, NULL
from bagwise.data.nodes import Matrix, Numbers, dense
from bagwise.preprocessing.fields.categories import Category
from bagwise.preprocessing.fields.column import Column, joined
from bagwise.preprocessing.fields.features import Features, Slot
from bagwise.preprocessing.fields.quantities import Number, Vector
from bagwise.preprocessing.fields.structure import Entries, Group, List
from bagwise.preprocessing.scaling import Scaler
from bagwise.preprocessing.schema import Schema


@dataclass(frozen=True, eq=False)
class NumberBlock:
    """The numeric columns of a table or a record, in the order of their scaler."""

    path: str
    #: Each row's bag, rising.
    bags: np.ndarray
    values: Matrix
    scaler: Scaler

    def names(self) -> list[str]:
        positions = np.arange(self.scaler.width)
        if (names := self.scaler.names) is None:
            return [joined(self.path, f"x{at}") for at in positions]
        order = dense(self.scaler.matched(Numbers(positions[None], names)))[0]
        return [joined(self.path, names[at]) for at in order]


@dataclass(frozen=True, eq=False)
class FieldValues:
    """Any other field."""

    slot: Slot
    column: Column
    #: Whether each row has a value, or an item if the field is a list or a map.
    filled: np.ndarray

    def numbers(self) -> np.ndarray:
        """Return the field's numbers as they were given, [rows, columns], or a column of NaN."""
        field, out = self.slot.field, Features(numbers_only=True)
        if not isinstance(field, Number | Vector):
            return np.full((len(self.column), 1), np.nan)
        field.encode(self.column, out)
        values = np.column_stack([values for _, values in out.numbers])
        if isinstance(field, Number) and field.logarithm:
            return np.sign(values) * np.expm1(np.abs(values))
        return values

    def recoded(self, most_levels: int) -> np.ndarray:
        """Return the rows of a category of few levels that hold values unseen in training.

        One new value alone does not count: it is a new site or season, and not another coding.
        """
        field, out = self.slot.field, Features()
        if isinstance(field, Category) and 1 < len(field.vocabulary.levels) <= most_levels:
            field.encode(self.column, out)
            unseen = self.filled & (np.diff(out.blocks[0][1].indptr) == 0)
            if len(np.unique(self.column.text.codes[unseen])) > 1:
                return unseen
        return np.zeros(len(self.column), bool)


def read_inputs(schema: Schema, bags: Bags) -> Iterator[NumberBlock | FieldValues]:
    """Yield each input that the model uses. Which they are depends on the schema alone."""
    if schema.scaler is not None:
        yield NumberBlock("", bags.root.owners, schema.matrix(bags), schema.scaler)
    else:
        yield from _read_slot(schema.instance.slot, Column.of(bags))


def _read_slot(slot: Slot, column: Column) -> Iterator[NumberBlock | FieldValues]:
    field = slot.field
    if field is None:
        return
    while not isinstance(field, List | Vector) and (column.types == LIST).any():
        column = column.items(at_least_one=True)[1]
    if isinstance(field, List | Vector):
        offsets, items = column.items()
        yield FieldValues(slot, column, np.diff(offsets) > 0)
        if isinstance(field, List):
            yield from _read_slot(field.items.slot, items)
    elif isinstance(field, Group):
        yield from _read_group(slot, field, column.without(slot.missing_words))
    else:
        column = column.without([*slot.missing_words, ""])
        yield FieldValues(slot, column, column.types > NULL)


def _read_group(slot: Slot, group: Group, column: Column) -> Iterator[NumberBlock | FieldValues]:
    if (numeric := group.columns) is not None:
        values = numeric.scaler.matched(numeric.numbers(column))
        yield NumberBlock(column.path, column.bags, values, numeric.scaler)
    used = [inner for inner in group.fields if inner.field is not None]
    for inner, one in zip(used, column.fields([inner.name for inner in used]), strict=True):
        yield from _read_slot(inner, one)
    # Beside a record's own fields, unknown keys are no sign that it is the right kind of record.
    if group.entries is not None and (column.path or not (used or numeric)):
        offsets = Entries.of(column, [inner.name for inner in group.fields])[0]
        yield FieldValues(slot, column, np.diff(offsets) > 0)
