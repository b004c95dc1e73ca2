"""Tables whose columns have types: Parquet files and DataFrames."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa

from bagwise.data.strings import Cells, find_typed_numbers, is_text
from bagwise.data.tables import plain_columns, typed_cells
from bagwise.errors import InputError
from bagwise.io.source import Source, damaged, truncated
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table

MOST_CELLS = 2**33


def read_parquet(source: Source) -> Table:
    """Read a Parquet file, whose columns keep their types."""
    from pyarrow import parquet

    data = pa.py_buffer(source.read())
    if data[-4:].to_pybytes() != b"PAR1" or len(data) < 12:
        raise truncated(source.name, "the footer that ends a Parquet file is missing")
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        rows = max(file.metadata.num_rows, sum(abs(group.num_rows) for group in groups))
        if rows * file.metadata.num_columns > MOST_CELLS:
            raise InputError(
                f"{source.name} declares {rows:,} rows of {file.metadata.num_columns:,} columns, "
                f"and the limit is {MOST_CELLS:,} cells. If that size is right, split the file; if "
                "not, export it again."
            )
        parsed = file.read()
        parsed.validate(full=True)
        names = parsed.column_names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(source.name, "Parquet", error) from error
    return typed_table(source.name, "Parquet", names, parsed.columns)


def from_frame(frame: pd.DataFrame) -> Table:
    """Return a DataFrame's columns, and the levels of its index that have names."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return typed_table("the DataFrame", "DataFrame", frame, (one for _, one in frame.items()))


def typed_table(file: str, format: str, names: Iterable[Any], columns: Iterable[Any]) -> Table:
    """Return a table of Arrow arrays or of sequences, whose values have types."""
    named: list[tuple[str, Cells]] = []
    typed = {}
    for name, values in zip(header_names(names, file), columns, strict=True):
        cells = typed_cells(values)
        if is_text(cells) and (numbers := find_typed_numbers(values)):
            typed[name] = numbers
        named += plain_columns(name, cells).items()
    header_names((name for name, _ in named), file)
    fractional = [name for name in typed if any(float(one) % 1 for one in typed[name])]
    return Table(file, format, dict(named), decimals=dict.fromkeys(fractional, "."), typed=typed)
