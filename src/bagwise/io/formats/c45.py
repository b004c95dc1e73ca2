"""C4.5: a `.data` file of bag, instance name, features and class, described by a `.names` file."""

import re
from dataclasses import replace

from bagwise.errors import InputError
from bagwise.io.formats.declared import Attribute, make_table, parse_columns
from bagwise.io.source import Source
from bagwise.io.table.table import Table


def read_c45(source: Source) -> Table:
    if source.suffix == ".names":
        if (data := source.beside(".data")) is None:
            raise InputError(f"{source.name} only describes the columns. Give the .data file.")
        source = data
    numbered = _lines(source)
    lines, rows = list(numbered), [line.removesuffix(".") for line in numbered.values()]
    if not rows:
        raise InputError(f"{source.name} has no rows, only comments.")
    described = source.beside(".names")
    attributes = _parse_names(described) if described else _assume_attributes(rows[0], source.name)
    attributes[0] = replace(attributes[0], kind="text")
    columns = parse_columns(rows, lines, attributes, source.name)
    table = make_table(columns, lines, attributes, source.name, format="C4.5", label=("class",))
    table.bag = (table.names[0],)
    may_name = len(columns) > 3 and attributes[1].kind != "numeric"
    if may_name and len(columns[1].unique()) >= 0.8 * len(rows):
        table.ignored[table.names[1]] = "names the instance"
    return table


def _lines(source: Source) -> dict[int, str]:
    return {at: line.partition("|")[0].strip() for at, line in source.lines() if line[0] != "|"}


def _parse_names(source: Source) -> list[Attribute]:
    """Parse a `.names` file: the classes, then each `name: continuous` or `name: a, b`."""
    text = "\n".join(_lines(source).values())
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
