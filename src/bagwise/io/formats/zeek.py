"""Zeek's `http.log`, tab-separated or as JSON lines."""

import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bagwise.data.dataset import Dataset
from bagwise.data.json_node import LIST, Json
from bagwise.data.records import bags_from_records
from bagwise.errors import InputError
from bagwise.io.formats.json_text import json_values
from bagwise.io.formats.zeek_bags import read_traffic
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source, damaged, truncated
from bagwise.preprocessing.fields.column import Column

_COMMENTS = re.compile(rb"(?:#[^\n]*(?:\n\s*|$))+")
_DEFAULTS = {"separator": "\t", "set_separator": ",", "empty_field": "(empty)", "unset_field": "-"}
_LARGEST_LINE = 2**24


def read_zeek(source: Source, options: ReadOptions) -> Dataset:
    content = source.utf8().lstrip()
    content = re.sub(rb"(?<! ) +\n", b"\n", content) if b" \n" in content else content
    tabbed = content.startswith(b"#")
    log = _tabbed(content, source.name) if tabbed else _json(source)
    del content
    if not len(log):
        raise InputError(f"{source.name} has a header but no connections.")
    if not {"ts", "uri"} <= set(log.column_names):
        raise InputError(
            f"{source.name} is a Zeek log, but not http.log: it has no ts and uri fields. To learn "
            "from another log, have Zeek write it as JSON and name a field with --bag."
        )
    return read_traffic(log, options, source.name, "Zeek http.log" + ("" if tabbed else " (JSON)"))


def _tabbed(content: bytes, name: str) -> pa.Table:
    """Parse a tab-separated log as text. Rotated logs that were joined may differ in columns."""
    header, tables, stop = dict(_DEFAULTS), [], 0
    while comments := _COMMENTS.match(content, stop):
        start = comments.end()
        stop = content.find(b"\n#", start) + 1 or len(content)
        for line in comments.group().decode().splitlines():
            key, value = [*re.split(r"[ \t]|(?<=\w)(?=\W)", line[1:].strip(), maxsplit=1), ""][:2]
            header[key] = _unescape(value) if key == "separator" else value
        if stop > start:
            if "fields" not in header:
                raise InputError(f"{name} has no #fields line, so its columns are unknown.")
            tables.append(_section(content, start, stop, header, name))
    try:
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})
    except pa.ArrowException as error:
        raise damaged(name, "Zeek", "its headers give one field different types") from error


def _section(content: bytes, start: int, stop: int, header: dict[str, str], name: str) -> pa.Table:
    separator = header["separator"]
    if len(separator) != 1 or not separator.isascii() or separator in "\0\r\n":
        raise damaged(name, "Zeek", "its #separator is not one character")
    names = header["fields"].split(separator)
    types = dict(zip(names, header.get("types", "").split(separator), strict=False))
    uneven: list[csv.InvalidRow] = []

    def note(row: csv.InvalidRow) -> str:
        if row.text.strip():
            uneven.append(row)
        return "error" if uneven else "skip"

    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:stop]),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_LARGEST_LINE),
            csv.ParseOptions(delimiter=separator, quote_char=False, invalid_row_handler=note),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[header["unset_field"], ""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowException:
        # Arrow's message quotes the row, which may hold a password.
        if not uneven:
            raise damaged(name, "Zeek", f"a line is over {_LARGEST_LINE:,} bytes long") from None
        row = uneven[0]
        position = content.find(row.text.encode(), start)
        line = content.count(b"\n", 0, position) + 1
        fault = f"line {line:,} has {row.actual_columns} fields, and #fields names {len(names)}"
        last = not content[position + len(row.text.encode()) :].strip()
        raise (truncated(name, fault) if last else damaged(name, "Zeek", fault)) from None
    columns = zip(names, table.columns, strict=True)
    return pa.table(
        {n: _values(c.combine_chunks(), "[" in types.get(n, ""), header) for n, c in columns}
    )


def _values(cells: pa.Array, listed: bool, header: dict[str, str]) -> pa.Array:
    empty = pc.equal(cells, header["empty_field"])
    if not listed:
        return _unescape_cells(pc.if_else(empty, "", cells))
    lists = pc.split_pattern(pc.if_else(empty, None, cells), header["set_separator"] or ",")
    return pa.LargeListArray.from_arrays(lists.offsets, _unescape_cells(lists.values))


def _json(source: Source) -> pa.Table:
    values = json_values(source)
    try:
        records = Column.of(bags_from_records(values[0] if isinstance(values[0], list) else values))
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    assert isinstance(records.node, Json)
    names, columns = records.node.key_names(), {}
    for name, column in zip(names, records.fields(names), strict=True):
        if (column.types == LIST).any():
            offsets, items = column.items()
            cells = _unescape_cells(items.text.strings())
            columns[name] = pa.LargeListArray.from_arrays(offsets, cells)
        else:
            columns[name] = _unescape_cells(column.text.strings())
    return pa.table(columns)


def _unescape_cells(cells: pa.Array) -> pa.Array:
    r"""Undo the escapes, such as \x09, that Zeek writes for separators and unprintable bytes."""
    escaped = pc.match_substring(cells, "\\").fill_null(False)
    if not escaped.true_count:
        return cells
    plain = [_unescape(cell) for cell in cells.filter(escaped).to_pylist()]
    return pc.replace_with_mask(cells, escaped, pa.array(plain, cells.type))


def _unescape(cell: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 16)]) if match[1] else b"\\"

    return re.sub(rb"\\x([0-9a-fA-F]{2})|\\\\", byte, cell.encode()).decode(errors="replace")
