"""ARFF: Weka's relational form, with Mulan's label file, and the flat form that KEEL uses.

`scipy.io.arff` is not used: it cannot read KEEL's files or string attributes, and names no line.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from bagwise.errors import InputError, listed
from bagwise.io.formats import declared
from bagwise.io.formats.arff_rows import RowParser, split_tokens
from bagwise.io.formats.declared import Attribute, make_table, split_cells, unquote
from bagwise.io.source import Source, truncated
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import quoted
from bagwise.preprocessing.parsing.names import find_all

_ATTRIBUTE = re.compile(rf"@attribute\s+({declared.NAME})\s*(.+)", re.IGNORECASE)
_KINDS = {"numeric": "numeric", "real": "numeric", "integer": "numeric"}
_KINDS |= {"string": "text", "date": "text", "relational": "relational"}


@dataclass
class Header:
    """What an ARFF file declares before its rows."""

    attributes: list[Attribute] = field(default_factory=list)
    #: The attributes of the instances in a relational attribute.
    inner: list[Attribute] = field(default_factory=list)
    #: KEEL's lists of the attributes to use and to predict.
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    labels: tuple[str, ...] = ()


def read_arff(source: Source) -> Table:
    return parse_table(*read_header(source), RowParser(source.name))


def read_header(source: Source) -> tuple[Header, Iterator[tuple[int, str]]]:
    """Return a file's header, and the number and text of each row after it."""
    remaining = ((at, line) for at, line in source.lines() if line[0] != "%")
    header = _parse_header(remaining, source.name)
    if sum(each.kind == "relational" for each in header.attributes) > 1:
        raise InputError(
            f"{source.name} has several relational attributes. Keep one list of instances."
        )
    header.labels = _find_labels(source, header)
    return header, remaining


def parse_table(header: Header, numbered: Iterator[tuple[int, str]], parser: RowParser) -> Table:
    """Return a table with a row for each instance."""
    if not (rows := dict(numbered)):
        raise InputError(f"{parser.name} has a header but no rows. Check the step that wrote it.")
    read = _read_relational if header.inner else _read_flat
    table = read(list(rows.values()), list(rows), header, parser)
    if parser.weighted:
        table.notes.append("The file's weights, in braces at the ends of its rows, are not used.")
    return table


def _parse_header(lines: Iterator[tuple[int, str]], name: str) -> Header:
    header = Header()
    outer: list[Attribute] | None = None
    for at, line in lines:
        keyword = line.split(maxsplit=1)[0].partition("%")[0].lower()
        if keyword == "@data" and outer is None:
            if not header.attributes:
                raise InputError(f"{name} declares no @attribute before its @data line.")
            # Weka keeps the names of the instances' attributes apart from those of the bag's.
            taken = {each.name for each in header.attributes if each.kind != "relational"}
            header.inner = [
                replace(each, name=f"instance {each.name}") if each.name in taken else each
                for each in header.inner
            ]
            return header
        if keyword == "@attribute" and (attribute := _parse_attribute(line)):
            header.attributes.append(attribute)
            if attribute.kind == "relational" and outer is not None:
                raise InputError(f"{name}, line {at:,}: relational attributes may not nest.")
            if attribute.kind == "relational":
                outer, header.attributes = header.attributes, []
        elif keyword == "@end" and outer is not None and header.attributes:
            header.inner, header.attributes, outer = header.attributes, outer, None
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            names = [cell.strip() for cell in split_cells(line[len(keyword) :])]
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
    if kind.startswith("{"):
        return (
            None
            if (values := _parse_categories(kind)) is None
            else Attribute(name, "nominal", values)
        )
    word = re.split(r"[^a-z]", kind.lower(), maxsplit=1)[0]
    dates = unquote("".join(split_tokens(kind)[1:2])) if word == "date" else ""
    return Attribute(name, _KINDS[word], dates=dates) if word in _KINDS and name else None


def _parse_categories(text: str) -> tuple[str, ...] | None:
    """Return the values in braces. Commas part them, or else white space does."""
    tokens = split_tokens(text)
    closed = "}" in tokens
    if not closed and "}" not in text:
        return None
    if closed and ("'" in text or '"' in text or "," not in text.partition("}")[0]):
        return tuple(unquote(token).strip() for token in tokens[1 : tokens.index("}")])
    return tuple(value.strip() for value in split_cells(text[1 : text.index("}")]))


def _find_labels(source: Source, header: Header) -> tuple[str, ...]:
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
    return (names[-1],) if len(names) > 1 else ()


def _as_id(attribute: Attribute) -> Attribute:
    """Return an attribute as text. A number that a sparse row leaves out is still 0."""
    values = ("0",) if attribute.kind == "numeric" else attribute.values
    return replace(attribute, kind="text", values=values)


def _read_flat(rows: list[str], lines: list[int], header: Header, parser: RowParser) -> Table:
    """Read rows that are each an instance, with the bag first and the class last."""
    first, *others = header.attributes
    is_bag = first.kind != "numeric" or re.search(r"(?i)bag|(\b|_)id$", first.name)
    attributes = [_as_id(first) if is_bag else first, *others]
    columns = parser.parse(rows, lines, attributes)
    about = {
        "format": "KEEL" if header.inputs or header.outputs else "ARFF",
        "label": header.labels,
    }
    table = make_table(list(columns.values()), lines, list(columns), parser.name, **about)
    table.bag = (first.name,) if is_bag else ()
    if used := set(find_all(header.inputs, table.names).values()):
        table.ignored = {n: "is not among the file's @inputs" for n in table.names if n not in used}
    return table


def _read_relational(rows: list[str], lines: list[int], header: Header, parser: RowParser) -> Table:
    """Read rows that are each a bag, whose instances are the lines of one quoted value."""
    outer = [_as_id(header.attributes[0]), *header.attributes[1:]]
    name, columns = parser.name, list(parser.parse(rows, lines, outer).values())
    at = [each.kind for each in header.attributes].index("relational")
    del outer[at]
    bags = columns.pop(at).fill_null("").to_pylist()
    if at == 0:
        outer.insert(0, Attribute("bag number", "text"))
        columns.insert(0, pa.array(np.arange(len(rows)) + 1).cast(pa.large_string()))
    instances, owners, empty = _split_instances(bags, len(header.inner))
    _refuse_repeats(columns[0].to_pylist(), lines, name)
    lines = [lines[owner] for owner in owners]
    columns = [column.take(owners) for column in columns]
    inner = parser.parse(instances, lines, header.inner, whole=True)
    about = {"bag": (outer[0].name,), "label": header.labels, "hollow": empty}
    columns += inner.values()
    return make_table(columns, lines, [*outer, *inner], name, format="relational ARFF", **about)


def _split_instances(bags: list[str], width: int) -> tuple[list[str], np.ndarray, tuple[int, ...]]:
    """Return every instance's row, its bag, and the placeholder rows of empty bags."""
    rows: list[str] = []
    sizes, placeholders = [], []
    for bag in bags:
        own = [row for row in map(str.strip, bag.split("\n")) if row and row[0] != "%"]
        if not own:
            placeholders.append(len(rows))
        rows += own or [",".join("?" * width)]
        sizes.append(len(own) or 1)
    return rows, np.repeat(np.arange(len(bags)), sizes), tuple(placeholders)


def _refuse_repeats(ids: list[str | None], lines: list[int], name: str) -> None:
    seen: dict[str, int] = {}
    for line, bag in zip(lines, ids, strict=True):
        if not bag:
            raise InputError(f"{name}, line {line:,}: the bag has no id. Give it one.")
        if seen.setdefault(bag, line) != line:
            raise InputError(
                f"{name}, line {line:,}: the bag id {quoted(bag)} is also on line {seen[bag]:,}. "
                "Give each bag an id of its own."
            )
