"""The ids of bags that are files, and the tables that describe those files."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import Cells
from bagwise.errors import InputError, listed
from bagwise.io.formats.slide_names import SlideNames
from bagwise.io.options import ReadOptions, SecondTable
from bagwise.io.table.join import find_id_column, id_columns, match_ids
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.names import find, find_all

SUFFIXES = (".csv", ".tsv", ".parquet", ".npz", ".fcs")
_ENDING = rf"(?i)({'|'.join(map(re.escape, SUFFIXES))})(\.gz)?$"


def strip_names(cells: Cells) -> Cells:
    """Return file names without their folders and endings."""
    return pc.replace_substring_regex(cells, rf"{_ENDING}|^.*[/\\]", "")


def name_bags(root: Path, paths: list[Path], options: ReadOptions) -> SlideNames:
    """Name bags as slides are named, or for their folders if all files have one name."""
    plain = [path.with_suffix("") if path.suffix.lower() == ".gz" else path for path in paths]
    if len({path.stem for path in plain}) == 1 < len({path.parent for path in plain}) == len(plain):
        plain = [path.parent.with_name(path.parent.name + path.suffix) for path in plain]
    names = SlideNames(root, plain)
    told_apart = options.labels or options.slides or options.label or options.for_model
    if names.repeated and not (told_apart and len(set(names.ids)) == len(paths)):
        name = names.repeated[0]
        places = [path for path, one in zip(paths, plain, strict=True) if one.stem == name]
        raise InputError(
            f"{root} holds bag {name!r} more than once: {listed(places)}. Give each file a name "
            "of its own or, if a column says which rows form a bag, give --bag."
        )
    return names


def describe_files(names: SlideNames, options: ReadOptions) -> SecondTable | None:
    """Return the labels table with files named by their ids, joined to any table of files."""
    first, labels = options.slides or options.labels, options.labels
    if first is None:
        return None

    def read(_: object) -> Table:
        table = first.read(True)
        for name, cells in id_columns(table, table.names).items():
            ids = names.match(pc.replace_substring_regex(cells, _ENDING, ""))
            if ids.null_count < len(ids) and not find(name, options.roles):
                table.columns[name] = pc.coalesce(ids, cells)
        if labels and labels is not first:
            _add_columns(table, labels.read(True))
        return table

    return replace(first, read=read)


def look_up_bags(ids: Cells, second: SecondTable | None, options: ReadOptions, root: str) -> Cells:
    """Return each file's value in the second table's column of bags, or else its own id."""
    table = second.read(True) if second else None
    if table is None or (found := find(options.bag[0], table.names)) is None:
        raise InputError(
            f"The files of {root} have no column {options.bag[0]!r} for --bag, and no table of "
            "--labels or --slides has one. Without --bag, each file is a bag."
        )
    columns = id_columns(table, table.names)
    others = {name: cells for name, cells in columns.items() if name != found}
    key = find(options.id, columns) if options.id else None
    key = key or (others and find_id_column(others, ids, table.name)) or found
    rows = match_ids(ids, columns[key])
    return pc.coalesce(columns[found].take(pa.array(rows, mask=rows < 0)), ids)


def _add_columns(files: Table, labels: Table) -> None:
    """Give each file's row the labels of its patient, by the column that both tables have."""
    shared = find_all(labels.names, files.names)
    if not shared:
        raise InputError(f"{files.name} and {labels.name} need a column in common: the patient's.")
    theirs = max(shared, key=lambda name: len(labels.columns[name].unique()))
    keys = id_columns(labels, [theirs])[theirs]
    if len(keys.unique()) < len(keys):
        raise InputError(f"{labels.name} has several rows for one value of {theirs!r}.")
    rows = match_ids(id_columns(files, [shared[theirs]])[shared[theirs]], keys)
    rows = pa.array(rows, mask=rows < 0)
    files.columns |= {n: cells.take(rows) for n, cells in labels.columns.items() if n not in shared}
