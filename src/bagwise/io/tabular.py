"""Any file that holds one table, as it was saved."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from bagwise.errors import InputError
from bagwise.io.detect import Kind, kind_of
from bagwise.io.formats.csv import read_delimited
from bagwise.io.formats.parquet import read_parquet
from bagwise.io.source import Source
from bagwise.io.table.cells import is_text, text_of
from bagwise.io.table.clean import tidy
from bagwise.io.table.names import find_all
from bagwise.io.table.numbers import read_numbers
from bagwise.io.table.table import Table


def read_table(
    source: Source,
    text: Collection[str] | bool = (),
    decimal: str | None = None,
    sheet: str | None = None,
    kind: Kind | None = None,
) -> Table:
    """The data rows of a CSV, Parquet or Excel file. The `text` columns are kept as typed."""
    kind = kind or kind_of(source)
    if kind == "parquet":
        return tidy(read_parquet(source))
    if kind == "excel":
        from bagwise.io.formats.excel import read_excel

        return tidy(read_excel(source, text, decimal, sheet))
    if kind == "text":
        return tidy(read_delimited(source, text, decimal))
    raise InputError(f"{source.name} is not a table. Give a CSV, TSV, Parquet or Excel file.")


def read_frame(source: Any, text: Collection[str] | bool = ()) -> pd.DataFrame:
    """A table with its numbers read. The `text` columns, or all if it is true, stay text."""
    table = read_table(Source.of(source), text)
    wanted = table.names if text is True else text or ()
    kept = set(find_all(wanted, table.names).values())
    read_numbers(table, [name for name in table.names if name not in kept], None)
    return pd.DataFrame(
        {
            name: (
                text_of(cells).strings() if name in kept or is_text(cells) else cells
            ).to_pandas()
            for name, cells in table.columns.items()
        }
    )
