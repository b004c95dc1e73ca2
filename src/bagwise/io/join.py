"""A second table, joined to the bags by id."""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.credentials import scrubbed
from bagwise.errors import InputError, listed
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.io.table.cells import Column, column_of, is_text, mask, text_of
from bagwise.io.table.names import find, is_unnamed, words
from bagwise.io.table.table import Table
from bagwise.io.tabular import read_table


@dataclass(frozen=True)
class Joined:
    """The rows of the labels table that belong to a bag."""

    table: Table
    #: The column that holds the ids.
    key: str
    #: For each of the table's rows, its bag.
    owners: np.ndarray
    bags: int
    notes: list[str]

    def column(self, name: str) -> np.ndarray:
        """For each bag, the text in its first row of the table, or `None`."""
        text = text_of(self.table.columns[find(name, self.table.names) or name])
        codes = np.full(self.bags, -1)
        codes[self.owners[::-1]] = text.codes[::-1]
        return np.array([*text.levels.to_pylist(), None], dtype=object)[codes]


def join(ids: np.ndarray, options: ReadOptions, key: str | None = None) -> Joined:
    """Match the table `options.labels` to bags, by `key` or else the column with their ids."""
    source = Source.of(options.labels)
    named = [name for name in (key, *options.bag[:1], options.id) if name]
    table = read_table(source, [*named, *options.roles], options.decimal)
    wanted = text_of(column_of(ids), literal=True).strings()
    found = next(filter(None, (find(name, table.names) for name in named)), None)
    if found is None or not is_text(table.columns[found]):
        # The ids may be in any column, and only as text do they keep their leading zeros.
        table = read_table(source, True, options.decimal)
    key = found or _key(table, wanted, options)
    keys = _ids(table, key)
    owners = np.asarray(pc.index_in(keys, wanted).fill_null(-1))
    if (owners < 0).all():
        raise _no_match(table, f"column {key!r}", keys, wanted)
    notes = [f"{table.name}: {note}" for note in table.notes]
    if strangers := keys.filter(owners < 0).drop_null().unique().to_pylist():
        notes.append(f"{len(strangers):,} id(s) in {table.name} match no bag: {listed(strangers)}.")
    if keys.null_count:
        notes.append(f"Skipped {keys.null_count:,} row(s) of {table.name} that have no id.")
    if len(absent := np.setdiff1d(np.arange(len(ids)), owners)):
        notes.append(f"{len(absent):,} bag(s) are not in {table.name}: {listed(ids[absent])}.")
    table.remove(owners < 0)
    return Joined(table, key, owners[owners >= 0], len(ids), notes)


def columns_of(path: str) -> list[str]:
    """The names in a labels table. A pipe can be read only once, and is not asked."""
    return read_table(Source.of(path), True).names if os.path.isfile(path) else []


def _ids(table: Table, name: str) -> Column:
    return scrubbed(text_of(table.columns[name], literal=True)).strings()


def _key(table: Table, wanted: Column, options: ReadOptions) -> str:
    roles = {find(name, table.names) for name in options.roles}
    names = [
        name
        for name, column in table.columns.items()
        if name not in roles and not pa.types.is_nested(column.type)
    ]
    # A saved index matches ids that are small numbers, and would give each bag another's label.
    names = [name for name in names if not is_unnamed(name) and name != "index"] or names
    if not names:
        raise InputError(f"{table.name} needs a column of bag ids beside the labels.")
    shared = {name: mask(pc.is_in(wanted, _ids(table, name))).sum() for name in names}
    if not (most := max(shared.values())):
        raise _no_match(table, "any column", _ids(table, names[0]), wanted)
    likely = [name for name in names if 2 * shared[name] > most]
    likely = [name for name in likely if {"id", "bag", "name"} & set(words(name))] or likely
    if len(likely) > 1:
        raise InputError(
            f"{table.name}: the bag ids could be in any of the columns {listed(likely)}. "
            "Name the right one with --id."
        )
    return likely[0]


def _no_match(table: Table, where: str, keys: Column, wanted: Column) -> InputError:
    if not len(keys := keys.drop_null()):
        return InputError(f"{table.name} has no ids in {where}. Each row needs its bag's id.")
    return InputError(
        f"{table.name}: no id in {where} matches a bag. It has {listed(keys[:3].to_pylist())}, and "
        f"the bags are {listed(wanted[:3].to_pylist())}. Ids are compared as text, so leading "
        "zeros and letter case count."
    )
