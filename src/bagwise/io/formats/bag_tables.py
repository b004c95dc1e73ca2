"""Finding and parsing the files of a folder that are bags."""

import re
from collections import Counter
from dataclasses import replace

import pyarrow as pa

from bagwise import progress
from bagwise.data.strings import Cells, is_numeric, is_text
from bagwise.errors import InputError, listed
from bagwise.io.detect import TableFormat
from bagwise.io.formats import find_format
from bagwise.io.formats.bag_names import SUFFIXES, strip_names
from bagwise.io.formats.csv_series import CsvSeries
from bagwise.io.options import ReadOptions
from bagwise.io.readers import list_text_columns, read_table
from bagwise.io.source import SLIDE_SUFFIXES, Source, damaged, suffix_of
from bagwise.io.table.clean import tidy
from bagwise.io.table.join import match_ids
from bagwise.io.table.stack import match_names
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.names import find_all

_ABOUT_BAGS = re.compile(r"(?i).*(labels?|meta_?data|manifest|splits?|predictions?)")


def list_sources(folder: Source, options: ReadOptions) -> list[Source]:
    given = {
        second.path.resolve()
        for second in (options.labels, options.slides)
        if second and second.path
    }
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


def read_tables(sources: list[Source], options: ReadOptions) -> tuple[list[Table], list[str]]:
    """Read the files that are bags, and return notes on those that only describe bags."""
    series, tables = CsvSeries(), []
    with progress.task("Reading files", len(sources)) as advance:
        for source in sources:
            tables.append(_read_file(source, options, series))
            advance(1)
    ids = strip_names(pa.array([source.name for source in sources], pa.large_string()))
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
    return tables, [f"Skipped {listed(skipped)}: a table about the files is not a bag."]


def _read_file(source: Source, options: ReadOptions, series: CsvSeries) -> Table:
    if (table := series.read(source)) is not None:
        return tidy(table) if len(table) else table
    text = list_text_columns(options)
    format, source = find_format(Source.of(source.path) if source.path else source)
    if not isinstance(format, TableFormat):
        raise damaged(source.name, source.suffix, f"it holds {format.name}, not a table")
    # A column asked for by number makes a file with no header count its columns from 1.
    numbered = [*text, "1"] if "text" in format.options else text
    table = read_table(replace(format, tidy=False), source, options, numbered)
    series.remember(source, table)
    if table.names == [str(at + 1) for at in range(len(table.names))] and "text" in format.options:
        table.keep_text = None
        table.columns = {str(at): cells for at, cells in enumerate(table.columns.values())}
        table.decimals = {str(int(name) - 1): mark for name, mark in table.decimals.items()}
        if len(table) and all(str(c[0]) in (n, f"{n}.0") for n, c in table.columns.items()):
            table.remove(table.records == 0)  # the header that pandas gives a few bare columns
    return tidy(table) if format.tidy and len(table) else table


def _lists_files(table: Table, ids: Cells, own: int) -> bool:
    """Return whether a table is named like one of labels, or has a column of other files."""
    if _ABOUT_BAGS.fullmatch(ids[own].as_py()):
        return True
    if len(table) > 1000 + 100 * len(ids):
        return False
    for cells in table.columns.values():
        if is_text(cells) or pa.types.is_integer(cells.type):
            names = strip_names(cells[:2000].cast(pa.large_string()))
            if len(names.unique()) > 1 and set(match_ids(names, ids).tolist()) - {-1, own}:
                return True
    return False
