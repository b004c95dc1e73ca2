"""A folder with a table for each bag, or one such file. A bag's id is its file's stem."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise import progress
from bagwise.data.dataset import Dataset
from bagwise.data.strings import Cells, is_numeric, is_text
from bagwise.errors import InputError, listed
from bagwise.io.detect import TableFormat
from bagwise.io.formats import find_format
from bagwise.io.options import ReadOptions, SecondTable
from bagwise.io.readers import list_text_columns, read_table
from bagwise.io.source import SLIDE_SUFFIXES, Source, damaged, suffix_of
from bagwise.io.table.clean import tidy
from bagwise.io.table.join import find_id_column, id_columns, match_ids
from bagwise.io.table.stack import add_partition_keys, match_names, stack
from bagwise.io.table.table import Table
from bagwise.io.table.to_dataset import assemble
from bagwise.preprocessing.parsing.names import find, find_all, is_unnamed

SUFFIXES = (".csv", ".tsv", ".parquet", ".npz", ".fcs")
_ENDING = rf"(?i)^.*[/\\]|({'|'.join(map(re.escape, SUFFIXES))})(\.gz)?$"
_FILE, _FOLDER = "bag file", "folder"


def read_bag_files(source: Source, options: ReadOptions) -> Dataset:
    """Read a bag for each file or, if `options.bag` names a column, for each value of it."""
    root = source.path if source.path and source.is_folder else None
    sources = _list_sources(source, options) if root else [source]
    tables, notes = _read_tables(sources, options)
    paths = [Path(table.name) for table in tables]
    for table, path in zip(tables, paths, strict=True):
        add_partition_keys(table, path.relative_to(root) if root else Path())
    _refuse_missing_columns(tables, options)
    in_files = options.bag and find(options.bag[0], tables[0].names)
    by_file = not (in_files or options.single)
    if by_file and (empty := [table for table in tables if not len(table)]):
        notes.append(f"{len(empty):,} file(s) have no rows: {listed(t.name for t in empty)}.")
        for table in empty:
            table.columns = {name: pa.nulls(1, cells.type) for name, cells in table.columns.items()}
            table.records, table.hollow = np.arange(1), (0,)
    table = stack(tables, source.name, f"{tables[0].format}, a file for each bag")
    if len(table) == len(table.hollow):
        raise InputError(f"{source.name} has no rows. Check the step that wrote it.")
    table.notes[:0] = notes
    indices = _check_width(table, options)
    owners = np.repeat(np.arange(len(tables)), [len(one) for one in tables])
    added = {_FOLDER: _text([path.parent.name for path in paths])}
    asked = options
    if by_file:
        added[_FILE] = ids = _name_bags(paths, source.name)
        asked = replace(options, labels=_describe_files(ids, options), bag=(_FILE,))
        if options.bag and (asked.labels or not options.for_model):
            added[options.bag[0]] = _look_up(options.bag[0], ids, asked.labels, table)
            asked = replace(asked, bag=(options.bag[0], *[_FILE] * (len(options.bag) > 1)))
    added = {name: cells for name, cells in added.items() if not find(name, table.names)}
    table.columns |= {name: cells.take(owners) for name, cells in added.items()}
    table.ignored |= dict.fromkeys(added, "names the file")
    dataset = assemble(table, asked)
    dataset.left_out = {name: why for name, why in dataset.left_out.items() if name not in added}
    dataset.options |= {"indices": indices} if indices else {}
    if not by_file:
        dataset.format = tables[0].format
    elif asked.bag == (_FILE,):
        dataset.options = {k: v for k, v in dataset.options.items() if k != "bag"}
        dataset.options["per_file"] = True
    else:
        dataset.options |= {"bag": list(options.bag), "per_file": True}
    return dataset


def _text(values: list[str]) -> Cells:
    return pa.array(values, pa.large_string())


def _strip(cells: Cells) -> Cells:
    """Return file names without their folders and endings."""
    return pc.replace_substring_regex(cells, _ENDING, "")


def _list_sources(folder: Source, options: ReadOptions) -> list[Source]:
    given = {
        second.path.resolve()
        for second in (options.labels, options.slides)
        if second and second.path
    }
    for path in folder.files:
        if not path.suffix and not os.path.exists(path):
            raise InputError(f"{path} links to {os.readlink(path)}, which is not there.")
    paths = [path for path in folder.files if suffix_of(path.name) in SUFFIXES]
    paths = [p for p in paths if p.resolve() not in given and not p.name.endswith(".index.npz")]
    if not paths:
        found = Counter(suffix_of(path.name) or path.name for path in folder.files)
        raise InputError(
            f"{folder.name} holds no files of features and no Zeek logs. A bag's file ends in "
            f"{listed((*SUFFIXES, *SLIDE_SUFFIXES), most=10)}, and "
            + (
                f"the folder has {listed(name for name, _ in found.most_common())}."
                if found
                else "the folder is empty."
            )
        )
    return [Source(str(path), path) for path in paths]


def _read_tables(sources: list[Source], options: ReadOptions) -> tuple[list[Table], list[str]]:
    """Read the files that are bags, and return notes on those that only describe bags."""
    text, tables = list_text_columns(options), []
    with progress.task("Reading files", len(sources)) as advance:
        for source in sources:
            tables.append(_read_file(source, options, text))
            advance(1)
    ids = _strip(_text([source.name for source in sources]))
    about = [_lists_files(table, ids, at) for at, table in enumerate(tables)]
    usual = Counter(name for table in tables for name in table.columns)
    # Bags that name one another, or that are numbered like their values, are still alike.
    about = [
        listing
        and 2 * sum(2 * usual[name] > len(tables) for name in table.columns) <= len(table.columns)
        for listing, table in zip(about, tables, strict=True)
    ]
    skipped = [table.name for table, skip in zip(tables, about, strict=True) if skip]
    kept = [at for at, skip in enumerate(about) if not skip] or list(range(len(tables)))
    tables = [tables[at] for at in kept]
    match_names(tables)
    # Numbers in one file and text in another must be read alike, from what was typed.
    textual = {name for table in tables for name, cells in table.columns.items() if is_text(cells)}
    for table in tables:
        mixed = [n for n, cells in table.columns.items() if n in textual and is_numeric(cells)]
        if mixed and table.keep_text:
            written = table.keep_text()()
            found = find_all(mixed, written)
            table.columns |= {name: written[found[name]].take(table.records) for name in found}
    if len(skipped) in (0, len(about)):
        return tables, []
    return tables, [f"Skipped {listed(skipped)}: a table that lists the files is not a bag."]


def _read_file(source: Source, options: ReadOptions, text: list[str]) -> Table:
    format, source = find_format(Source.of(source.path) if source.path else source)
    if not isinstance(format, TableFormat):
        raise damaged(source.name, source.suffix, f"it holds {format.name}, not a table")
    # A column asked for by number makes a file with no header count its columns from 1.
    numbered = [*text, "1"] if "text" in format.options else text
    table = read_table(replace(format, tidy=False), source, options, numbered)
    if table.names == [str(at + 1) for at in range(len(table.names))] and "text" in format.options:
        table.keep_text = None
        table.columns = {str(at): cells for at, cells in enumerate(table.columns.values())}
        table.decimals = {str(int(name) - 1): mark for name, mark in table.decimals.items()}
        if len(table) and all(str(c[0]) in (n, f"{n}.0") for n, c in table.columns.items()):
            table.remove(table.records == 0)  # the header that pandas gives a few bare columns
    return tidy(table) if format.tidy and len(table) else table


def _lists_files(table: Table, ids: Cells, own: int) -> bool:
    """Return whether a column names other files, as that of a table of labels does."""
    if len(table) > 1000 + 100 * len(ids):
        return False
    for cells in table.columns.values():
        if is_text(cells) or pa.types.is_integer(cells.type):
            names = _strip(cells[:2000].cast(pa.large_string()))
            if len(names.unique()) > 1 and set(match_ids(names, ids).tolist()) - {-1, own}:
                return True
    return False


def _refuse_missing_columns(tables: list[Table], options: ReadOptions) -> None:
    counts = Counter(name for table in tables for name in table.columns)
    names = [name for name, count in counts.items() if count < len(tables) and not is_unnamed(name)]
    spare = {*find_all([*options.drop, *options.label], names).values()}
    spare |= {name for table in tables for name in table.ignored}
    if options.for_model and options.columns:
        names = list(find_all(options.columns, names).values())
    if not (names := [name for name in names if name not in spare]):
        return
    # Blame the file that differs from most.
    common = {name for name in names if 2 * counts[name] >= len(tables)}
    odd = max(tables, key=lambda table: len(common ^ set(names).intersection(table.columns)))
    lacks = [name for name in names if name in common and name not in odd.columns]
    extra = [name for name in names if name not in common and name in odd.columns]
    faults = [f"{verb} {listed(some)}" for verb, some in (("lacks", lacks), ("has", extra)) if some]
    raise InputError(
        f"{odd.name} {' and '.join(faults)}, unlike other files. Every bag needs the same columns: "
        + ("add what is missing" if options.for_model else "leave those out with --drop")
        + ", or move the file out of the folder."
    )


def _check_width(table: Table, options: ReadOptions) -> list[int] | None:
    """Return the first and last index of columns that have no names, which must be the model's."""
    width = sum(bool(re.fullmatch(r"\d+|features\[\d+\]", name)) for name in table.names)
    if not width or not {"0", "features[0]"} & set(table.names):
        return None
    if options.for_model and options.indices and width != options.indices[1]:
        raise InputError(
            f"{table.name} has {width:,} numbered columns, but the model's training files had "
            f"{options.indices[1]:,}."
        )
    return [1, width]


def _name_bags(paths: list[Path], folder: str) -> Cells:
    """Return the files' stems, or the names of their folders if all have one stem."""
    ids = _strip(_text([path.name for path in paths])).to_pylist()
    if len(set(ids)) == 1 and len({path.parent.name for path in paths}) == len(paths) > 1:
        ids = [path.parent.name for path in paths]
    name, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{folder} holds bag {name!r} more than once: "
            f"{listed(path for path, one in zip(paths, ids, strict=True) if one == name)}. Give "
            "each file a name of its own or, if a column says which rows form a bag, give --bag."
        )
    return _text(ids)


def _describe_files(ids: Cells, options: ReadOptions) -> SecondTable | None:
    """Return the labels table with files named by their stems, joined to any table of files."""
    first, labels = options.slides or options.labels, options.labels
    if first is None:
        return None

    def read(text: object) -> Table:
        table = first.read(True)
        for name, cells in id_columns(table, table.names).items():
            stems = pc.if_else(pc.is_in(cells, ids), cells, _strip(cells))
            if not stems.equals(cells) and (match_ids(stems, ids) >= 0).any():
                table.columns[name] = stems
        if labels and labels is not first:
            _add_columns(table, labels.read(True))
        return table

    return replace(first, read=read)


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


def _look_up(column: str, ids: Cells, second: SecondTable | None, files: Table) -> Cells:
    """Return each file's value in a column of the second table, or its own id if it has none."""
    table = second.read(True) if second else None
    if table is None or (found := find(column, table.names)) is None:
        raise InputError(
            f"The files of {files.name} have no column {column!r} for --bag, and no table of "
            "--labels or --slides has one. Without --bag, each file is a bag."
        )
    columns = id_columns(table, table.names)
    others = {name: cells for name, cells in columns.items() if name != found}
    key = (others and find_id_column(others, ids, table.name)) or found
    rows = match_ids(ids, columns[key])
    return pc.coalesce(columns[found].take(pa.array(rows, mask=rows < 0)), ids)
