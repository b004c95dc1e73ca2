"""From a table's columns to the rows of a tree."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from scipy import sparse

from bagwise.data.credentials import scrubbed
from bagwise.data.nodes import Matrix, Node, Numbers, Record, Text, offsets_of
from bagwise.io.formats.parquet import refuse_nested
from bagwise.io.options import ReadOptions
from bagwise.io.table.cells import Column, is_text, text_of
from bagwise.io.table.dates import in_iso
from bagwise.io.table.identifiers import leak_by_name, leak_in_numbers, leak_in_text
from bagwise.io.table.numbers import read_numbers
from bagwise.io.table.table import Table

_BLOCK_VALUES = 2**17
_SPARSE_WIDTH = 50
_SPARSE_SHARE = 0.1


def choose_features(
    table: Table, names: list[str], options: ReadOptions, owners: np.ndarray
) -> tuple[dict[str, Column], dict[str, Text], dict[str, str]]:
    """Of the named columns: the numbers, the text, and those left out, each with the reason."""
    trusted = set(names if options.for_model else options.keep)
    left_out = {
        name: why
        for name in names
        if name not in trusted and (why := leak_by_name(name, table.columns[name]))
    }
    names = [name for name in names if name not in left_out]
    refuse_nested(table, names)
    as_text = {*options.text, *table.text}
    read_numbers(table, [name for name in names if name not in as_text], options.decimal)
    numbers, texts = {}, {}
    for name in names:
        column = table.columns[name]
        if is_text(column) or name in as_text:
            text = scrubbed(text_of(column))
            why = None if name in trusted else leak_in_text(name, text, owners)
            if not why:
                texts[name] = in_iso(text, name, options.dates, table.place)
        elif not (why := None if name in trusted else leak_in_numbers(name, column, owners)):
            numbers[name] = column
        if why:
            left_out[name] = why
    return numbers, texts, left_out


def instances_of(
    numbers: dict[str, Column], texts: dict[str, Text], count: int, order: np.ndarray | None
) -> Numbers | Record:
    """The `count` rows of these columns, in the given order."""
    block = Numbers(_matrix(list(numbers.values()), count, order), tuple(numbers))
    fields: dict[str, Node] = {
        name: text if order is None else text.take(order) for name, text in texts.items()
    }
    return Record(block, fields) if fields else block


def mostly_zero(stored: int, shape: tuple[int, ...]) -> bool:
    """Whether a matrix that was saved in full is better held sparse."""
    return shape[1] >= _SPARSE_WIDTH and stored <= _SPARSE_SHARE * shape[0] * shape[1]


def _matrix(columns: list[Column], count: int, order: np.ndarray | None) -> Matrix:
    """Columns to rows, in blocks that fit the cache, each written straight to its place."""
    if not columns or not count:
        return np.empty((count, len(columns)))
    kind = pa.float32() if all(column.type == pa.float32() for column in columns) else pa.float64()
    table = pa.table(columns, names=[""] * len(columns))
    batches = table.to_batches(max(256, _BLOCK_VALUES // len(columns)))
    starts = offsets_of([len(batch) for batch in batches])
    schema = pa.schema([("", kind)] * len(columns))
    alike = table.schema.types == schema.types

    def block(at: int) -> np.ndarray:
        batch = batches[at] if alike else batches[at].cast(schema, safe=False)
        if not len(batch):
            return np.empty((0, len(columns)))
        return batch.to_tensor(null_to_nan=True, row_major=True).to_numpy()

    spread = np.concatenate([block(at) for at in range(0, len(batches), len(batches) // 4 + 1)])
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        if mostly_zero(int(np.count_nonzero(spread)), spread.shape):
            parts = pool.map(lambda at: sparse.csr_array(block(at)), range(len(batches)))
            stacked = sparse.vstack(list(parts), format="csr")
            return stacked if order is None else stacked[order]
        matrix = np.empty((count, len(columns)), kind.to_pandas_dtype())
        places = None if order is None else _inverse(order)

        def fill(at: int) -> None:
            run = slice(starts[at], starts[at + 1])
            matrix[run if places is None else places[run]] = block(at)

        list(pool.map(fill, range(len(batches))))
    return matrix


def _inverse(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
