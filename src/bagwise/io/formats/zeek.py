"""Zeek's logs: tab-separated, as `zeek-cut` writes them, or as JSON lines."""

import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bagwise.data.dataset import Dataset
from bagwise.data.json_node import LIST, OBJECT, STRING, Json
from bagwise.data.records import bags_from_records
from bagwise.errors import InputError
from bagwise.io.formats.json import read_records
from bagwise.io.formats.json_text import json_values
from bagwise.io.formats.zeek_bags import read_traffic
from bagwise.io.formats.zeek_tables import read_log
from bagwise.io.options import ReadOptions
from bagwise.io.source import HEAD_BYTES, Source, damaged, truncated
from bagwise.preprocessing.fields.column import Column

_COMMENTS = re.compile(rb"(?:#[^\n]*(?:\n\s*|$))+")
_DEFAULTS = {"separator": "\t", "set_separator": ",", "empty_field": "(empty)", "unset_field": "-"}
_LARGEST_LINE = 2**24
_HTTP_JSON = re.compile(r'[^}]*"(uri|request_body_len)"\s*:')
#: The fields of http.log that are lists, for a log that does not give its types.
_LISTS = re.compile(r"tags|proxied|(orig|resp)_(fuids|filenames|mime_types)")


def read_zeek(source: Source, options: ReadOptions) -> Dataset:
    tabbed = not source.head_text.lstrip().startswith(("{", "["))
    other_json = not tabbed and not _HTTP_JSON.match(source.head_text)
    # Without --bag each JSON record is a bag, and a model of records has no columns.
    if other_json and (not options.bag or (options.for_model and not options.columns)):
        return read_records(source, options)
    log, types = _tabbed(source) if tabbed else _json(source)
    if other_json and "record" in types.values():  # more than Zeek writes, which no table holds
        return read_records(source, options)
    if not len(log):
        raise InputError(f"{source.name} has a header but no connections.")
    roles = ("bag", "group", "keep", "drop", "text")
    spelt: dict[str, Any] = {role: tuple(map(_respell, getattr(options, role))) for role in roles}
    options = replace(options, **spelt)
    # sip.log has a uri too. A model that names its columns was trained on a table.
    names = set(log.column_names)
    if not {"ts", "uri"} <= names or "call_id" in names or options.columns:
        return read_log(log, types, options, source.name)
    return read_traffic(log, options, source.name, "Zeek http.log" + ("" if tabbed else " (JSON)"))


def _respell(field: str) -> str:
    """Return `id.orig_h` for `id_orig_h`, as Zeek writes it with another scope separator."""
    return re.sub(r"^id_(?=(orig|resp)_[hp]$)", "id.", field)


def _mark_headers(content: bytes) -> tuple[bytes, str]:
    """Turn plain header rows, as `zeek-cut -m` and `-M` write, into #fields lines."""
    start = re.match(rb"[^\t,;|\n]*(.?)", content)
    assert start is not None
    marked = b"#fields " + content.replace(b"\n" + start[0], b"\n#fields " + start[0])
    return marked, start[1].decode("latin-1")


def _tabbed(source: Source) -> tuple[pa.Table, dict[str, str]]:
    """Return a log's cells as text, and its fields' types. Joined logs may differ in columns."""
    name, content = source.name, source.utf8().lstrip()
    content = re.sub(rb"(?<! ) +\n", b"\n", content) if b" \n" in content else content
    header, tables, stop = dict(_DEFAULTS), [], 0
    types: dict[str, str] = {}
    if not content.startswith(b"#"):
        content, header["separator"] = _mark_headers(content)
    # The labelled logs of IoT-23 put three spaces before each field that was added.
    if re.search(rb"\n#fields\t.*\w {3}\w", content[:HEAD_BYTES]):
        content = content.replace(b"   ", b"\t")
    while comments := _COMMENTS.match(content, stop):
        start = comments.end()
        stop = content.find(b"\n#", start) + 1 or len(content)
        for line in comments.group().decode().splitlines():
            key, value = [*re.split(r"[ \t]|(?<=\w)(?=\W)", line[1:].strip(), maxsplit=1), ""][:2]
            if key != "separator":
                value = value.removeprefix(header["separator"])
            if key == "fields":
                header.pop("types", None)
            header[key] = _unescape(value) if key == "separator" else value
        if stop > start:
            if "fields" not in header:
                raise InputError(f"{name} has no #fields line, so its columns are unknown.")
            tables.append(_section(content, start, stop, header, name))
            types |= _types(header)
    try:
        return pa.concat_tables(tables or [pa.table({})], promote_options="default"), types
    except pa.ArrowException as error:
        raise damaged(name, "Zeek", "its headers give one field different types") from error


def _names(header: dict[str, str]) -> list[str]:
    return [_respell(field.strip()) for field in header["fields"].split(header["separator"])]


def _types(header: dict[str, str]) -> dict[str, str]:
    if "types" not in header:
        return dict.fromkeys(filter(_LISTS.fullmatch, _names(header)), "vector[string]")
    return dict(zip(_names(header), header["types"].split(header["separator"]), strict=False))


def _section(content: bytes, start: int, stop: int, header: dict[str, str], name: str) -> pa.Table:
    separator = header["separator"]
    if len(separator) != 1 or not separator.isascii() or separator in "\0\r\n":
        raise damaged(name, "Zeek", "its #separator is not one character")
    names, types = _names(header), _types(header)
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
        fault = f"line {line:,} has {row.actual_columns} fields, and the header names {len(names)}"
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


def _json(source: Source) -> tuple[pa.Table, dict[str, str]]:
    """Return a log's values as text, and the types of the fields that are text or records."""
    values = json_values(source)
    try:
        records = Column.of(bags_from_records(values[0] if isinstance(values[0], list) else values))
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    assert isinstance(records.node, Json)
    names, columns, types = records.node.key_names(), {}, {}
    for name, column in zip(map(_respell, names), records.fields(names), strict=True):
        items = column
        if (column.types == LIST).any():
            offsets, items = column.items()
            cells = _unescape_cells(items.text.strings())
            columns[name] = pa.LargeListArray.from_arrays(offsets, cells)
        else:
            columns[name] = _unescape_cells(column.text.strings())
        if (items.types == OBJECT).any():
            types[name] = "record"
        elif (items.types == STRING).any():
            types[name] = "string"
    return pa.table(columns), types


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
