"""Give each bag its label, group, split and times, from columns with a value on each row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bagwise.data.bags import Bags
from bagwise.data.credentials import scrubbed
from bagwise.data.dataset import Dataset
from bagwise.data.nodes import Bag
from bagwise.data.source import BagSource
from bagwise.data.strings import Cells, cells_of, is_numeric, is_text, matches, per_row
from bagwise.errors import InputError, listed
from bagwise.io import labels
from bagwise.io.options import ReadOptions
from bagwise.io.table.grouping import add_groups, table_candidates
from bagwise.io.table.join import join
from bagwise.io.table.names import no_column
from bagwise.io.table.table import Table, row_number
from bagwise.io.table.values import read_numbers, read_seconds
from bagwise.preprocessing.groups import Candidate
from bagwise.preprocessing.ids import parse_ids
from bagwise.preprocessing.parsing.cells import quoted, text_of
from bagwise.preprocessing.parsing.identifiers import SIDES
from bagwise.preprocessing.parsing.names import find
from bagwise.preprocessing.parsing.numbers import NUMBER, number_pattern


@dataclass(frozen=True)
class _Rows:
    """One column, and the bag that each of its rows belongs to."""

    name: str
    cells: Cells
    owners: np.ndarray
    ids: np.ndarray
    file: str
    line: Callable[[int], str]
    #: Which bags have a label, and so cannot do without a value.
    needed: np.ndarray | None = None
    #: What the join of the labels table had to say.
    notes: Sequence[str] = ()

    def place(self, row: int) -> str:
        return f"{self.file}, {self.line(row)}"

    def shared(self, codes: np.ndarray, values: Any, role: str, fix: str) -> np.ndarray:
        """Return the one code that each bag's rows have, empty rows aside, or -1."""
        shared = np.full(len(self.ids), -1, dtype=codes.dtype)
        shared[self.owners] = codes
        if (shared[self.owners] == codes).all():
            return shared
        filled = np.flatnonzero(codes >= 0)
        first = np.full(len(self.ids), len(codes))
        np.minimum.at(first, self.owners[filled], filled)
        shared = np.append(codes, -1)[first]
        if len(odd := filled[codes[filled] != shared[self.owners[filled]]]):
            row, bag = odd[0], self.owners[odd[0]]
            others = len(np.unique(self.owners[odd])) - 1
            raise InputError(
                f"{self.place(row)}: bag {str(self.ids[bag])!r} has the {role} "
                f"{quoted(values[codes[row]])} in column {self.name!r}, but "
                f"{quoted(values[shared[bag]])} on {self.line(first[bag])}"
                + (f", and {others:,} more bag(s) are mixed too" if others else "")
                + f". {fix}"
            )
        return shared

    def refuse_missing(self, missing: np.ndarray, role: str) -> None:
        """Raise an error for bags with no value, but for unlabelled ones that the table lacks."""
        absent = np.bincount(self.owners, minlength=len(self.ids)) == 0
        if self.notes and self.needed is not None:
            if (absent & self.needed).any():
                raise InputError(f"{' '.join(self.notes)} Each labelled bag needs a {role}.")
            missing = missing & ~absent
        if missing.any():
            raise InputError(
                f"{self.file}: column {self.name!r} gives no {role} for the bag(s) "
                f"{listed(self.ids[missing])}. Fill it in, or remove their rows."
            )


def annotate(
    bags: BagSource,
    columns: Mapping[str, Any],
    options: ReadOptions,
    *,
    name: str,
    format: str,
    owners: np.ndarray | None = None,
    order: np.ndarray | None = None,
    line: Callable[[int], str] = row_number,
    candidates: Sequence[Candidate] = (),
) -> Dataset:
    """Return a Dataset of `bags`, with what `options` asks of `columns` and the labels table.

    `owners` is the bag of each row of the columns. By default there is a row for each bag, if the
    lengths fit, and otherwise one for each instance. `order` is the row of each innermost
    instance; without it, the rows of nested bags get no times of their own. Groups are sought in
    the bags' ids, the labels table and `candidates`.
    """
    dataset = Dataset(bags, format=format)
    joined = join(bags.ids, options.labels, options) if options.labels else None
    if joined:
        dataset.notes += joined.notes
        others = [n for n in joined.table.names if n != joined.key and not find(n, options.roles)]
        if not options.label and len(others) == 1:
            options = replace(options, label=(others[0],))
        elif not options.label:
            dataset.likely_labels = tuple(others)
    found: dict[str, _Rows] = {}
    for column, role in options.roles.items():
        if joined and (match := find(column, joined.table.names)):
            table = joined.table
            if role == "label":
                type_labels(table, [match], options)
            where = (joined.owners, bags.ids, table.name, table.line)
            found[column] = _Rows(match, table.columns[match], *where, notes=joined.notes)
        elif column in columns:
            cells, count = cells_of(columns[column]), np.arange(len(bags))
            if owners is None:
                owners = count if len(cells) == len(bags) else np.repeat(count, bags.sizes)
            found[column] = _Rows(column, cells, owners, bags.ids, name, line)
        elif not options.for_model:
            file, known = (joined.table.name, joined.table.names) if joined else (name, columns)
            raise no_column(file, column, role, known)
    with _optional(dataset, options):
        if options.label and all(column in found for column in options.label):
            _add_labels(dataset, [found[column] for column in options.label], options)
    needed = np.full(len(bags), True)
    if dataset.y is not None:
        needed = ~pd.isna(dataset.y).reshape(len(bags), -1).any(axis=1)
    found = {column: replace(rows, needed=needed) for column, rows in found.items()}
    named = {}
    with _optional(dataset, options):
        for rows in (found[column] for column in options.group_columns if column in found):
            groups = _text_of_bags(rows, "group", {})
            named[repr(rows.name)] = np.where(pd.isna(groups), bags.ids.astype(str), groups)
    if joined:
        skipped = [joined.key, *(rows.name for rows in found.values())]
        candidates = [*candidates, *table_candidates(joined.table, joined.owners, skipped)]
    add_groups(dataset, named, candidates, options)
    with _optional(dataset, options):
        if options.split in found:
            dataset.split = _text_of_bags(found[options.split], "split", SIDES)
    with _optional(dataset, options):
        if options.time in found:
            rows = found[options.time]
            times = _read_times(rows, options)
            dataset.times = _time_spans(rows, times)
            if isinstance(bags, Bags) and rows.owners is owners:
                if order is None and not isinstance(bags.root.child, Bag):
                    order = _packed_order(rows.owners, bags.sizes)
                if order is not None:
                    timed = bags.with_times(times[order])
                    dataset.bags = timed.with_extras(groups=dataset.bags.groups)
    dataset.options = options.remembered()
    return dataset


def type_labels(table: Table, names: list[str], options: ReadOptions) -> None:
    """Read the numbers in label columns. Codes with leading zeros stay text."""
    for name in names:
        column = table.columns[name]
        if is_text(column) and not find(name, options.text):
            levels = text_of(column.unique()).levels
            if name in table.text and not matches(levels, NUMBER).all():
                continue
            if not matches(levels, r"0\d+").any() and not matches(levels, r"-?\d+").all():
                read_numbers(table, [name], options.decimal)


@contextmanager
def _optional(dataset: Dataset, options: ReadOptions) -> Iterator[None]:
    """Turn an error into a note when reading for a saved model, which needs only features."""
    try:
        yield
    except InputError as error:
        if not options.for_model:
            raise
        dataset.notes.append(f"Ignored a column that the model does not need. {error}")


def _add_labels(dataset: Dataset, columns: list[_Rows], options: ReadOptions) -> None:
    several = len(columns) > 1
    per_bag, per_instance = [], []
    for rows in columns:
        codes, values, notes = labels.coded(rows.cells)
        dataset.notes += notes
        if not len(values):
            raise InputError(f"{rows.file}: column {rows.name!r} is empty, so no bag has a label.")
        if options.aggregate:
            per_bag.append(_aggregate(rows, codes, values, options.aggregate))
            continue
        if options.instance_labels:
            truth, codes, values = _any_positive(rows, codes, values, options.positive)
            per_instance.append(truth)
        else:
            codes = rows.shared(codes, values, "label", _mixed_labels_fix(values))
        if several:
            per_bag.append(labels.indicator(codes, values, rows.name, rows.file))
        else:
            per_bag.append(labels.decode(codes, values))
    y = np.column_stack(per_bag) if several else per_bag[0]
    unlabelled = pd.isna(y).reshape(len(y), -1).any(axis=1)
    if unlabelled.any():
        ids = dataset.bags.ids[unlabelled]
        dataset.notes.append(f"{len(ids):,} bag(s) have no label: {listed(ids)}.")
    elif several and not options.aggregate:
        y = y.astype(np.int64)
    dataset.y, dataset.label_names = y, tuple(rows.name for rows in columns)
    sizes = dataset.bags.sizes
    if per_instance and (order := _packed_order(columns[0].owners, sizes)) is not None:
        truth = np.column_stack(per_instance) if several else per_instance[0]
        dataset.instance_labels = np.split(truth[order], np.cumsum(sizes)[:-1])


def _mixed_labels_fix(values: np.ndarray) -> str:
    if values.dtype.kind in "if" and len(values) > 2:
        return "To predict a number for the bag, give --aggregate mean or --aggregate median."
    return (
        "If these are the labels of instances, give --instance-labels: a bag is then positive "
        "when any of its instances is."
    )


def _aggregate(rows: _Rows, codes: np.ndarray, values: np.ndarray, how: str) -> np.ndarray:
    if values.dtype.kind not in "bif":
        raise InputError(
            f"{rows.file}: --aggregate needs numbers, but column {rows.name!r} holds "
            f"{listed(values)}."
        )
    numbers = pd.Series(np.append(values.astype(np.float64), np.nan)[codes])
    return numbers.groupby(rows.owners).agg(how).reindex(range(len(rows.ids))).to_numpy(copy=True)


def _any_positive(
    rows: _Rows, codes: np.ndarray, values: np.ndarray, given: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether each row is positive, each bag's code, and the codes' labels."""
    positive = labels.positives(values, given)
    if positive is None or (len(values) > 1 and not positive.any()):
        raise InputError(
            f"{rows.file}: column {rows.name!r} holds {listed(values)}. Say which of them makes a "
            "bag positive with --positive."
        )
    truth = np.append(positive, np.nan)[codes]
    outcome = np.full(len(rows.ids), -1)
    np.maximum.at(outcome, rows.owners, np.nan_to_num(truth, nan=-1).astype(np.int64))
    if len(values) > 2:
        label = str(values[positive][0])
        return truth, outcome, np.array([f"not {label}", label], dtype=object)
    return truth, outcome, values[[positive.argmin(), positive.argmax()]]


def _text_of_bags(rows: _Rows, role: str, synonyms: Mapping[str, str]) -> np.ndarray:
    """Return the text that each bag's rows share. Spellings that differ only in case are one."""
    text = scrubbed(parse_ids(rows.cells, f"{rows.file}: column {rows.name!r}"))
    spelt = text.levels.to_pylist()
    levels = np.array([synonyms.get(level.casefold(), level) for level in spelt], dtype=object)
    merged = pd.factorize(np.array([level.casefold() for level in levels], dtype=object))[0]
    values = levels[np.unique(merged, return_index=True)[1]]
    codes = per_row(text, merged, -1)
    shared = rows.shared(codes, values, role, f"All rows of a bag must have one {role}.")
    rows.refuse_missing(shared < 0, role)
    return labels.decode(shared, values)


def _read_times(rows: _Rows, options: ReadOptions) -> np.ndarray:
    """Return each row's number, or its date in seconds."""
    table = Table(rows.file, "", {rows.name: rows.cells}, rows.line)
    if not is_numeric(rows.cells):
        text = text_of(rows.cells)
        if not matches(text.levels, f"{NUMBER}|{number_pattern(',')}").all():
            return read_seconds(text, rows.name, options.dates, rows.place)
        read_numbers(table, [rows.name], options.decimal)
    return np.asarray(table.columns[rows.name].cast(pa.float64(), safe=False))


def _time_spans(rows: _Rows, times: np.ndarray) -> np.ndarray:
    """Return each bag's first and last time."""
    spans = np.full((len(rows.ids), 2), np.nan)
    np.fmin.at(spans[:, 0], rows.owners, times)
    np.fmax.at(spans[:, 1], rows.owners, times)
    rows.refuse_missing(np.isnan(spans[:, 0]), "time")
    return spans


def _packed_order(owners: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """Return the rows bag after bag, or `None` unless there is one for each instance."""
    matching = np.array_equal(np.bincount(owners, minlength=len(sizes)), sizes)
    return np.argsort(owners, kind="stable") if matching else None
