"""CSV, TSV and their kin.

Arrow parses the file as it stands, straight to numbers, if it can. Failing that it parses cells as
text, to be typed later, and failing that the rows are first squared up one by one.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice, takewhile

import pyarrow as pa
from pyarrow import csv as arrow_csv

from bagwise.errors import InputError
from bagwise.io.formats.csv_layout import Layout, Row, find_layout, open_quote, rows_of
from bagwise.io.source import HEAD_BYTES, Source, decoded, truncated
from bagwise.io.table.cells import MISSING_NUMBERS, is_text
from bagwise.io.table.names import find_all, header_names, is_unnamed
from bagwise.io.table.numbers import marks_shown
from bagwise.io.table.table import Table

HEADERLESS = "label-bag CSV"
MOST_LINE_BYTES = 2**25
_SAMPLE_CELLS = 20_000
_MISSING = frozenset(MISSING_NUMBERS)


def read_delimited(
    source: Source,
    text: Collection[str] | bool = (),
    decimal: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read a table. The columns named in `text`, or all if it is true, are left as text."""
    wanted = () if isinstance(text, bool) else text
    start, whole = _start(source)
    layout = find_layout(start, source.name, wanted, separator)
    names = header_names(layout.header or _positions(layout, wanted), source.name)
    kept = set(names if text is True else find_all(wanted, names).values())
    if layout.header is None:
        kept |= set(names[:2])
    mark, types = _types(layout, names, kept, decimal)
    # Arrow splits neither at runs of spaces nor before a quote that follows a space.
    awkward = layout.separator == " " or re.search(f'[{layout.separator}] +"', start)
    parsed = None if awkward or not layout.sample else _parse(source, layout, types, mark)
    notes = [f"Skipped {layout.title:,} line(s) of title above the table."] if layout.title else []
    if parsed is None or _spans_lines(parsed) or (whole and start.count('"') % 2):
        parsed = _parse_squared(source, layout, names, notes)

    def locate(record: int) -> str:
        row = next(islice(_body(source, layout), record, None), None)
        return f"line {row.line:,}" if row else f"row {record + 1:,}"

    table = Table(
        source.name,
        {"\t": "TSV"}.get(layout.separator, "CSV"),
        dict(zip(names, parsed.columns, strict=True)),
        locate,
        marks={mark} if mark and pa.float64() in parsed.schema.types else set(),
        usual_mark=None if layout.separator == ";" else ".",
        notes=notes,
    )
    if layout.header is None and names[:2] == ["label", "bag"]:
        table.format, table.label, table.bag = HEADERLESS, ("label",), ("bag",)
    return table


def _start(source: Source) -> tuple[str, bool]:
    """The first whole lines, and whether they are all that there is."""
    size, data = HEAD_BYTES, source.head
    while len(data) == size and max(data.count(b"\n"), data.count(b"\r")) < 50:
        if size >= MOST_LINE_BYTES:
            if b"\n" in data or b"\r" in data:
                break
            raise InputError(
                f"{source.name} is not a table: its first line is longer than the limit of "
                f"{MOST_LINE_BYTES // 2**20} MB."
            )
        size *= 8
        data = source.read(size)
    if len(data) < size:
        return decoded(data), True
    # Never inside a character: a newline is one byte in UTF-8, and two in UTF-16.
    end = max(data.rfind(b"\n"), data.rfind(b"\r"))
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return decoded(data[: end - end % 2 if wide else end]), False


def _positions(layout: Layout, wanted: Collection[str]) -> list[str]:
    """Names for a file with no header: 1, 2, 3 if the caller uses such, else the field's layout."""
    names = [str(at + 1) for at in range(layout.width)]
    if layout.width > 2 and not any(name.isdigit() for name in wanted):
        names = ["label", "bag", *(f"f{name}" for name in names[:-2])]
    trailing = not any(row.cells[-1].strip() for row in layout.sample)
    return [*names[:-1], ""] if trailing else names


def _types(
    layout: Layout, names: list[str], kept: set[str], decimal: str | None
) -> tuple[str | None, dict[str, pa.DataType]]:
    """The decimal mark that the first rows show, and the type to try for each column."""
    rows = [row.cells for row in layout.sample if len(row.cells) == len(names)]
    rows = rows[: max(5, _SAMPLE_CELLS // len(names))]
    cells = {
        name: [cell for cell in map(str.strip, column) if cell not in _MISSING]
        for name, *column in zip(names, *rows, strict=True)
        if name not in kept
    }
    plain = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", re.ASCII).fullmatch
    cells = {name: column for name, column in cells.items() if column and all(map(plain, column))}
    marks = {decimal} if decimal else marks_shown(c for column in cells.values() for c in column)
    mark = marks.pop() if len(marks) == 1 else None
    # Until the mark is known, 1.234 must stay text: it fails as an integer.
    number, other = (pa.float64(), "[.,]".replace(mark, "")) if mark else (pa.int64(), "[.,eE+]")
    numeric = {name for name, column in cells.items() if not re.search(other, "".join(column))}
    return mark, {name: number if name in numeric else pa.large_string() for name in names}


def _parse(
    source: Source, layout: Layout, types: dict[str, pa.DataType], mark: str | None
) -> pa.Table | None:
    if source.head.startswith((b"\xff\xfe", b"\xfe\xff")):
        source = Source(source.name, data=source.text().encode())
    for attempt in (types, dict.fromkeys(types, pa.large_string())):
        with suppress(pa.ArrowInvalid), _stream(source) as stream:
            return _arrow(stream, layout, attempt, mark, layout.separator, layout.skip)
    return None


def _stream(source: Source) -> pa.NativeFile:
    if source.path is None or source.zipped:
        return pa.BufferReader(source.read())
    return pa.OSFile(str(source.path))


def _arrow(
    stream: pa.NativeFile,
    layout: Layout,
    types: dict[str, pa.DataType],
    mark: str | None,
    separator: str,
    skip: int,
    block: int = 0,
) -> pa.Table:
    # Each block holds a chunk of every column, so a wide table needs large blocks.
    block = min(max(block, 2**20, layout.width * 2**13), 2**30)
    return arrow_csv.read_csv(
        stream,
        arrow_csv.ReadOptions(column_names=list(types), skip_rows=skip, block_size=block),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            column_types=types, null_values=MISSING_NUMBERS, decimal_point=mark or "."
        ),
    )


def _spans_lines(parsed: pa.Table) -> bool:
    """Whether a cell holds a line end. It may be a quote left open, which Arrow does not mind."""
    chunks = (chunk for column in parsed.columns if is_text(column) for chunk in column.chunks)
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in chunks)
    return any(b"\n" in content or b"\r" in content for content in contents)


def _body(source: Source, layout: Layout, text: str | None = None) -> Iterator[Row]:
    rows = rows_of(source.text() if text is None else text, layout.separator, source.name)
    return (row for row in rows if row.line > layout.skip)


def _parse_squared(source: Source, layout: Layout, names: list[str], notes: list[str]) -> pa.Table:
    """Give every row the header's width, or say which row cannot have it."""
    text, width = source.text(), len(names)
    needed = width - len(list(takewhile(is_unnamed, names[::-1])))
    squared = io.StringIO()
    write: Callable[[list[str]], int] = csv.writer(squared).writerow
    longest, remarks, rows = 0, [], _body(source, layout, text)
    for row in rows:
        cells = row.cells
        if row.last_line > row.line and _swallows_rows(row, layout):
            raise open_quote(source.name, row.line)
        if not needed <= len(cells) <= width and not row.blank:
            if cells[0].startswith("#") or (len(cells) == 1 < needed and " " in cells[0].strip()):
                remarks.append(row.line)
                cells = []
            elif len(cells) < needed or "".join(cells[width:]).strip():
                cut = next(rows, None) is None and not text.endswith(("\n", "\r"))
                raise _ragged(source.name, row, needed, layout.separator, cut)
        longest = max(longest, write(cells[:width] + [""] * (width - len(cells))))
    if remarks:
        notes.append(f"Skipped {len(remarks):,} line(s) of remarks, from line {remarks[0]:,}.")
    types = dict.fromkeys(names, pa.large_string())
    if not longest:
        return pa.schema(types).empty_table()
    stream = pa.BufferReader(squared.getvalue().encode())
    return _arrow(stream, layout, types, None, ",", 0, block=8 * longest)


def _swallows_rows(row: Row, layout: Layout) -> bool:
    """Whether a quoted cell runs over lines that are all rows, as between two stray quotes."""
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
