"""C4.5: a `.data` file of bag, instance name, features and class, described by a `.names` file."""

import re
from dataclasses import replace

from bagwise.errors import InputError
from bagwise.io.formats.declared import Attribute, check_declared, declared_text, parse_columns
from bagwise.io.source import Source
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table


def read_c45(source: Source) -> Table:
    if source.suffix == ".names":
        if (data := source.beside(".data")) is None:
            raise InputError(f"{source.name} only describes the columns. Give the .data file.")
        source = data
    numbered = _lines(source)
    lines, rows = [at for at, _ in numbered], [line.removesuffix(".") for _, line in numbered]
    if not rows:
        raise InputError(f"{source.name} has no rows, only comments.")
    described = source.beside(".names")
    attributes = _parse_names(described) if described else _assume_attributes(rows[0], source.name)
    names = header_names((attribute.name for attribute in attributes), source.name)
    attributes = [replace(each, name=name) for each, name in zip(attributes, names, strict=True)]
    attributes[0] = replace(attributes[0], kind="text")
    columns = dict(zip(names, parse_columns(rows, lines, attributes, source.name), strict=True))
    check_declared(columns[names[-1]], lines, attributes[-1], source.name)
    ignored = {each.name: "is marked as ignored" for each in attributes if each.kind == "ignore"}
    if len(names) > 3 and attributes[1].kind != "numeric":
        distinct = len(columns[names[1]].unique())
        ignored |= {names[1]: "names the instance"} if distinct >= 0.8 * len(rows) else {}
    return Table(
        source.name,
        "C4.5",
        columns,
        lambda record: f"line {lines[record]:,}",
        bag=(names[0],),
        label=(names[-1],),
        text=declared_text(attributes[:-1]),
        ignored=ignored,
    )


def _lines(source: Source) -> list[tuple[int, str]]:
    return [(at, line.partition("|")[0].strip()) for at, line in source.lines() if line[0] != "|"]


def _parse_names(source: Source) -> list[Attribute]:
    """Parse a `.names` file: the classes, then each `name: continuous` or `name: a, b`."""
    text = "\n".join(line for _, line in _lines(source))
    classes, *entries = (entry.strip() for entry in re.split(r"\.?\n(?=[^:\n]*:)|\.$", text))
    attributes = []
    for entry in filter(None, entries):
        name, _, kind = (part.strip() for part in entry.partition(":"))
        if kind.lower().startswith("continuous"):
            attributes.append(Attribute(name, "numeric"))
        elif kind.lower() == "ignore":
            attributes.append(Attribute(name, "ignore"))
        else:
            attributes.append(Attribute(name, "nominal", tuple(map(str.strip, kind.split(",")))))
    if len(attributes) < 2:
        raise InputError(
            f"{source.name} does not describe C4.5 columns. It should list the classes, and then "
            "each column as in 'f1: continuous.'"
        )
    return [*attributes, Attribute("class", "nominal", tuple(map(str.strip, classes.split(","))))]


def _assume_attributes(row: str, name: str) -> list[Attribute]:
    if (width := row.count(",") + 1) < 4:
        raise InputError(f"{name} needs its .names file beside it, to say what its columns are.")
    features = [Attribute(f"f{at + 1}", "numeric") for at in range(width - 3)]
    bag, instance, label = (Attribute(each, "text") for each in ("bag", "instance", "class"))
    return [bag, instance, *features, label]
