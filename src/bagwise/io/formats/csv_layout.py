"""Where the table is in a text file or a sheet: its separator, its header and its width.

Neither `csv.Sniffer` nor pandas does this: they go wrong on titles, notes and trailing separators.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from bagwise.errors import InputError
from bagwise.io.source import truncated
from bagwise.io.table.table import HEADERLESS, Table
from bagwise.preprocessing.parsing.cells import MISSING
from bagwise.preprocessing.parsing.names import folded
from bagwise.preprocessing.parsing.numbers import is_number

SAMPLE_ROWS = 200
MOST_CELL_CHARACTERS = 2**24
# A comma also stands in numbers and prose, so it loses a tie.
_SEPARATORS = "\t;|,"


class Row(NamedTuple):
    #: The lines that it starts and ends on, from 1.
    line: int
    last_line: int
    cells: list[str]

    @property
    def blank(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    separator: str
    #: A cell for each column, or `None` if the file starts with data.
    header: list[str] | None
    width: int
    #: The lines before the data, and those of them that are a title.
    skip: int
    title: int
    sample: list[Row]

    def names(self, wanted: Collection[str]) -> list[str]:
        """Return the header; with none, 1, 2, 3 if `wanted` has such, else label, bag, f1, f2."""
        if self.header:
            return self.header
        names = [str(at + 1) for at in range(self.width)]
        if self.width > 2 and not any(name.isdigit() for name in wanted):
            names = ["label", "bag", *(f"f{name}" for name in names[:-2])]
        trailing = not any(row.cells[-1].strip() for row in self.sample)
        return [*names[:-1], ""] if trailing else names

    def annotate(self, table: Table) -> Table:
        """Give a table the note on its title and, if it has no header, its label and bag."""
        if self.title:
            table.notes.insert(0, f"Skipped {self.title:,} line(s) of title above the table.")
        if self.header is None and table.names[:2] == ["label", "bag"]:
            table.format, table.label, table.bag = HEADERLESS, ("label",), ("bag",)
        return table


def rows_of(text: str, separator: str, name: str | None = None) -> Iterator[Row]:
    """Yield the rows that are not empty lines. Given the file's name, refuse an open quote."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for line in io.StringIO(text):
            yield line.strip(" \n") + "\n" if separator == " " else line
        ended = True

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if ended and name and reader.line_num == line:
                raise truncated(name, f"it ends inside quotes on line {line:,}")
            if ended and name:
                raise csv.Error
            if cells:
                yield Row(line, reader.line_num, cells)
            line = reader.line_num + 1
    except csv.Error:
        if name:
            raise open_quote(name, line) from None


def open_quote(name: str, line: int) -> InputError:
    """Return the error for a quote that is never closed."""
    return InputError(
        f'{name}, line {line:,}: a cell opens a quote (") and does not close it. Close the quote '
        "or remove it."
    )


def find_layout(text: str, name: str, wanted: Collection[str]) -> Layout:
    """Return the layout of a file that starts with `text`, whose header should have `wanted`."""
    lone = folded(text.partition("\n")[0]) in map(folded, wanted)  # the header of one column
    separator = "," if lone else _separator(text)
    return layout_of_rows(rows_of(text, separator), name, wanted, separator)


def layout_of_rows(
    rows: Iterable[Row], name: str, wanted: Collection[str], separator: str = ""
) -> Layout:
    """Find the header and the width of the table in the first of these rows."""
    rows = list(islice((row for row in rows if not row.blank), SAMPLE_ROWS))
    if not rows:
        raise InputError(f"{name} is empty: it holds nothing but separators.")
    at, headed = _first_row(rows, wanted)
    first = rows[at]
    if not headed:
        return Layout(separator, None, _width(rows[at:]), first.line - 1, at, rows[at:])
    sample, header = rows[at + 1 :], first.cells
    width = _width(sample) if sample else len(header)
    if width == len(header) + 1 and _starts_with_row_names(sample, width):
        header = ["", *header]
    elif not any("".join(row.cells[len(header) :]).strip() for row in sample):
        header = header + [""] * (width - len(header))
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    return Layout(separator, header, len(header), first.last_line, at, sample)


def _width(rows: list[Row]) -> int:
    """Return the usual number of cells. Titles and notes are narrower, and may be many."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] * min(width - 0.9, 3), width))


def _separator(text: str) -> str:
    """Return the separator that cuts the most rows into the same number of cells."""
    if declared := re.match(r'"?sep=([^\w"\n])"?\s', text):
        return declared[1]
    scores: dict[str, int] = {}
    for separator in _SEPARATORS + " ":
        rows = list(islice(rows_of(text, separator), 50)) if separator in text else []
        last = rows[-1].cells if rows else []
        if separator == " " and (scores or 2 * sum(map(is_number, last)) < len(last)):
            break
        if rows and (width := _width(rows)) > 1:
            trailing = any(len(row.cells) == width and not row.cells[-1] for row in rows)
            score = sum(width - trailing <= len(row.cells) <= width for row in rows)
            # Titles aside, a separator that is only in a few cells does not separate columns.
            if 2 * score >= len(rows) or len(rows[-1].cells) == width > 2:
                scores[separator] = score
    return max(scores, key=scores.__getitem__, default=",")


def _first_row(rows: list[Row], wanted: Collection[str]) -> tuple[int, bool]:
    """Return which row starts the table, and whether it is a header."""
    width = _width(rows)
    names = {folded(name) for name in wanted if not is_number(name)}
    found = []
    for at, row in enumerate(rows[:50] if names else []):
        found.append(len(names.intersection(map(folded, row.cells))))
        if found[-1] == len(names) and row.filled >= width - 1:
            return at, True
    if any(found):
        # A title may name a column too, but is not as wide as the header.
        return max(range(len(found)), key=lambda at: (found[at], rows[at].filled)), True
    wide = [
        at
        for at, row in enumerate(rows)
        if (len(row.cells) >= width - 1 and 2 * row.filled > min(width, rows[-1].filled + 1))
        or (len(row.cells) == width == 2 and not row.cells[0])  # a saved index and one column
    ]
    start = next((at for at in wide if not rows[at].cells[0].startswith("#")), 0)
    if _is_data(rows[start].cells, rows[-1].cells):
        commented = start and len(rows[start - 1].cells) == width == rows[start - 1].filled
        return (start - 1, True) if commented else (start, False)
    stop = start + 1
    while stop < len(rows) and not any(map(is_number, rows[stop].cells)):
        stop += 1
    if stop == len(rows):  # With no numbers anywhere, data looks like a header.
        return next((at for at in wide if len(rows[at].cells) >= width), start), True
    return max(range(start, stop), key=lambda at: rows[at].filled), True


def _is_data(cells: list[str], later: list[str]) -> bool:
    """Return whether a row is a label, a bag id and numbers, and not a header of numbers."""
    cells = [cell.strip() for cell in cells]
    counting = [str(at) for at in range(len(cells))]
    if len(cells) > 3 and cells in (counting, ["", *counting[:-1]]):
        return False
    if all(map(is_number, cells[:2])) and all(c in MISSING or re.search(r"\d", c) for c in cells):
        return True
    rest = cells[2:] or cells
    if not any(map(is_number, rest)) or not all(c in MISSING or is_number(c) for c in rest):
        return False
    if any(map(is_number, cells[:2])):
        return True
    # Two words, and then wavelengths or positions.
    steps = [float(cell) for cell in rest if re.fullmatch(r"\d+(\.\d*)?", cell)]
    rising = len(steps) == len(rest) > 2 and steps == sorted(set(steps))
    return not rising and not any(map(is_number, later[:2]))


def _starts_with_row_names(sample: list[Row], width: int) -> bool:
    """Return whether rows start with numbers that the header lacks, as R's `write.table` has."""
    firsts = [row.cells[0] for row in sample if len(row.cells) == width]
    counted = len(set(firsts)) == len(firsts) > 1 and all(map(str.isdigit, firsts))
    return counted and any(row.cells[-1].strip() for row in sample)
