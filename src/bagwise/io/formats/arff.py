"""ARFF: Weka's relational form, with Mulan's label file, and the flat form that KEEL uses.

`scipy.io.arff` is not used: it cannot read KEEL's files or string attributes, and names no line.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from bagwise.data.strings import Cells
from bagwise.errors import InputError, listed
from bagwise.io.formats.declared import (
    NAME,
    Attribute,
    cast_cells,
    check_declared,
    count_error,
    declared_text,
    parse_columns,
    split_cells,
    trim_cells,
    unquote,
)
from bagwise.io.source import Source, truncated
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import quoted
from bagwise.preprocessing.parsing.names import find_all

_ATTRIBUTE = re.compile(rf"@attribute\s+({NAME})\s*(.+)", re.IGNORECASE)
_KINDS = {"numeric": "numeric", "real": "numeric", "integer": "numeric"}
_KINDS |= {"string": "text", "date": "text", "relational": "relational"}
_WEIGHT = re.compile(r",\s*\{[^{},]*\}$")

Lines = Iterator[tuple[int, str]]


@dataclass
class _Header:
    attributes: list[Attribute] = field(default_factory=list)
    #: KEEL's lists of the attributes to use and to predict.
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def read_arff(source: Source) -> Table:
    name = source.name
    remaining = ((at, line) for at, line in source.lines() if line[0] != "%")
    header = _parse_header(remaining, name)
    lines, rows, weighted = [], [], False
    for at, line in remaining:
        if line[0] == "{":
            raise _sparse_error(name, at)
        if line[-1] == "}" and (weight := _WEIGHT.search(line)):
            line, weighted = line[: weight.start()], True
        lines.append(at)
        rows.append(line)
    if not rows:
        raise InputError(f"{name} has a header but no rows. Check the step that wrote it.")
    nested = [each for each in header.attributes if each.kind == "relational"]
    if len(nested) > 1:
        raise InputError(f"{name} has several relational attributes. Keep one list of instances.")
    labels = _find_labels(source, header)
    table = (_read_relational if nested else _read_flat)(rows, lines, header, labels, name)
    table.label = labels
    if weighted:
        table.notes.append("The file's weights, in braces at the ends of its rows, are not used.")
    return table


def _parse_header(lines: Lines, name: str) -> _Header:
    header = _Header()
    outer: list[Attribute] | None = None
    for at, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword == "@data" and outer is None and len(header.attributes) > 1:
            return header
        if keyword == "@attribute" and (attribute := _parse_attribute(line)):
            header.attributes.append(attribute)
            if attribute.kind == "relational" and outer is not None:
                raise InputError(f"{name}, line {at:,}: relational attributes may not nest.")
            if attribute.kind == "relational":
                outer, header.attributes = header.attributes, []
        elif keyword == "@end" and outer is not None and header.attributes:
            outer[-1] = replace(outer[-1], inner=tuple(header.attributes))
            header.attributes, outer = outer, None
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            names = [cell.strip() for cell in split_cells(line[len(keyword) :]) or []]
            (header.inputs if keyword.startswith("@i") else header.outputs).extend(names)
        elif keyword != "@relation" and next(lines, None):
            raise InputError(
                f"{name}, line {at:,}: {quoted(line)} does not fit here in an ARFF header, which "
                "is @relation, an '@attribute NAME TYPE' for each column, and then @data."
            )
    raise truncated(name, "it ends before its @data line")


def _parse_attribute(line: str) -> Attribute | None:
    if not (found := _ATTRIBUTE.fullmatch(line)):
        return None
    name, kind = " ".join(unquote(found[1]).split()), found[2]
    if kind.startswith("{") and "}" in kind:
        values = split_cells(kind[1 : kind.rindex("}")]) or []
        return Attribute(name, "nominal", tuple(value.strip() for value in values))
    word = re.split(r"[^a-z]", kind.lower(), maxsplit=1)[0]
    return Attribute(name, _KINDS[word]) if word in _KINDS and name else None


def _find_labels(source: Source, header: _Header) -> tuple[str, ...]:
    """Return the labels that KEEL or Mulan name, else all 0/1 after the bag, else the last."""
    names, named, where = [each.name for each in header.attributes], header.outputs, source
    if not named and (mulan := source.beside(".xml")):
        tags = re.findall(r"""<(?:\w+:)?label\s+name\s*=\s*("[^"]*"|'[^']*')""", mulan.text())
        named, where = [html.unescape(tag[1:-1]) for tag in tags], mulan
    if named:
        found = find_all(named, names)
        if unknown := [name for name in named if name not in found]:
            raise InputError(
                f"{where.name} names the label(s) {listed(unknown)}, which the header of "
                f"{source.name} does not declare."
            )
        return tuple(name for name in names if name in found.values())
    kinds = [each.kind for each in header.attributes]
    after = header.attributes[kinds.index("relational") + 1 :] if "relational" in kinds else None
    if after is not None and all(set(each.values) == {"0", "1"} for each in after):
        return tuple(each.name for each in after)
    return (names[-1],)


def _read_flat(
    rows: list[str], lines: list[int], header: _Header, labels: tuple[str, ...], name: str
) -> Table:
    """Read rows that are each an instance, with the bag first and the class last."""
    first, *others = header.attributes
    is_bag = first.kind != "numeric" or re.search(r"(?i)bag|(\b|_)id$", first.name)
    attributes = [replace(first, kind="text") if is_bag else first, *others]
    names = header_names((each.name for each in attributes), name)
    columns = dict(zip(names, parse_columns(rows, lines, attributes, name), strict=True))
    for each in attributes:
        if each.name in labels:
            check_declared(columns[each.name], lines, each, name)
    used = set(find_all(header.inputs, names).values()) or set(names)
    return Table(
        name,
        "KEEL" if header.inputs or header.outputs else "ARFF",
        columns,
        lambda record: f"line {lines[record]:,}",
        bag=(first.name,) if is_bag else (),
        text=declared_text(attributes),
        ignored={other: "is not among the file's @inputs" for other in names if other not in used},
    )


def _read_relational(
    rows: list[str], lines: list[int], header: _Header, labels: tuple[str, ...], name: str
) -> Table:
    """Read rows that are each a bag, whose instances are the lines of one quoted value."""
    attributes, cells = header.attributes, []
    for line, row in zip(lines, rows, strict=True):
        cells.append(split_cells(row) or [])
        if len(cells[-1]) != len(attributes):
            raise count_error(name, line, len(cells[-1]), len(attributes), line == lines[-1])
    outer = dict(zip(attributes, zip(*cells, strict=True), strict=False))
    header_names((each.name for each in attributes), name)
    relation = next(each for each in attributes if each.kind == "relational")
    instances, owners, empty = _split_instances(
        outer.pop(relation), len(relation.inner), lines, name
    )
    if attributes[0] is relation:
        outer = {Attribute("bag number", "text"): tuple(map(str, range(1, len(rows) + 1)))} | outer
    key = next(iter(outer))
    _refuse_repeats(outer[key], lines, name)
    columns: list[Cells] = []
    for each, values in outer.items():
        kind = replace(each, kind="text") if each is key else each
        column = cast_cells(trim_cells(pa.array(values, pa.large_string())), lines, kind, name)
        if each.name in labels:
            check_declared(column, lines, each, name)
        columns.append(column.take(owners))
    places = [lines[owner] for owner in owners]
    columns += parse_columns(instances, places, relation.inner, name, whole=True)
    described = [*outer, *relation.inner]
    return Table(
        name,
        "relational ARFF",
        dict(zip(header_names((each.name for each in described), name), columns, strict=True)),
        lambda record: f"line {places[record]:,}",
        bag=(key.name,),
        text=declared_text(described),
        hollow=empty,
    )


def _split_instances(
    bags: tuple[str, ...], width: int, lines: list[int], name: str
) -> tuple[list[str], np.ndarray, tuple[int, ...]]:
    """Return every instance's row, its bag, and the placeholder rows of empty bags."""
    rows: list[str] = []
    sizes, placeholders = [], []
    for line, bag in zip(lines, bags, strict=True):
        if bag.lstrip().startswith("{"):
            raise _sparse_error(name, line)
        own = [] if bag.strip() == "?" else [row for row in bag.split("\n") if row.strip()]
        if not own:
            placeholders.append(len(rows))
        rows += own or [",".join("?" * width)]
        sizes.append(len(own) or 1)
    return rows, np.repeat(np.arange(len(bags)), sizes), tuple(placeholders)


def _refuse_repeats(ids: tuple[str, ...], lines: list[int], name: str) -> None:
    seen: dict[str, int] = {}
    for line, bag in zip(lines, map(str.strip, ids), strict=True):
        if bag in ("", "?"):
            raise InputError(f"{name}, line {line:,}: the bag has no id. Give it one.")
        if seen.setdefault(bag, line) != line:
            raise InputError(
                f"{name}, line {line:,}: the bag id {quoted(bag)} is also on line {seen[bag]:,}. "
                "Give each bag an id of its own."
            )


def _sparse_error(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line:,}: this is sparse ARFF, which bagwise does not read. Write every "
        "value (Weka's SparseToNonSparse filter does), or save the data as svmlight."
    )
