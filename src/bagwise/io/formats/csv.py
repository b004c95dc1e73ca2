"""CSV, TSV and their kin.

Arrow parses the file straight to numbers if it can, since cells held as text take twice the memory.
Failing that it parses cells as text, to be typed later. It refuses rows of unequal length, so
failing that too the rows are first padded one by one.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice, takewhile

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from bagwise.data.strings import Cells, as_strings, is_text, mask, matches
from bagwise.errors import InputError
from bagwise.io.formats.csv_layout import Layout, Row, find_layout, open_quote, rows_of
from bagwise.io.source import HEAD_BYTES, Source, truncated
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import MISSING, without
from bagwise.preprocessing.parsing.names import find_all, is_unnamed
from bagwise.preprocessing.parsing.numbers import ZERO_PADDED, Numerals, number_pattern

MOST_LINE_BYTES = 2**25
_SAMPLE_CELLS = 20_000
_MOST_CODE_COLUMNS = 8
_Types = dict[str, pa.DataType]


def read_delimited(
    source: Source, text: Collection[str] | bool = (), decimal: str | None = None
) -> Table:
    """Read a table. The columns named in `text`, or all if it is true, are left as text."""
    wanted = () if isinstance(text, bool) else text
    start, whole = _read_start(source)
    layout = find_layout(start, source.name, wanted)
    names = header_names(layout.names(wanted), source.name)
    kept = set(names if text is True else find_all(wanted, names).values())
    if layout.header is None:
        kept |= set(names[:2])
    mark, types = _guess_types(layout, names, kept, decimal)
    # Arrow splits neither at runs of spaces nor before a quote that follows a space.
    awkward = layout.separator == " " or re.search(f'[{layout.separator}] +"', start)
    parsed = None if awkward or not layout.sample else _parse(source, layout, types, mark)
    notes: list[str] = []
    if parsed is None or _spans_lines(parsed) or (whole and start.count('"') % 2):
        parsed = _parse_padded(source, layout, names, notes)

    def locate(record: int) -> str:
        row = next(islice(_body(source.text(), source.name, layout), record, None), None)
        return f"line {row.line:,}" if row else f"row {record + 1:,}"

    def parse_as_text() -> dict[str, Cells]:
        again = _parse(source, layout, dict.fromkeys(names, pa.large_string()), None)
        assert again is not None
        return dict(zip(names, again.columns, strict=True))

    def keep_text() -> Callable[[], dict[str, Cells]]:
        nonlocal source
        if source.path is not None:  # The file may be gone by the time that a model asks.
            source = Source(source.name, data=source.path.read_bytes())
        return cache(parse_as_text)

    columns = dict(zip(names, parsed.columns, strict=True))
    decimals = {name: mark for name in names if mark and not is_text(columns[name])}
    format = "TSV" if layout.separator == "\t" else "CSV"
    table = Table(source.name, format, columns, locate, decimals=decimals, notes=notes)
    table.usual_mark = None if layout.separator == ";" else "."
    table.keep_text = None if all(map(is_text, parsed.columns)) else keep_text
    return layout.annotate(table)


def _read_start(source: Source) -> tuple[str, bool]:
    """Return the first whole lines, and whether they are all that there is."""
    size = HEAD_BYTES
    while True:
        text, whole = source.text(size), len(source.read(size)) < size
        if whole or text.count("\n") >= 50 or (size >= MOST_LINE_BYTES and "\n" in text):
            return text, whole
        if size >= MOST_LINE_BYTES:
            raise InputError(
                f"{source.name} is not a table: its first line is longer than the limit of "
                f"{MOST_LINE_BYTES // 2**20} MB."
            )
        size *= 8


def _guess_types(
    layout: Layout, names: list[str], kept: set[str], decimal: str | None
) -> tuple[str | None, _Types]:
    """Return the decimal mark that the first rows show, and the type to try for each column."""
    rows = [row.cells for row in layout.sample if len(row.cells) == len(names)]
    rows = rows[: max(5, _SAMPLE_CELLS // len(names))]
    cells = without(as_strings(pa.array(chain.from_iterable(rows), pa.string())), MISSING)
    empty = mask(cells.is_null()).reshape(len(rows), len(names))

    def fit(pattern: str) -> np.ndarray:
        return (matches(cells, pattern).reshape(empty.shape) | empty).all(axis=0)

    fits = {mark: fit(number_pattern(mark)) for mark in ".,"}
    numeric = (fits["."] | fits[","]) & ~empty.all(axis=0) & [name not in kept for name in names]
    shown = Numerals.of(cells.filter(np.tile(numeric, len(rows)))).evidence.shown
    mark = decimal or (shown.pop() if len(shown) == 1 else None)
    # Until the mark is known, 1.234 must stay text: it fails as an integer.
    numeric &= fits[mark] if mark else fit(r"-?\d+")
    # Digits of one length may be codes, whose leading zeros come later. Many such are measurements.
    even = numeric & (fit(r"\d{4}") | fit(r"\d{5}") | fit(r"\d{6}"))
    numeric &= ~even | (even.sum() > _MOST_CODE_COLUMNS)
    numeric &= ~matches(cells, ZERO_PADDED).reshape(empty.shape).any(axis=0)
    number = pa.float64() if mark else pa.int64()
    return mark, {n: number if numeric[at] else pa.large_string() for at, n in enumerate(names)}


def _parse(source: Source, layout: Layout, types: _Types, mark: str | None) -> pa.Table | None:
    """Parse to these types, or else to text. Return `None` if Arrow can do neither."""
    if b"\0" in source.head:  # Arrow could take UTF-16 for UTF-8
        source = Source(source.name, data=source.utf8())
    in_memory = source.path is None or source.zipped
    stream = pa.BufferReader(source.read()) if in_memory else pa.OSFile(str(source.path))
    with suppress(pa.ArrowInvalid), stream:
        return _read_with_arrow(stream, types, layout.separator, layout.skip, mark)
    stream, types = pa.BufferReader(source.utf8()), dict.fromkeys(types, pa.large_string())
    with suppress(pa.ArrowInvalid):
        return _read_with_arrow(stream, types, layout.separator, layout.skip, mark)
    return None


def _read_with_arrow(
    stream: pa.NativeFile, types: _Types, sep: str, skip: int, mark: str | None, block: int = 0
) -> pa.Table:
    # Each block holds a chunk of every column, so a wide table needs large blocks.
    block = min(max(block, 2**20, len(types) * 2**13), 2**30)
    return arrow_csv.read_csv(
        stream,
        arrow_csv.ReadOptions(column_names=list(types), skip_rows=skip, block_size=block),
        arrow_csv.ParseOptions(delimiter=sep, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=types, null_values=list(MISSING), decimal_point=mark or "."
        ),
    )


def _spans_lines(parsed: pa.Table) -> bool:
    """Return whether a cell holds a line end. Arrow does not mind a quote that is left open."""
    chunks = (chunk for column in parsed.columns if is_text(column) for chunk in column.chunks)
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)
    return any(b"\n" in content or b"\r" in content for content in contents)


def _body(text: str, name: str, layout: Layout) -> Iterator[Row]:
    return (row for row in rows_of(text, layout.separator, name) if row.line > layout.skip)


def _parse_padded(source: Source, layout: Layout, names: list[str], notes: list[str]) -> pa.Table:
    """Give every row the header's width, or say which row cannot have it."""
    text, width = source.text(), len(names)
    needed = width - len(list(takewhile(is_unnamed, names[::-1])))
    padded = io.StringIO()
    write = csv.writer(padded).writerow
    longest, remarks, rows = 0, [], _body(text, source.name, layout)
    for row in rows:
        cells = row.cells
        if row.last_line > row.line and _swallows_rows(row, layout):
            raise open_quote(source.name, row.line)
        if not needed <= len(cells) <= width and not row.blank:
            if cells[0].startswith("#") or (len(cells) == 1 < needed and " " in cells[0].strip()):
                remarks.append(row.line)
                cells = []
            elif len(cells) < needed or "".join(cells[width:]).strip():
                cut = next(rows, None) is None and not text.endswith("\n")
                raise _ragged(source.name, row, needed, layout.separator, cut)
        longest = max(longest, write(cells[:width] + [""] * (width - len(cells))))
    if remarks:
        notes.append(f"Skipped {len(remarks):,} line(s) of remarks, from line {remarks[0]:,}.")
    types = dict.fromkeys(names, pa.large_string())
    if not longest:
        return pa.schema(types).empty_table()
    stream = pa.BufferReader(padded.getvalue().encode())
    return _read_with_arrow(stream, types, sep=",", skip=0, mark=None, block=8 * longest)


def _swallows_rows(row: Row, layout: Layout) -> bool:
    """Return whether a quoted cell runs over lines that are all rows, as between stray quotes."""
    for at, cell in enumerate(row.cells):
        counts = [line.count(layout.separator) for line in cell.splitlines()]
        whole = [layout.width - 1 - at, *[layout.width - 1] * (len(counts) - 2)]
        if layout.width > 2 and len(counts) > 1 and counts == [*whole, at]:
            return True
    return False


def _ragged(name: str, row: Row, width: int, separator: str, cut: bool) -> InputError:
    count = len(row.cells)
    if cut and count < width:
        return truncated(name, f"line {row.line:,} ends after {count:,} of {width:,} cells")
    fix = (
        f"Put quotes around any cell that holds {separator!r}, such as a number or a name."
        if count > width
        else "Give the row a cell for each column, empty where the value is missing."
    )
    return InputError(
        f"{name}, line {row.line:,}: the row has {count:,} cell(s), but the table has {width:,} "
        f"columns. {fix}"
    )
