"""Many CSV files with one header, whose layout and types are worked out only once."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import pyarrow as pa
from pyarrow import csv

from bagwise.data.strings import Cells
from bagwise.io.formats.csv import read_delimited
from bagwise.io.source import Source
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import MISSING


class CsvSeries:
    """Parses a file as an earlier one with the same first line was, if both are plain."""

    def __init__(self) -> None:
        self._examples: dict[bytes, Table] = {}

    def remember(self, source: Source, table: Table) -> None:
        """Take a file's table, before it is tidied, as the example for its header."""
        header = source.head.partition(b"\n")[0]
        if table.format not in ("CSV", "TSV") or table.notes or table.usual_mark != ".":
            return
        cells = header.decode(errors="replace").split(_separator(table))
        named = [cell.strip('"\r') or f"Unnamed: {at}" for at, cell in enumerate(cells)]
        if named == table.names and named[0] != "1" and "," not in table.decimals.values():
            self._examples[header] = replace(table, columns=dict(table.columns))

    def read(self, source: Source) -> Table | None:
        """Return the file's table, or `None` if it needs the full parser."""
        header = source.head.partition(b"\n")[0]
        if (example := self._examples.get(header)) is None:
            return None
        if (data := source.read()).find(b'"', len(header)) >= 0:
            return None
        types = {name: cells.type for name, cells in example.columns.items()}
        try:
            parsed = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=example.names, skip_rows=1),
                csv.ParseOptions(delimiter=_separator(example)),
                csv.ConvertOptions(column_types=types, null_values=list(MISSING)),
            )
        except pa.ArrowInvalid:
            return None

        def keep_text() -> Callable[[], dict[str, Cells]]:
            kept = Source(source.name, data=source.read())
            return cache(lambda: read_delimited(kept, True).columns)

        return Table(
            source.name,
            example.format,
            dict(zip(types, parsed.columns, strict=True)),
            lambda record: read_delimited(source, True).locate(record),
            decimals=dict(example.decimals),
            keep_text=keep_text,
        )


def _separator(table: Table) -> str:
    return "\t" if table.format == "TSV" else ","
