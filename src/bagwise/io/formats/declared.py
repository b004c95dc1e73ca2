"""What the formats that declare their columns share: ARFF, KEEL and C4.5."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import Cells, as_strings, matches
from bagwise.errors import InputError
from bagwise.io.formats.arff_dates import convert_dates
from bagwise.io.source import truncated
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import MISSING, quoted, without
from bagwise.preprocessing.parsing.numbers import NUMBER

QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_CELL = re.compile(rf"""\s*({QUOTED}|(?:[^,'"\s][^,]*)?)\s*(,|$)""", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
#: A name, quoted or not.
NAME = rf"{QUOTED}|[^\s{{]+"


@dataclass(frozen=True)
class Attribute:
    name: str
    #: "numeric", "nominal", "text", "relational" or "ignore".
    kind: str
    values: tuple[str, ...] = ()
    #: The format of a date, as Java writes it.
    dates: str = ""


def split_cells(line: str) -> list[str]:
    """Split a line at commas, and undo quotes and escapes. An open quote gives no cells."""
    if "'" not in line and '"' not in line:
        return line.split(",")
    cells, at = [], 0
    while found := _CELL.match(line, at):
        cells.append(unquote(found[1]))
        if not found[2]:
            return cells
        at = found.end()
    return []


def unquote(cell: str) -> str:
    if cell[:1] not in ("'", '"'):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])


def parse_columns(
    rows: list[str], lines: list[int], attributes: list[Attribute], name: str, whole: bool = False
) -> list[Cells]:
    """Parse a column for each attribute from rows of comma-separated values and their line numbers.

    Unless the rows are known to be `whole`, a short last one means that the file was cut.
    """
    if any("'" in row or '"' in row for row in rows):
        cells = pa.array([split_cells(row) for row in rows], pa.large_list(pa.large_string()))
    else:
        cells = pc.split_pattern(pa.array(rows, pa.large_string()), ",")
    return parse_cells(cells, lines, attributes, name, whole)


def parse_cells(
    cells: Cells, lines: list[int], attributes: list[Attribute], name: str, whole: bool
) -> list[Cells]:
    """Do the work of `parse_columns` on rows that are already lists of cells."""
    width = count_columns(attributes, name)
    counts = np.asarray(pc.list_value_length(cells))
    if len(odd := np.flatnonzero(counts != width)):
        last = odd[0] == len(lines) - 1 and not whole
        raise uneven_row(name, lines[odd[0]], counts[odd[0]], width, last)
    flat = without_missing(as_strings(cells.flatten()))
    starts = np.arange(len(lines)) * width
    return [cast(flat.take(starts + at), lines, each, name) for at, each in enumerate(attributes)]


def count_columns(attributes: list[Attribute], name: str) -> int:
    """Count the attributes. A repeated name is refused here, before rows are blamed for it."""
    return len(header_names((each.name for each in attributes), name))


def uneven_row(name: str, line: int, count: int, width: int, last: bool) -> InputError:
    """Return the error for a row of `count` values. A short `last` row means a cut file."""
    found = f"has {count:,} of {width:,} values" if count else "leaves a quote open"
    if count < width and last:
        return truncated(name, f"its last row, on line {line:,}, {found}")
    return InputError(
        f"{name}, line {line:,}: the row {found}. Give one value for each declared attribute, "
        "with ? where it is missing."
    )


def without_missing(cells: Cells) -> Cells:
    return without(cells, ["?", "<null>"])


def make_table(
    columns: list[Cells], lines: list[int], attributes: list[Attribute], name: str, **about: Any
) -> Table:
    """Name the columns and check their labels. `about` holds further fields of the `Table`."""
    named = dict(zip(header_names((each.name for each in attributes), name), columns, strict=True))
    table = Table(name, columns=named, locate=lambda record: f"line {lines[record]:,}", **about)
    for column, attribute in zip(named, attributes, strict=True):
        if attribute.kind == "nominal" and column in table.label:
            _check_classes(named[column], attribute, table)
        # Categories of 0 and 1 alone serve as numbers.
        if attribute.kind == "text" or not set(attribute.values) <= {"0", "1"}:
            table.text += (column,)
        if attribute.kind == "ignore":
            table.ignored[column] = "is marked as ignored"
    return table


def cast(cells: Cells, lines: list[int], attribute: Attribute, name: str) -> Cells:
    """Return trimmed cells as their attribute declares them: as numbers, or else as text."""
    if attribute.dates:
        cells = without(cells, MISSING)
        dates = convert_dates(cells, attribute.dates)
        if dates.null_count == cells.null_count:
            return dates
        row = pc.index(pc.and_(dates.is_null(), cells.is_valid()), True).as_py()
        raise InputError(
            f"{name}, line {lines[row]:,}: {quoted(cells[row])} cannot be read as a date in the "
            f"format {attribute.dates!r} that {attribute.name!r} declares. Correct one of them."
        )
    if attribute.kind != "numeric":
        return cells
    cells = without(cells, MISSING)
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(pa.float64())
        if (pc.max(numbers).as_py() or 0) >= 2**53 and matches(cells.drop_null(), r"\d+").all():
            return cells  # ids, which a float would round
        return numbers
    row = int((~matches(cells, NUMBER) & np.asarray(cells.is_valid())).argmax())
    raise InputError(
        f"{name}, line {lines[row]:,}: {attribute.name!r} is declared numeric, but the value is "
        f"{quoted(cells[row])}. Correct it, or write ? if it is missing."
    )


def _check_classes(cells: Cells, attribute: Attribute, table: Table) -> None:
    """Refuse a class that the header does not list: a typo, or the end of a truncated file."""
    known = {_comparable(value) for value in attribute.values}
    for value in cells.drop_null().unique().to_pylist():
        if value and _comparable(value) not in known:
            raise InputError(
                f"{table.place(pc.index(cells, value).as_py())}: {quoted(value)} is not among the "
                f"declared values of {attribute.name!r}. Correct or declare it."
            )


def _comparable(value: str) -> str | float:
    return float(value) if re.fullmatch(NUMBER, value) else value.casefold()
