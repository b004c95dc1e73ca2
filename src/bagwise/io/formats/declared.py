"""What the formats that declare their columns share: ARFF, KEEL and C4.5."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import Cells, as_strings, matches
from bagwise.errors import InputError
from bagwise.io.source import truncated
from bagwise.preprocessing.parsing.cells import MISSING, quoted, without
from bagwise.preprocessing.parsing.numbers import NUMBER

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_CELL = re.compile(rf"""\s*({_QUOTED}|(?:[^,'"\s][^,]*)?)\s*(,|$)""", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
#: A name, quoted or not.
NAME = rf"{_QUOTED}|[^\s{{]+"


@dataclass(frozen=True)
class Attribute:
    name: str
    #: "numeric", "nominal", "text" or "relational".
    kind: str
    values: tuple[str, ...] = ()
    inner: tuple["Attribute", ...] = ()


def split_cells(line: str) -> list[str] | None:
    """Split a line at commas, and undo quotes and escapes. Return `None` if a quote is open."""
    if "'" not in line and '"' not in line:
        return line.split(",")
    cells, at = [], 0
    while found := _CELL.match(line, at):
        cells.append(unquote(found[1]))
        if not found[2]:
            return cells
        at = found.end()
    return None


def unquote(cell: str) -> str:
    if cell[:1] not in ("'", '"'):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])


def parse_columns(
    rows: list[str],
    lines: Sequence[int],
    attributes: Sequence[Attribute],
    name: str,
    *,
    whole: bool = False,
) -> list[Cells]:
    """Parse a column for each attribute from rows of comma-separated values and their line numbers.

    Unless the rows are known to be `whole`, a short last one means that the file was cut.
    """
    width = len(attributes)
    text = pa.array(rows, pa.large_string())
    if pc.any(pc.match_substring_regex(text, "['\"]")).as_py():
        cells = pa.array([split_cells(row) or [] for row in rows], pa.large_list(pa.large_string()))
    else:
        cells = pc.split_pattern(text, ",")
    counts = np.asarray(pc.list_value_length(cells))
    if len(odd := np.flatnonzero(counts != width)):
        row = int(odd[0])
        raise count_error(name, lines[row], counts[row], width, not whole and row == len(rows) - 1)
    flat, starts = trim_cells(cells.flatten()), np.arange(len(rows)) * width
    return [
        cast_cells(flat.take(starts + at), lines, attribute, name)
        for at, attribute in enumerate(attributes)
    ]


def count_error(name: str, line: int, count: int, width: int, last: bool) -> InputError:
    found = f"has {count:,} of {width:,} values" if count else "leaves a quote open"
    if last and count < width:
        return truncated(name, f"its last row, on line {line:,}, {found}")
    return InputError(
        f"{name}, line {line:,}: the row {found}. Give one value for each declared attribute, "
        "with ? where it is missing."
    )


def trim_cells(cells: Cells) -> Cells:
    return without(as_strings(cells), ["?", "<null>"])


def cast_cells(cells: Cells, lines: Sequence[int], attribute: Attribute, name: str) -> Cells:
    """Return trimmed cells as their attribute declares them: as numbers, or else as text."""
    if attribute.kind != "numeric":
        return cells
    cells = without(cells, MISSING)
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    row = int((~matches(cells, NUMBER) & np.asarray(cells.is_valid())).argmax())
    raise InputError(
        f"{name}, line {lines[row]:,}: {attribute.name!r} is declared numeric, but the value is "
        f"{quoted(cells[row])}. Correct it, or write ? if it is missing."
    )


def declared_text(attributes: Sequence[Attribute]) -> tuple[str, ...]:
    """Name the attributes that are categories or text. Those of 0 and 1 alone serve as numbers."""
    return tuple(
        attribute.name
        for attribute in attributes
        if attribute.kind == "text"
        or (attribute.kind == "nominal" and not set(attribute.values) <= {"0", "1"})
    )


def check_declared(cells: Cells, lines: Sequence[int], attribute: Attribute, name: str) -> None:
    """Refuse a class that the header does not list: a typo, or the end of a truncated file."""
    if attribute.kind == "nominal":
        known = {_comparable(value) for value in attribute.values}
        for value in cells.drop_null().unique().to_pylist():
            if value and _comparable(value) not in known:
                raise InputError(
                    f"{name}, line {lines[pc.index(cells, value).as_py()]:,}: {quoted(value)} is "
                    f"not among the declared values of {attribute.name!r}. Correct or declare it."
                )


def _comparable(value: str) -> str | float:
    return float(value) if re.fullmatch(NUMBER, value) else value.casefold()
