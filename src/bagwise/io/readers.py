"""Running a format's reader."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.dataset import Dataset
from bagwise.data.strings import Cells
from bagwise.io.detect import Format, TableFormat
from bagwise.io.options import ReadOptions
from bagwise.io.table.clean import tidy
from bagwise.io.table.table import Table
from bagwise.io.table.to_dataset import assemble
from bagwise.preprocessing.groups import names_ids


def read_dataset(format: Format, source: Any, options: ReadOptions) -> Dataset:
    if isinstance(format, TableFormat):
        return assemble(read_table(format, source, options, list_text_columns(options)), options)
    return format.import_reader()(source, options)


def list_text_columns(options: ReadOptions) -> list[str]:
    """Return the columns that a parser must leave as they were typed."""
    return [*options.bag, *options.roles, *options.text, *filter(None, [options.id])]


def read_table(
    format: TableFormat, source: Any, options: ReadOptions, text: Collection[str] | bool
) -> Table:
    known = vars(options) | {"text": text}
    table = format.import_reader()(source, **{name: known[name] for name in format.options})
    if "text" in format.options and not isinstance(text, bool):
        rounded = [n for n in table.names if n not in text and _is_rounded(n, table.columns[n])]
        if rounded:
            return read_table(format, source, options, [*text, *rounded])
    return tidy(table) if format.tidy else table


def _is_rounded(name: str, cells: Cells) -> bool:
    """Return whether a column of ids was parsed to floats that cannot hold them."""
    if name[-1:].isdigit() or not pa.types.is_floating(cells.type) or not names_ids(name):
        return False
    return (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53
