"""A table's column with each cell as its source had it, whatever the reader made of it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.credentials import scrubbed
from bagwise.data.hints import Hint, Origin
from bagwise.data.json_node import BOOLEAN, NULL, NUMBER, STRING, Json, no_text
from bagwise.data.nodes import Node, Record, Text, dense
from bagwise.preprocessing.parsing.cells import MISSING, text_of, without
from bagwise.preprocessing.parsing.numbers import parse_plain


def read_column(table: Record, name: str, hint: Hint, origin: Origin | None) -> Node:
    """Return a column as JSON values: strings, numbers and booleans as they were written."""
    if isinstance(node := table.fields.get(name), Text):
        return _restore_numbers(node, hint.typed)
    if node is not None:
        return node
    position = (table.numbers.names or ()).index(name)
    values = dense(table.numbers.values[:, [position]])[:, 0]
    if origin and (cells := origin.written(name)) is not None:
        text = scrubbed(text_of(cells.take(origin.rows), literal=True))
        # A number that has been emptied since it was read, as `explain` does, stays empty.
        numeric = strings.per_row(text, strings.mask(without(text.levels, MISSING).is_valid()), 0)
        return Json.of_text(Text(np.where(numeric & np.isnan(values), -1, text.codes), text.levels))
    if not hint.boolean:
        return Json.of_numbers(values)
    return Json.of(np.where(np.isnan(values), NULL, BOOLEAN), values, no_text(len(values)))


def _restore_numbers(text: Text, typed: frozenset[str]) -> Json:
    """Return text as JSON values, in which the `typed` strings are numbers again."""
    if not typed:
        return Json.of_text(text)
    numeric = pc.is_in(text.levels, pa.array(typed, text.levels.type))
    numbers = strings.per_row(text, parse_plain(pc.if_else(numeric, text.levels, None)), np.nan)
    types = np.where(np.isnan(numbers), np.where(text.codes < 0, NULL, STRING), NUMBER)
    codes = np.where(np.abs(numbers) < 2**53, -1, text.codes)  # a long id keeps its digits
    return Json.of(types, numbers, Text(codes, text.levels))
