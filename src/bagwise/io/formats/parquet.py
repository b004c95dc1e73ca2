"""Tables whose columns have types: Parquet files and DataFrames."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.errors import InputError
from bagwise.io.source import Source, damaged, truncated
from bagwise.io.table.cells import Column, column_of, is_text
from bagwise.io.table.names import MOST_COLUMNS, header_names
from bagwise.io.table.table import Table

MOST_CELLS = 2**33


def read_parquet(source: Source) -> Table:
    from pyarrow import parquet

    data = pa.py_buffer(source.read())
    if data[-4:].to_pybytes() != b"PAR1" or len(data) < 12:
        raise truncated(source.name, "the footer that ends a Parquet file is missing")
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        rows = max(file.metadata.num_rows, sum(abs(group.num_rows) for group in groups))
        if rows * file.metadata.num_columns > MOST_CELLS:
            raise too_large(source.name, rows, file.metadata.num_columns, MOST_CELLS)
        parsed = file.read()
        parsed.validate(full=True)
        names = parsed.column_names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(source.name, "Parquet", error) from error
    return _table(source.name, "Parquet", names, parsed.columns)


def from_frame(frame: pd.DataFrame) -> Table:
    """A DataFrame's columns, and the levels of its index that have names."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    columns = [column_of(column) for _, column in frame.items()]
    return _table("the DataFrame", "DataFrame", list(frame.columns), columns)


def too_large(name: str, rows: int, columns: int, most: int) -> InputError:
    return InputError(
        f"{name} declares {rows:,} rows of {columns:,} columns, and the limit is {most:,} cells. "
        "If that size is right, split the file; if not, export it again."
    )


def _table(file: str, format: str, names: list[str], columns: list[Column]) -> Table:
    named: list[tuple[str, Column]] = []
    for name, column in zip(header_names(names, file), columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_decimal(column.type) or column.type in (pa.null(), pa.float16()):
            column = column.cast(pa.float64())
        elif pa.types.is_duration(column.type):
            column = pa.array(pd.Series(column.to_pandas()).dt.total_seconds())
        elif pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit)).cast(pa.large_string())
        elif pa.types.is_temporal(column.type) or column.type == pa.string_view():
            column = column.cast(pa.large_string())
        named += _spread(name, column) or [(name, column)]
    header_names((name for name, _ in named), file)
    return Table(file, format, dict(named))


def _spread(name: str, column: Column) -> list[tuple[str, Column]]:
    """A column of equally long vectors, such as embeddings, as a column for each position."""
    item = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_floating(item) or pa.types.is_integer(item)) or column.null_count:
        return []
    lengths = pc.list_value_length(column).unique().to_pylist()
    if len(lengths) != 1 or lengths[0] > MOST_COLUMNS:
        return []
    matrix = np.asarray(pc.list_flatten(column)).reshape(len(column), lengths[0])
    matrix = matrix.astype(np.result_type(matrix, np.float32), copy=False)
    return [(f"{name}[{at}]", pa.array(matrix[:, at])) for at in range(lengths[0])]


def is_numeric(column: Column) -> bool:
    kind = column.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def refuse_nested(table: Table, names: list[str]) -> None:
    for name in names:
        if not (is_text(column := table.columns[name]) or is_numeric(column)):
            raise InputError(
                f"{table.name}: column {name!r} holds {column.type}, which is neither numbers, "
                f"text nor vectors of one length. Leave it out with --drop {name!r}, or save the "
                "data as JSON Lines, which may nest."
            )
